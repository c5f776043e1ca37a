"""Reads a project's package.json, and finds the members of its workspace."""

import posixpath
import re
from copy import replace
from pathlib import PurePosixPath

from bot.document.value import DocumentValue
from bot.environment.project import Project

MANIFEST_FILE = "package.json"
PNPM_WORKSPACE_FILE = "pnpm-workspace.yaml"
DEPENDENCY_KEYS = ("dependencies", "devDependencies", "peerDependencies")


def read_manifest(project: Project) -> DocumentValue:
    return project.read_document(MANIFEST_FILE)


def read_scripts(project: Project) -> dict[str, str]:
    return {name: value.text for name, value in read_manifest(project)["scripts"].entries.items()}


def list_dependencies(project: Project) -> set[str]:
    return {name for key in DEPENDENCY_KEYS for name in read_manifest(project)[key].entries}


def list_workspace_members(project: Project) -> list[Project]:
    """Return the packages of the workspace whose root is `project`, without that root."""
    workspaces = read_manifest(project)["workspaces"]
    declaration = (
        project.read_document(PNPM_WORKSPACE_FILE)["packages"]
        or workspaces["packages"]
        or workspaces
        or project.read_document("lerna.json")["packages"]
    )
    included = [text for text in declaration.texts if text and not text.startswith("!")]
    excluded = [text[1:] for text in declaration.texts if text.startswith("!")]
    if not included:
        return []
    manifests = [PurePosixPath(path) for path in project.paths if path.endswith(MANIFEST_FILE)]
    # npm runs the members' scripts in the order of their declaration.
    directories = dict.fromkeys(
        path.parent
        for pattern in included
        for path in manifests
        if path.parent.parts and _is_match(path, [pattern]) and not _is_match(path, excluded)
    )
    return [replace(project, directory=project.directory / path) for path in directories]


def find_workspace_root(project: Project) -> Project:
    """Return the project in which the dependencies of `project` are installed."""
    ancestors = [replace(project, directory=path) for path in project.directory.parents]
    if root := next((root for root in ancestors if project in list_workspace_members(root)), None):
        return root
    # A package without dependencies uses those of the package that contains it.
    packages = (project, *ancestors)
    return next((package for package in packages if list_dependencies(package)), project)


def find_untracked_entry_point(project: Project) -> str:
    """Return the path of the package's entry point if a build generates it, or else ""."""
    manifest = read_manifest(project)
    exports = manifest["exports"]["."] or manifest["exports"]
    while exports.entries:
        exports = exports["import"] or exports["default"] or exports["require"]
    path = posixpath.normpath(exports.text or manifest["main"].text)
    candidates = (path, f"{path}.js", f"{path}/index.js")
    return "" if path == "." or project.list_existing_files(*candidates) else path


def _is_match(manifest_path: PurePosixPath, directory_patterns: list[str]) -> bool:
    patterns = (re.sub(r"^\./|/$", "", pattern) for pattern in directory_patterns)
    return any(manifest_path.full_match(f"{pattern}/{MANIFEST_FILE}") for pattern in patterns)
