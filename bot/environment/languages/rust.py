"""Detects how to test a Rust crate or workspace."""

import re
from collections.abc import Iterator
from copy import replace

from bot.environment.candidate import Candidate, Linter, ProjectSettings
from bot.environment.entry_points import find_project_command
from bot.environment.project import Project
from bot.environment.tool_versions import read_pinned_version
from bot.environment.versions import format_version, parse_version

NAME = "rust"
MANIFESTS = ("Cargo.toml",)
GENERATED_FILES = ("Cargo.lock",)
TESTS_COVER_SUBPROJECTS = True
TOOLCHAIN_FILES = ("rust-toolchain.toml", "rust-toolchain")
CONFIG_FILES = ("clippy.toml", ".clippy.toml", ".cargo/config.toml", ".cargo/config")
# Without --no-fail-fast, the tests of later targets are missing from the counts.
TEST_COMMAND = "cargo test --offline --workspace --no-fail-fast"
FEATURE_OPTION_PATTERN = re.compile(
    r"""(?<= )--(?:all-features|(?:features|exclude)[= ](?:[\w,/-]+|(["'])[\w,/ -]+\1))"""
)
TEST_PATTERN = re.compile(r"#\[[\w:(]*test|//[/!] *```")
LINTER_PATTERNS = frozendict(format=r"cargo fmt .*--check", lint=r"cargo clippy")


def detect_settings(project: Project) -> ProjectSettings:
    if not _has_tests(project):
        return ProjectSettings(())
    minimum_version = _read_minimum_version(project)
    minimum_tool = f"rust>={minimum_version}" if minimum_version else "rust"
    pinned_version = _read_toolchain_version(project)
    convention = Candidate(
        "Cargo.toml",
        TEST_COMMAND,
        setup=(project.build_setup_command("cargo fetch"),),
        linters=tuple(_iter_linters(project)),
        tools=(f"rust={pinned_version}" if pinned_version else minimum_tool,),
    )
    own_command = find_project_command(project, r"cargo (test|nextest run)(?!.*(nightly|unstable))")
    matches = FEATURE_OPTION_PATTERN.finditer(own_command.text if own_command else "")
    return ProjectSettings(
        (
            replace(convention, test_command=" ".join([TEST_COMMAND, *(m[0] for m in matches)])),
            convention,
            replace(convention, tools=(minimum_tool,)),
        ),
        project.list_existing_paths(*CONFIG_FILES),
        shares_workspace="../" in project.read_text("Cargo.toml"),
    )


def _has_tests(project: Project) -> bool:
    """Unit tests and documentation tests are inside the source files."""
    sources = (project.read_text(path) for path in project.paths if path.endswith(".rs"))
    return any(map(TEST_PATTERN.search, sources))


def _iter_linters(project: Project) -> Iterator[Linter]:
    for name, pattern in LINTER_PATTERNS.items():
        if command := find_project_command(project, pattern):
            yield Linter(name, command.text)


def _read_minimum_version(project: Project) -> str:
    tables = (
        project.read_toml("Cargo.toml", *keys) for keys in (("package",), ("workspace", "package"))
    )
    return format_version(max(parse_version(str(table.get("rust-version"))) for table in tables))


def _read_toolchain_version(project: Project) -> str:
    """Return the pinned stable version. A number in CI is usually only the minimum version."""
    owner = project.find_enclosing_project(*TOOLCHAIN_FILES) or project
    text = "\n".join(map(owner.read_text, TOOLCHAIN_FILES))
    match = re.search(r"""^\s*(?:channel *= *["'])?(\d[\d.]*)""", text, re.M)
    return format_version(
        parse_version(match[1] if match else read_pinned_version(project, "rust"))[:2]
    )
