"""The input of detection: a repository's files, and a project directory among them."""

import os
import posixpath
import shlex
import tomllib
from collections.abc import Iterable
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

from bot.document.file_source import DirectoryFiles, FileSource
from bot.document.reader import MAX_DOCUMENT_READ_BYTES, decode_text, parse_document
from bot.document.value import DocumentValue
from bot.environment.ci.job import Job
from bot.environment.ci.workflows import read_ci_jobs
from bot.environment.shell import ShellCommand
from bot.errors import InputError
from bot.git.command import GitRunner


class RepositoryFiles:
    """The files `paths` of `source`, each read once. Any other file reads as empty."""

    def __init__(self, source: FileSource, paths: Iterable[str]) -> None:
        self.paths = frozenset(paths)
        self._source = source
        self._contents: dict[str, bytes] = {}
        self._documents: dict[str, DocumentValue] = {}

    @classmethod
    def from_checkout(cls, root: Path) -> Self:
        """Return the tracked and unignored files under `root`."""
        result = GitRunner(root, {}).run_command(
            "ls-files", "-z", "--cached", "--others", "--exclude-standard"
        )
        names = os.fsdecode(result.stdout).split("\0")
        return cls(DirectoryFiles(root), (name for name in names if (root / name).is_file()))

    @cached_property
    def ci_jobs(self) -> list[Job]:
        """The CI jobs for every directory and operating system."""
        return read_ci_jobs(self.paths, self.read_document)

    def read_text(self, path: str) -> str:
        return decode_text(self._read_bytes(path), errors="replace")

    def read_document(self, path: str) -> DocumentValue:
        if path not in self._documents:
            content = self._read_bytes(path)
            self._documents[path] = (
                parse_document(path, content) if content else DocumentValue(path, 1)
            )
        return self._documents[path]

    def read_documents(self, directory: str) -> list[DocumentValue]:
        """Parse the YAML and JSON files in `directory`, excluding its subdirectories."""
        paths = sorted(path for path in self.paths if posixpath.dirname(path) == directory)
        return [
            self.read_document(path) for path in paths if path.endswith((".yml", ".yaml", ".json"))
        ]

    def _read_bytes(self, path: str) -> bytes:
        if path in self.paths and path not in self._contents:
            self._contents[path] = self._source.read_file(path, MAX_DOCUMENT_READ_BYTES) or b""
        return self._contents.get(path, b"")


@dataclass(frozen=True)
class Project:
    """A directory that is built on its own. File names are relative to `directory`."""

    repository_files: RepositoryFiles
    directory: PurePosixPath

    @cached_property
    def paths(self) -> list[str]:
        """The sorted names of all files under `directory`."""
        prefix = f"{self.directory}/" if self.directory.parts else ""
        paths = self.repository_files.paths
        return sorted(path.removeprefix(prefix) for path in paths if path.startswith(prefix))

    @cached_property
    def ci_jobs(self) -> list[Job]:
        """The Linux jobs that use `directory`, or else those that use a directory above it."""
        jobs = [job for job in self.repository_files.ci_jobs if job.runs_on_linux]
        if not self.directory.parts:
            return jobs
        return [job for job in jobs if any(map(self._is_used_by, job.commands))] or [
            job
            for job in jobs
            if any(command.cwd in self.directory.parents for command in job.commands)
        ]

    @property
    def ci_commands(self) -> list[ShellCommand]:
        """The commands that `ci_jobs` run in `directory`."""
        commands = (command for job in self.ci_jobs for command in job.commands)
        return [command for command in commands if command.cwd == self.directory]

    def get_path(self, name: str) -> str:
        return str(self.directory / name)

    def has_file(self, name: str) -> bool:
        return self.get_path(name) in self.repository_files.paths

    def has_directory(self, name: str) -> bool:
        return any(path.startswith(f"{name}/") for path in self.paths)

    def list_existing_files(self, *names: str) -> list[str]:
        return [name for name in names if self.has_file(name)]

    def list_existing_paths(self, *names: str) -> tuple[str, ...]:
        """Return the paths from the repository root of the `names` that exist."""
        return tuple(map(self.get_path, self.list_existing_files(*names)))

    def read_text(self, name: str) -> str:
        return self.repository_files.read_text(self.get_path(name))

    def read_document(self, name: str) -> DocumentValue:
        return self.repository_files.read_document(self.get_path(name))

    def read_toml(self, name: str, *keys: str) -> dict[str, Any]:
        """Return the table at the path `keys` in the file `name`, or an empty one."""
        try:
            table = tomllib.loads(self.read_text(name))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{self.get_path(name)} is not valid TOML: {error}") from error
        for key in keys:
            table = table[key] if isinstance(table.get(key), dict) else {}
        return table

    def find_enclosing_project(self, *names: str) -> Project | None:
        """Return this project or its nearest ancestor that contains one of the files `names`."""
        directories = (self.directory, *self.directory.parents)
        projects = (replace(self, directory=directory) for directory in directories)
        return next((project for project in projects if project.list_existing_files(*names)), None)

    def build_setup_command(self, command: str) -> str:
        """Return a setup command that runs `command` in this project from the repository root."""
        if not self.directory.parts:
            return command
        return f"cd {shlex.quote(f'./{self.directory}')} && {command}"

    def _is_used_by(self, command: ShellCommand) -> bool:
        paths = (command.cwd / argument.rpartition("=")[2] for argument in command.arguments)
        return any(path.is_relative_to(self.directory) for path in (command.cwd, *paths))
