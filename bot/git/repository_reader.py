"""Reads a user's own repository through GitPython."""

import os
from pathlib import Path

lazy import git

from bot.errors import InputError
from bot.git.command import LIST_TAGS_ARGUMENTS, GitError, is_inherited_variable, parse_tag_listing


class RepositoryReader:
    """Uses `git.Git`, because `git.Repo` rejects git before 2.52, as on Debian and Ubuntu."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def discover_root(self) -> Path:
        """Return the top of the working tree. Raise InputError unless it is a SHA-1 checkout."""
        try:
            output = self._read_output("rev-parse", "--show-object-format", "--show-toplevel")
        except GitError as error:
            raise InputError(
                f"{self._directory} is not in a git checkout. Run Proofbot in one, or `git init` "
                f"first. ({error})"
            ) from error
        object_format, _, root = output.partition("\n")
        if object_format != "sha1":
            raise InputError(
                f"{root} is a {object_format} repository. Proofbot reads only sha1 repositories."
            )
        return Path(root)

    def get_origin_url(self) -> str:
        """Return the URL of the remote `origin`, or an empty string."""
        return self._read_output("config", "--default=", "--get", "remote.origin.url")

    def list_tags(self) -> dict[str, str]:
        """Return each tag's object id, by its full ref name."""
        return parse_tag_listing(self._read_output(*LIST_TAGS_ARGUMENTS))

    def find_submodule(self, name: str, path: str) -> Path | None:
        """Return the submodule's working tree, or else its git directory, if either exists."""
        if (self._directory / path / ".git").exists():
            return self._directory / path
        git_directory = self._directory / self._read_output(
            "rev-parse", "--git-path", f"modules/{name}"
        )
        return git_directory if ".." not in name and (git_directory / "HEAD").exists() else None

    def get_lfs_directory(self) -> Path:
        """Return the directory in which Git LFS stores this repository's objects."""
        common_directory = self._directory / self._read_output("rev-parse", "--git-common-dir")
        storage = self._read_output("config", "--default=lfs", "--get", "lfs.storage")
        return common_directory / storage / "objects"

    def _read_output(self, *arguments: str) -> str:
        unset_variables = {name: None for name in os.environ if not is_inherited_variable(name)}
        try:
            exit_code, stdout, stderr = git.Git(self._directory).execute(
                ["git", *arguments],
                env=unset_variables,
                with_exceptions=False,
                with_extended_output=True,
            )
        except ImportError as error:  # GitPython runs `git version` when it is imported.
            raise InputError("Cannot run git: git was not found.") from error
        if exit_code:
            raise GitError(f"git {arguments[0]} failed: {stderr}")
        return str(stdout)
