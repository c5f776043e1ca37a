"""Detects how to test a Maven project."""

import re
from copy import replace

from bot.environment.candidate import Candidate, ProjectSettings
from bot.environment.languages.jvm import select_build_tool, select_java_version
from bot.environment.project import Project

NAME = "maven"
MANIFESTS = ("pom.xml",)
GENERATED_FILES = ()
TESTS_COVER_SUBPROJECTS = True
SOURCE_VERSION_PATTERN = re.compile(
    r"<(?:(?:maven\.compiler\.)?(?:source|release)|(?:java|jdk)\.version)>([\d.]+)<"
)
# Resolves the dependencies and plugins of the `test` phase without reading the source.
DOWNLOAD_ARGUMENTS = "test -Dmaven.main.skip -Dmaven.test.skip -Dmaven.resources.skip"
# Surefire resolves its provider only if it finds a test class. Each framework has one named `Test`.
PROVIDER_ARGUMENTS = (
    "--fail-never surefire:test -Dtest=Test"
    " -DdependenciesToScan=junit:junit,org.junit.jupiter:junit-jupiter-api,org.testng:testng"
)
# A compile error or a failing test must fail the check, not setup.
FULL_RUN_ARGUMENTS = "test -Dmaven.compiler.failOnError=false -Dmaven.test.failure.ignore"


def detect_settings(project: Project) -> ProjectSettings:
    if select_build_tool(project) != NAME:
        return ProjectSettings(())
    manifest = project.read_text("pom.xml")
    java_version = select_java_version(project, SOURCE_VERSION_PATTERN.findall(manifest))
    has_wrapper = project.has_file("mvnw") and project.has_directory(".mvn/wrapper")
    programs = ["sh mvnw", "mvn"] if has_wrapper else ["mvn"]
    candidates = []
    for program in programs:
        prefix = f"{program} --batch-mode"
        downloads = (f"{prefix} {DOWNLOAD_ARGUMENTS}", f"{prefix} {PROVIDER_ARGUMENTS} >/dev/null")
        candidate = Candidate(
            "pom.xml",
            f"{prefix} --offline --fail-at-end test",
            setup=tuple(map(project.build_setup_command, downloads)),
            tools=(f"openjdk={java_version}", *(["maven"] if program == "mvn" else [])),
        )
        # Only a real run finds what plugins resolve late, but it reads every source.
        full_setup = (project.build_setup_command(f"{prefix} {FULL_RUN_ARGUMENTS}"),)
        candidates += [candidate, replace(candidate, setup=full_setup)]
    return ProjectSettings(
        tuple(candidates),
        project.list_existing_paths("mvnw", ".mvn/maven.config"),
        shares_workspace="../" in manifest,
    )
