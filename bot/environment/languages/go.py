"""Detects how to test a Go module."""

import re
from copy import replace

from bot.environment.candidate import Candidate, Linter, ProjectSettings
from bot.environment.entry_points import find_project_command
from bot.environment.project import Project
from bot.environment.tool_versions import list_ci_versions, read_pinned_version
from bot.environment.versions import format_version, parse_version, select_newest_version

NAME = "go"
MANIFESTS = ("go.mod",)
GENERATED_FILES = ("go.sum", "go.work.sum")
TESTS_COVER_SUBPROJECTS = False
# Before this version, the `go` directive does not say which toolchain the project uses.
FIRST_ENFORCED_VERSION = (1, 21)
TEST_OPTION_PATTERN = re.compile(r"(?<= )-(?:short|(?:tags|p)[= ][\w,]+)(?= |$)")
CGO_MODULE_PATTERN = re.compile(r"mattn/go-sqlite3|confluent-kafka-go|go-duckdb|pg_query_go")
# conda-forge's Go names a compiler that is not installed, which disables cgo.
CGO_ENV = frozendict(CGO_ENABLED="1", CC="cc", CXX="c++")


def detect_settings(project: Project) -> ProjectSettings:
    if not any(path.endswith("_test.go") for path in project.paths):
        return ProjectSettings(())
    manifest = project.read_text("go.mod")
    workspace = project.find_enclosing_project("go.work")
    directives = f"{manifest}\n{workspace.read_text('go.work') if workspace else ''}"
    minimum_version = select_newest_version(re.findall(r"^go +(\S+)", directives, re.M))
    minimum_tool = f"go>={minimum_version}" if minimum_version else "go"
    version = _select_version(project, directives, parse_version(minimum_version)[:2])
    uses_cgo = CGO_MODULE_PATTERN.search(manifest) or any(p.endswith(".c") for p in project.paths)
    vet_command = find_project_command(project, r"go vet .*\./\.\.\.")
    is_vendored = project.has_file("vendor/modules.txt")
    convention = Candidate(
        "go.mod",
        "go test ./...",
        setup=() if is_vendored else (project.build_setup_command("go mod download"),),
        linters=(Linter("vet", vet_command.text),) if vet_command else (),
        tools=(f"go={version}" if version else minimum_tool,),
        env=CGO_ENV if uses_cgo else {},
    )
    own_command = find_project_command(project, r"go test(?!.* -(bench|fuzz))")
    options = TEST_OPTION_PATTERN.findall(own_command.text) if own_command else []
    return ProjectSettings(
        (
            replace(convention, test_command=" ".join(["go test", *options, "./..."])),
            convention,
            replace(convention, tools=(minimum_tool,)),
        ),
        shares_workspace=bool(workspace) or "../" in manifest,
    )


def _select_version(project: Project, directives: str, minimum_version: tuple[int, ...]) -> str:
    """Return the minor version that `project` is developed with, or "" for the newest."""
    pins = [
        read_pinned_version(project, "go", "golang"),
        project.read_text(".go-version"),
        *re.findall(r"^toolchain +go(\S+)", directives, re.M),
    ]
    ci_versions = list_ci_versions(project, "actions/setup-go", "go-version")
    for texts in (pins, ci_versions):
        if "stable" in texts:
            return ""
        version = parse_version(select_newest_version(texts))[:2]
        if len(version) == 2 and version >= minimum_version:
            return format_version(version)
    return format_version(minimum_version) if minimum_version >= FIRST_ENFORCED_VERSION else ""
