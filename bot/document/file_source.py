"""Read-only access to a repository's files."""

import os
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from bot.errors import InputError


class FileSource(Protocol):
    """A repository's files. Paths are relative to its root and use forward slashes."""

    def read_file(self, path: str, limit: int) -> bytes | None:
        """Return up to `limit` bytes of the file at `path`, or None if it does not exist."""

    def list_files(self, directory: str) -> Sequence[str]:
        """Return the sorted paths of all files under `directory`, where "" is the root."""


class DirectoryFiles:
    """A `FileSource` for a checkout on disk.

    Symlinks are followed. One that resolves outside `root` is treated as missing.
    """

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def read_file(self, path: str, limit: int) -> bytes | None:
        target = self._resolve_within_root(path)
        return read_regular_file(target, limit) if target else None

    def list_files(self, directory: str) -> Sequence[str]:
        """Return the sorted paths under `directory`, except `.git` and installed dependencies."""
        if not self._resolve_within_root(directory):
            return []
        paths: list[str] = []
        for parent, subdirectories, file_names in os.walk(self.root / directory):
            subdirectories[:] = [
                name for name in subdirectories if not _is_excluded_directory(Path(parent, name))
            ]
            relative_directory = Path(parent).relative_to(self.root)
            paths += (
                (relative_directory / name).as_posix() for name in file_names if name != ".git"
            )
        return sorted(filter(self._resolve_within_root, paths))

    def write_file(self, path: str, text: str, *, overwrite: bool) -> None:
        """Write `text` to `path`. Raise InputError if that fails, or would replace other text."""
        target = self._resolve_within_root(path)
        if target is None:
            raise InputError(f"{path} resolves outside the repository via a symbolic link.")
        content = text.encode()
        try:
            if not overwrite and target.exists() and target.read_bytes() != content:
                raise InputError(f"{path} already exists, and was kept.")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error

    def _resolve_within_root(self, path: str) -> Path | None:
        if "\0" in path:
            return None
        target = Path(os.path.realpath(self.root / path))
        return target if target.is_relative_to(self.root) else None


def read_regular_file(path: Path, limit: int) -> bytes | None:
    """Return up to `limit` bytes of `path`, or None if it is not a regular file.

    Other file types are never opened, because reading a pipe can block forever.
    """
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _is_excluded_directory(directory: Path) -> bool:
    return directory.name in (".git", "node_modules") or os.access(
        directory / "pyvenv.cfg", os.F_OK
    )


def normalize_repository_path(path: str, directory: str = "") -> str | None:
    """Return `directory`/`path` relative to the repository root, or None if it is outside."""
    normalized_path = posixpath.normpath(posixpath.join(directory, path))
    return None if normalized_path.split("/")[0] in ("", "..", "~") else normalized_path
