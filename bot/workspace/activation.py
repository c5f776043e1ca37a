"""Activates the config's tools and variables, and the executables that setup installed."""

import posixpath
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from bot.git.snapshot import is_under_any
from bot.sandbox.command import SandboxCommand

VIRTUALENV_BIN = ".venv/bin"
EXECUTABLE_DIRECTORIES = (VIRTUALENV_BIN, "node_modules/.bin")


@dataclass(frozen=True)
class Activation:
    """Additions to a command's PATH, variables and read-only mounts."""

    path_prefix: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    readable_paths: tuple[Path, ...] = ()

    def __or__(self, other: Activation) -> Activation:
        """Combine two activations. This one takes precedence, on PATH and in variables."""
        return Activation(
            self.path_prefix + other.path_prefix,
            {**other.env, **self.env},
            self.readable_paths + other.readable_paths,
        )

    def apply_to_command(self, command: SandboxCommand) -> SandboxCommand:
        """Return `command` with these additions. Its own settings take precedence."""
        return replace(
            command,
            path_prefix=(*command.path_prefix, *self.path_prefix),
            prefers_home_programs=True,
            env={**self.env, **command.env},
            readable_paths=(*command.readable_paths, *self.readable_paths),
        )


def find_setup_activation(
    cwd: str, setup_outputs: Sequence[str], host_root: Path, sandbox_root: str
) -> Activation:
    """Return the executable directories of `cwd` and its parents, nearest first.

    Only `setup_outputs` count: a tracked `.venv/bin/pytest` would replace a check's runner.
    """
    directory = PurePosixPath(posixpath.normpath(cwd))
    candidates = (
        str(parent / name)
        for parent in (directory, *directory.parents)
        for name in EXECUTABLE_DIRECTORIES
    )
    directories = tuple(
        posixpath.join(sandbox_root, path)
        for path in candidates
        if is_under_any(path, setup_outputs) and _may_be_directory(host_root / path)
    )
    virtualenvs = [posixpath.dirname(path) for path in directories if path.endswith(VIRTUALENV_BIN)]
    return Activation(directories, {"VIRTUAL_ENV": virtualenvs[0]} if virtualenvs else {})


def _may_be_directory(path: Path) -> bool:
    # The host cannot follow a link to an absolute path in the sandbox.
    return path.parent.is_symlink() or path.is_dir()
