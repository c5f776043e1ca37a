"""Detects how to test a Gradle project."""

import re
import shlex
from copy import replace

from bot.environment.candidate import Candidate, ProjectSettings
from bot.environment.languages.jvm import (
    GRADLE_MANIFESTS,
    parse_java_versions,
    select_build_tool,
    select_java_version,
)
from bot.environment.project import Project
from bot.environment.versions import parse_version

NAME = "gradle"
MANIFESTS = GRADLE_MANIFESTS
GENERATED_FILES = ("gradle.lockfile",)
TESTS_COVER_SUBPROJECTS = True
WRAPPER_PROPERTIES = "gradle/wrapper/gradle-wrapper.properties"
TOOLCHAIN_PATTERN = re.compile(r"(?:JavaLanguageVersion\.of|jvmToolchain)\((\d+)\)")
SOURCE_VERSION_PATTERN = re.compile(r"sourceCompatibility\W+(?:JavaVersion\.VERSION_)?([\d._]+)")
# The first version of Gradle that runs on each JDK.
GRADLE_VERSIONS_BY_JAVA = frozendict({11: (5,), 17: (7, 3), 21: (8, 5), 25: (9, 1)})
# Gradle has no task that downloads every configuration's files without compiling.
INIT_SCRIPT = (
    'allprojects { p -> p.tasks.register("proofbotDownload") { doLast { p.configurations'
    ".findAll { it.canBeResolved }.each { c -> c.incoming.artifactView"
    ' { lenient = c.name != "testRuntimeClasspath" }.files.files } } } }'
)
DOWNLOAD_ARGUMENTS = (
    "-Dorg.gradle.configuration-cache=false --init-script ~/download.gradle proofbotDownload"
)
# Tests that are up to date or cached do not run.
TEST_ARGUMENTS = "--no-build-cache --continue cleanTest test"


def detect_settings(project: Project) -> ProjectSettings:
    if select_build_tool(project) != NAME:
        return ProjectSettings(())
    scripts = "\n".join(map(project.read_text, MANIFESTS))
    match = re.search(r"gradle-([\d.]+)-", project.read_text(WRAPPER_PROPERTIES))
    gradle_version = parse_version(match[1]) if match else ()
    java_tool = f"openjdk={_select_java_version(project, scripts, gradle_version)}"
    gradle_tool = f"gradle={gradle_version[0]}" if gradle_version else "gradle"
    candidates = _build_candidates(project, "gradle", (java_tool, gradle_tool))
    if project.has_file("gradlew") and gradle_version:
        candidates = _build_candidates(project, "bash gradlew", (java_tool,)) + candidates
    return ProjectSettings(
        candidates, project.list_existing_paths("gradlew"), shares_workspace="../" in scripts
    )


def _build_candidates(
    project: Project, program: str, tools: tuple[str, ...]
) -> tuple[Candidate, ...]:
    prefix = f"{program} --no-daemon"
    candidate = Candidate(
        project.list_existing_files(*MANIFESTS)[0],
        f"{prefix} --offline {TEST_ARGUMENTS}",
        setup=(
            f"echo {shlex.quote(INIT_SCRIPT)} > ~/download.gradle",
            project.build_setup_command(f"{prefix} {DOWNLOAD_ARGUMENTS}"),
        ),
        tools=tools,
    )
    # Only a real run finds what plugins resolve late. A compile error must fail only the check.
    full_setup = (project.build_setup_command(f"{prefix} --continue test || true"),)
    return candidate, replace(candidate, setup=full_setup)


def _select_java_version(project: Project, scripts: str, gradle_version: tuple[int, ...]) -> int:
    if toolchain_versions := parse_java_versions(TOOLCHAIN_PATTERN.findall(scripts)):
        return max(toolchain_versions)
    version = select_java_version(project, SOURCE_VERSION_PATTERN.findall(scripts))
    unsupported_versions = [
        java for java, first in GRADLE_VERSIONS_BY_JAVA.items() if () < gradle_version < first
    ]
    if version not in unsupported_versions:
        return version
    return max(GRADLE_VERSIONS_BY_JAVA.keys() - unsupported_versions, default=8)
