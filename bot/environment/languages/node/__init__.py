"""Detects how to test JavaScript and TypeScript projects that use npm, pnpm, Yarn or Bun."""

from bot.environment.candidate import ProjectSettings
from bot.environment.languages.node.candidates import CandidateBuilder
from bot.environment.languages.node.manifest import MANIFEST_FILE
from bot.environment.languages.node.package_manager import (
    MANAGER_BY_LOCK_FILE,
    detect_package_manager,
)
from bot.environment.project import Project

NAME = "node"
MANIFESTS = (MANIFEST_FILE,)
GENERATED_FILES = tuple(MANAGER_BY_LOCK_FILE)
TESTS_COVER_SUBPROJECTS = True
TOOL_CONFIG_FILES = tuple(
    f"{tool}.config.{suffix}"
    for tool in ("eslint", "jest", "vitest")
    for suffix in ("js", "cjs", "mjs", "ts", "mts")
)


def detect_settings(project: Project) -> ProjectSettings:
    manager = detect_package_manager(project)
    return ProjectSettings(
        CandidateBuilder(project, manager).build_candidates(),
        tuple(map(project.get_path, project.list_existing_files(*TOOL_CONFIG_FILES))),
        shares_workspace=manager.root != project or "../" in project.read_text(MANIFEST_FILE),
    )
