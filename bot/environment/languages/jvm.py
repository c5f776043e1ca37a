"""The decisions that Maven and Gradle projects share: the build tool and the JDK."""

import re
from collections.abc import Iterable

from bot.environment.command_kinds import get_test_language
from bot.environment.project import Project
from bot.environment.tool_versions import list_ci_versions, read_pinned_version

GRADLE_MANIFESTS = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
TEST_SOURCE_PATTERN = re.compile(r"(^|/)\w*[tT]ests?/.*\.(java|kt|groovy|scala)$")
# conda-forge lacks most other versions.
LONG_TERM_VERSIONS = (8, 11, 17, 21, 25)
DEFAULT_JAVA_VERSION = 17
JAVA_VERSION_PATTERN = re.compile(r"(?:[a-z]+-)?(?:1[._])?(\d{1,2})(?!\d|.*-ea)")


def select_build_tool(project: Project) -> str:
    """Return "maven" or "gradle", or "" if `project` has no tests. Maven wins a tie."""
    if not any(map(TEST_SOURCE_PATTERN.search, project.paths)):
        return ""
    if not project.list_existing_files(*GRADLE_MANIFESTS):
        return "maven"
    ci_tools = {get_test_language(command) for job in project.ci_jobs for command in job.commands}
    is_maven = project.has_file("pom.xml") and ("maven" in ci_tools or "gradle" not in ci_tools)
    return "maven" if is_maven else "gradle"


def parse_java_versions(texts: Iterable[str]) -> list[int]:
    """Return the major versions in `texts`, such as "1.8" and "temurin-21.0.2"."""
    matches = (JAVA_VERSION_PATTERN.match(text.strip()) for text in texts)
    return [int(match[1]) for match in matches if match]


def select_java_version(project: Project, source_versions: Iterable[str]) -> int:
    """Return the JDK that `project` pins or tests with, or one that compiles `source_versions`."""
    pins = [project.read_text(".java-version"), read_pinned_version(project, "java")]
    pins += re.findall(r"^java=(\S+)", project.read_text(".sdkmanrc"), re.M)
    ci_versions = parse_java_versions(
        list_ci_versions(project, "actions/setup-java", "java-version")
    )
    source_version = max(parse_java_versions(source_versions), default=DEFAULT_JAVA_VERSION)
    # JDK 12 and later cannot compile for Java 6.
    compatible_version = 8 if source_version < 7 else max(source_version, DEFAULT_JAVA_VERSION)
    version = max(
        parse_java_versions(pins)
        or [version for version in ci_versions if version in LONG_TERM_VERSIONS]
        or ci_versions
        or [compatible_version]
    )
    return next((other for other in LONG_TERM_VERSIONS if other >= version), version)
