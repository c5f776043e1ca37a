"""Selects a project's package manager, and builds its commands."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from bot.environment.languages.node.manifest import (
    PNPM_WORKSPACE_FILE,
    find_workspace_root,
    list_workspace_members,
    read_manifest,
    read_scripts,
)
from bot.environment.project import Project
from bot.environment.tool_versions import list_ci_versions, read_pinned_version
from bot.environment.versions import parse_version, select_newest_version

MANAGER_BY_LOCK_FILE = frozendict(
    {
        "pnpm-lock.yaml": "pnpm",
        "yarn.lock": "yarn",
        "package-lock.json": "npm",
        "npm-shrinkwrap.json": "npm",
        "bun.lock": "bun",
        "bun.lockb": "bun",
    }
)
MANAGER_NAMES = ("npm", "pnpm", "yarn", "bun")
PNPM_VERSION_BY_LOCK_FORMAT = frozendict({"5": "7", "6": "8"})
YARN_VERSION_BY_LOCK_FORMAT = frozendict({"": "1", "4": "2", "5": "3", "6": "3"})


class InstallMode(Enum):
    LOCKED = auto()
    # For install scripts that download a browser, or compile code for another Node.js version.
    WITHOUT_SCRIPTS = auto()
    # For a lock file that is outdated, or that names a version which the registry lacks.
    UNLOCKED = auto()


class InstallSyntax(NamedTuple):
    locked_command: str
    unlocked_command: str
    ignore_scripts_option: str = "--ignore-scripts"
    # Disables the compatibility checks that abort an install.
    lenient_option: str = ""


INSTALL_SYNTAX_BY_MANAGER = frozendict(
    npm=InstallSyntax(
        "npm ci", "npm install --no-package-lock", lenient_option="--legacy-peer-deps"
    ),
    pnpm=InstallSyntax("pnpm install --frozen-lockfile", "pnpm install --no-lockfile"),
    yarn=InstallSyntax(
        "yarn install --frozen-lockfile",
        "yarn install --no-lockfile",
        lenient_option="--ignore-engines",
    ),
    bun=InstallSyntax("bun install --frozen-lockfile", "bun install --no-save"),
)
BERRY_INSTALL_SYNTAX = InstallSyntax(
    "yarn install --immutable", "yarn install --no-immutable", "--mode=skip-build"
)
# Options that are copied from CI's install command.
INSTALL_OPTIONS = ("--legacy-peer-deps", "--force", "--ignore-engines", "--ignore-scripts")


@dataclass(frozen=True)
class PackageManager:
    name: str
    # The project in which it installs dependencies.
    root: Project

    @cached_property
    def version(self) -> str:
        """The version to install, or "" for the latest."""
        return next(filter(parse_version, self._iter_declared_versions()), "")

    @cached_property
    def members(self) -> list[Project]:
        return list_workspace_members(self.root)

    @property
    def is_berry(self) -> bool:
        """Whether it is Yarn 2 or later, which is a different program from Yarn 1."""
        return self.name == "yarn" and parse_version(self.version) >= (2,)

    @property
    def tools(self) -> tuple[str, ...]:
        return ("bun",) if self.name == "bun" and not self.version else ()

    def build_bootstrap_commands(self) -> list[str]:
        """Return the commands that install the package manager itself."""
        if self.name == "npm" or self.tools:
            return []
        package = f"{self.name}@{self.version}"
        if self.is_berry:
            # Yarn 1 starts the release that the repository contains.
            has_release = self.root.read_document(".yarnrc.yml")["yarnPath"]
            package = "yarn@1" if has_release else f"@yarnpkg/cli-dist@{self.version}"
        return [f"npm install --global {shlex.quote(package)}"]

    def build_install_command(self, mode: InstallMode) -> str:
        syntax = BERRY_INSTALL_SYNTAX if self.is_berry else INSTALL_SYNTAX_BY_MANAGER[self.name]
        # Yarn 2 and later run no script with an outdated lock file, and setup cannot update it.
        needs_lock_file = mode != InstallMode.UNLOCKED or self.is_berry
        is_locked = needs_lock_file and self.name in _list_locked_managers(self.root)
        words = [
            syntax.locked_command if is_locked else syntax.unlocked_command,
            *self._list_ci_install_options(),
            syntax.ignore_scripts_option if mode == InstallMode.WITHOUT_SCRIPTS else "",
            syntax.lenient_option if mode != InstallMode.LOCKED else "",
        ]
        return self.root.build_setup_command(" ".join(dict.fromkeys(filter(None, words))))

    def build_script_command(self, script_name: str) -> str:
        # `bun test` is Bun's test runner, not the script.
        has_shorthand = script_name == "test" and self.name != "bun"
        return shlex.join([self.name, *([] if has_shorthand else ["run"]), script_name])

    def build_recursive_command(self, script_name: str, members: Sequence[Project]) -> str:
        """Return a command that runs the script `script_name` in each of `members`."""
        patterns = self._build_member_patterns(script_name, members)
        paths = [f"./{pattern}" for pattern in patterns]
        is_complete = len(members) == len(self._list_members_with_script(script_name))
        if self.is_berry:
            filters = _repeat_option("--include", patterns)
            prefix = f"yarn workspaces foreach --all --topological-dev {filters} run"
        elif self.name == "bun":
            prefix = f"bun run {_repeat_option('--filter', paths)}"
        elif self.name == "pnpm":
            filters = "--recursive" if is_complete else _repeat_option("--filter", paths)
            prefix = f"pnpm {filters} run"
        else:  # Also for Yarn 1, whose own command fails if a member lacks the script.
            directories = [pattern.removesuffix("/*") for pattern in patterns]
            filters = "--workspaces" if is_complete else _repeat_option("--workspace", directories)
            prefix = f"npm {filters} --if-present run"
        return f"{prefix} {shlex.quote(script_name)}"

    def build_exec_command(self, command: str) -> str:
        """Return `command` with the prefix that finds a dependency's program."""
        prefix = {"npm": "npx", "pnpm": "pnpm exec", "yarn": "yarn run", "bun": "bun run"}
        return f"{prefix[self.name]} {command}"

    def _list_members_with_script(self, script_name: str) -> list[Project]:
        return [member for member in self.members if script_name in read_scripts(member)]

    def _build_member_patterns(self, script_name: str, members: Sequence[Project]) -> list[str]:
        """Return the paths of `members`, with `DIRECTORY/*` where that selects no other member."""
        paths = {
            member: str(member.directory.relative_to(self.root.directory))
            for member in self._list_members_with_script(script_name)
        }
        partial_directories = {
            "",
            *(posixpath.dirname(path) for member, path in paths.items() if member not in members),
        }
        patterns = (
            path if (parent := posixpath.dirname(path)) in partial_directories else f"{parent}/*"
            for path in map(paths.__getitem__, members)
        )
        return list(dict.fromkeys(patterns))

    def _list_ci_install_options(self) -> list[str]:
        """Return the options that every install command in CI has."""
        installs = [
            command.arguments
            for command in self.root.ci_commands
            if re.fullmatch(
                rf"{self.name}( (clean-)?install| i| ci)?( --(?!version)\S+)*", command.text
            )
        ]
        return [
            option
            for option in INSTALL_OPTIONS
            if installs and all(option in arguments for arguments in installs)
        ]

    def _iter_declared_versions(self) -> Iterator[str]:
        declared_name, version = _read_declaration(self.root)
        if declared_name == self.name:
            yield version
        yield read_manifest(self.root)["volta"][self.name].text
        yield read_pinned_version(self.root, self.name)
        if self.name == "pnpm":
            yield select_newest_version(list_ci_versions(self.root, "pnpm/action-setup", "version"))
            lock_format = self._search_lock_file("pnpm-lock.yaml", r"lockfileVersion: '?(\d+)")
            # Version 11 replaced `onlyBuiltDependencies` with `allowBuilds`.
            is_recent = self.root.read_document(PNPM_WORKSPACE_FILE)["allowBuilds"]
            yield PNPM_VERSION_BY_LOCK_FORMAT.get(lock_format, "11" if is_recent else "10")
        elif self.name == "yarn":
            lock_format = self._search_lock_file("yarn.lock", r"__metadata:\s+version: (\d+)")
            yield YARN_VERSION_BY_LOCK_FORMAT.get(lock_format, "4")

    def _search_lock_file(self, name: str, pattern: str) -> str:
        match = re.search(pattern, self.root.read_text(name))
        return match[1] if match else ""


def detect_package_manager(project: Project) -> PackageManager:
    """Return the manager that `packageManager` declares, or else a lock file's, or else CI's."""
    root = find_workspace_root(project)
    locked_names = _list_locked_managers(root)
    ci_names = [command.program for command in root.ci_commands if command.program != "npm"]
    has_npm_in_ci = any(command.arguments[:2] == ("npm", "ci") for command in root.ci_commands)
    names = [
        _read_declaration(root)[0],
        *(name for name in [*ci_names, *["npm"] * has_npm_in_ci] if name in locked_names),
        *locked_names,
        "pnpm" if root.has_file(PNPM_WORKSPACE_FILE) else "",
        *(name for name in ci_names if name != "bun"),
    ]
    return PackageManager(next((name for name in names if name in MANAGER_NAMES), "npm"), root)


def _repeat_option(option: str, values: Sequence[str]) -> str:
    return " ".join(f"{option} {shlex.quote(value)}" for value in values)


def _list_locked_managers(root: Project) -> list[str]:
    return [MANAGER_BY_LOCK_FILE[name] for name in root.list_existing_files(*MANAGER_BY_LOCK_FILE)]


def _read_declaration(root: Project) -> tuple[str, str]:
    """Return the name and the version in `packageManager` or `devEngines`, or empty strings."""
    manifest = read_manifest(root)
    name, _, version = manifest["packageManager"].text.partition("+")[0].partition("@")
    engine = manifest["devEngines"]["packageManager"]
    return (name, version) if name else (engine["name"].text, engine["version"].text)
