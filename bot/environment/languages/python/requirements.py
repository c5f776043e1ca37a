"""What an environment installs, and how that is read from an installation command."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bot.environment.languages.python.arguments import (
    UNRESOLVED_PATTERN,
    get_tool_arguments,
    iter_options,
)
from bot.environment.languages.python.metadata import PACKAGE_MANIFESTS, read_pyproject
from bot.environment.languages.python.wrappers import UV_OPTIONS_WITH_VALUE
from bot.environment.project import Project
from bot.environment.shell import ShellCommand

type PackageManager = Literal["uv", "poetry", "pdm", "pipenv"]

# The options that select dependencies, and the spelling that setup uses for their aliases.
SELECTION_OPTIONS = frozendict(
    uv=(
        *("--extra", "--no-extra", "--all-extras", "--all-packages"),
        *("--group", "--no-group", "--all-groups"),
    ),
    poetry=("--extras", "--all-extras", "--with", "--all-groups"),
    pdm=("--group",),
    pipenv=(),
)
OPTION_ALIASES = frozendict(
    {"--only-group": "--group", "-G": "--group", "-dG": "--group"}
    | {"-E": "--extras", "--only": "--with"}
)
MANAGER_OPTIONS_WITH_VALUE = (*UV_OPTIONS_WITH_VALUE, *OPTION_ALIASES, "--extras")
FILE_OPTIONS = frozendict({"-r": "-r", "--requirement": "-r", "-c": "-c", "--constraint": "-c"})
PIP_OPTIONS_WITH_VALUE = (
    *UV_OPTIONS_WITH_VALUE,
    *FILE_OPTIONS,
    *("-e", "--editable", "-i", "--index-url", "--extra-index-url", "--index-strategy"),
    *("-f", "--find-links", "--no-binary", "--only-binary", "--upgrade-strategy", "-t", "--target"),
    *("--progress-bar", "--timeout", "--retries", "--cache-dir", "-C", "--config-settings"),
)
# Programs that manage environments, or that publish packages and reports.
INFRASTRUCTURE_PATTERN = re.compile(
    r"(pip|pipx|wheel|uv|tox[\w-]*|nox[\w-]*|poetry|pdm|hatch|pipenv|virtualenv|build|twine|flit"
    r"|codecov|(python-)?coveralls|pre-commit[\w-]*|prek)(?![\w.-]).*"
)
LOCAL_REQUIREMENT_PATTERN = re.compile(r"(?P<path>[\w./*-]+)(?:\[(?P<extras>.*)\])?")
SELF_REFERENCE_PATTERN = re.compile(r"^\.(\[.*\])?\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Requirements:
    """`manager` installs first, then pip's `batches`. Options and arguments are shell-quoted."""

    manager: PackageManager | None = None
    manager_options: tuple[str, ...] = ()
    # The arguments of each `pip install`. A later batch can override the versions of an earlier.
    batches: tuple[tuple[str, ...], ...] = ()
    includes_project: bool = False
    extras: tuple[str, ...] = ()
    # Whether an argument was omitted because its value is only known at run time.
    is_incomplete: bool = False

    def __bool__(self) -> bool:
        return bool(self.manager or any(self.batches) or self.includes_project)

    def may_include(self, name: str) -> bool:
        """Return False if the package `name` is certainly not a direct requirement."""
        arguments = (argument for batch in self.batches for argument in batch)
        is_possible = any(name in argument or argument.startswith("-") for argument in arguments)
        return is_possible or bool(self.manager or self.extras)

    def __or__(self, other: Requirements) -> Requirements:
        has_same_manager = self.manager in (None, other.manager)
        added_options = other.manager_options if has_same_manager else ()
        return Requirements(
            self.manager or other.manager,
            tuple(dict.fromkeys(self.manager_options + added_options)),
            tuple(dict.fromkeys(filter(None, self.batches + other.batches))),
            self.includes_project or other.includes_project,
            tuple(dict.fromkeys(self.extras + other.extras)),
            self.is_incomplete or other.is_incomplete,
        )


def parse_installation(project: Project, command: ShellCommand) -> Requirements | None:
    """Return what `command` installs, or None if it is not an installation."""
    match get_tool_arguments(command):
        case ("pip", "install", *arguments) | ("uv", "pip", "install", *arguments):
            return parse_pip_arguments(project, arguments)
        case ("uv", "pip", "sync", *paths):
            return parse_pip_arguments(project, [f"-r{path}" for path in paths])
        case ("setup.py", "install" | "develop", *_) | ("flit", "install", *_):
            return Requirements(includes_project=True)
        case ("maturin", "develop", *_):
            return Requirements(includes_project=True)
        case ("uv", "sync", *_) if not _is_uv_project(project):
            return Requirements()  # `uv run` also works in a plain virtual environment.
        case (("uv" | "poetry" | "pdm" | "pipenv") as manager, "install" | "sync", *arguments):
            return parse_manager_arguments(manager, arguments)
    return None


def parse_manager_arguments(manager: PackageManager, arguments: Sequence[str]) -> Requirements:
    options = (
        shlex.join(filter(None, (name, value)))
        for alias, value in iter_options(arguments, MANAGER_OPTIONS_WITH_VALUE)
        if (name := OPTION_ALIASES.get(alias, alias)) in SELECTION_OPTIONS[manager]
        and not UNRESOLVED_PATTERN.search(value)
    )
    return Requirements(manager, tuple(dict.fromkeys(options)))


def parse_pip_arguments(project: Project, arguments: Sequence[str]) -> Requirements:
    """Return the requirements in `arguments` that can be installed outside the project's CI."""
    requirements = Requirements()
    batch = []
    for name, value in iter_options(arguments, PIP_OPTIONS_WITH_VALUE):
        local = LOCAL_REQUIREMENT_PATTERN.fullmatch(value)
        path = posixpath.normpath(local["path"] if local else value)
        if UNRESOLVED_PATTERN.search(value):
            is_requirement = name in ("", "-e", "--editable", "--group", *FILE_OPTIONS)
            requirements |= Requirements(is_incomplete=is_requirement)
        elif name in FILE_OPTIONS and _has_file(project, path) and path != "pyproject.toml":
            batch.append(shlex.join((FILE_OPTIONS[name], path)))
            has_project = bool(SELF_REFERENCE_PATTERN.search(project.read_text(path)))
            requirements |= Requirements(includes_project=has_project)
        elif name == "--group":
            batch.append(shlex.join((name, value)))
        elif name == "--extra":
            requirements |= Requirements(extras=(value,))
        elif name not in ("", "-e", "--editable", "-r"):
            continue
        elif local and re.fullmatch(r"\.|pyproject\.toml|.*\*.*|dist/.*", path):
            extras = tuple(re.findall(r"[\w.-]+", local["extras"] or ""))
            requirements |= Requirements(includes_project=True, extras=extras)
        elif (name or "/" in value) and _is_local_package(project, path):
            batch.append(shlex.join(("-e", value)))
        elif not name and _is_remote_requirement(value):
            batch.append(shlex.quote(value))
    return requirements | Requirements(batches=(tuple(batch),))


def _is_uv_project(project: Project) -> bool:
    return bool(project.find_enclosing_project("uv.lock") or read_pyproject(project, "project"))


def _has_file(project: Project, path: str) -> bool:
    """Return whether `path`, which can be outside `project`, is a file of the repository."""
    return posixpath.normpath(project.get_path(path)) in project.repository_files.paths


def _is_local_package(project: Project, path: str) -> bool:
    return any(_has_file(project, f"{path}/{name}") for name in PACKAGE_MANIFESTS)


def _is_remote_requirement(value: str) -> bool:
    is_remote = "://" in value or re.fullmatch(r"\w[^/]*", value)
    return bool(is_remote) and not INFRASTRUCTURE_PATTERN.fullmatch(value)
