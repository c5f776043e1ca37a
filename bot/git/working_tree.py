"""Commits a user's uncommitted changes on a private index, leaving out credential files."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import replace
from dataclasses import dataclass

from bot.git.command import GitRunner, decode_path
from bot.git.credential_files import find_credential_files
from bot.git.mirror import IDENTITY_ENV


@dataclass(frozen=True)
class WorkingTree:
    """A commit of the user's working tree. `commit` is HEAD if nothing is uncommitted."""

    commit: str
    excluded_paths: tuple[str, ...] = ()
    modified_submodules: tuple[str, ...] = ()

    def format_notes(self) -> Iterator[str]:
        if self.excluded_paths:
            names = ", ".join(f"`{decode_path(os.fsencode(path))}`" for path in self.excluded_paths)
            yield f"These uncommitted files may hold credentials, so the run omits them: {names}."
        for path in self.modified_submodules:
            yield (
                f"The run includes the uncommitted changes in the submodule `{path}`, as a commit "
                "that only your checkout has. Commit and push them before you share its branch."
            )


def commit_working_tree(git: GitRunner, head: str, secrets: Collection[str]) -> WorkingTree:
    """Commit every file that git does not ignore, except new files that hold credentials."""
    with _open_private_index(git) as index:
        untracked_paths = _list_paths(git, "ls-files", "--others", "--exclude-standard")
        excluded_paths = _exclude_credential_files(git, index, head, secrets, untracked_paths)
        pathspecs = [".", *(f":(exclude,literal){path}" for path in excluded_paths)]
        git.run_command(
            *("add", "--all", "--ignore-errors", "--pathspec-from-file=-", "--pathspec-file-nul"),
            stdin=os.fsencode("\0".join(pathspecs)),
            env={**index, "GIT_LITERAL_PATHSPECS": "0"},
            allowed_exit_codes=(0, 1),
        )
        modified_submodules, excluded_in_submodules = _stage_submodule_changes(git, index, secrets)
        commit = _commit_index(git, index, head)
    return WorkingTree(
        commit, (*excluded_paths, *excluded_in_submodules), tuple(modified_submodules)
    )


def _exclude_credential_files(
    git: GitRunner,
    index: Mapping[str, str],
    head: str,
    secrets: Collection[str],
    untracked_paths: Collection[str] = (),
) -> list[str]:
    """Return the new files that hold credentials, and remove the staged ones from `index`."""
    staged_paths = _list_paths(
        git, "diff-index", "--cached", "--name-only", "--diff-filter=A", head
    )
    candidates = find_credential_files(git.cwd, [*untracked_paths, *staged_paths], secrets)
    if not candidates:
        return []
    # Content that `head` has is not new. Excluding a renamed file would delete it.
    committed_blobs = set(git.read_output("ls-tree", "-r", "--object-only", head).split())
    paths = [path for path in candidates if _hash_file(git, path) not in committed_blobs]
    stdin = os.fsencode("\0".join(paths))
    git.run_command("update-index", "--force-remove", "-z", "--stdin", stdin=stdin, env=index)
    return paths


def _hash_file(git: GitRunner, path: str) -> str:
    """Return the blob id of `path`, or an empty string unless it is a readable regular file."""
    if not (git.cwd / path).is_file(follow_symlinks=False):
        return ""
    result = git.run_command("hash-object", "--", path, allowed_exit_codes=(0, 128))
    return result.stdout.decode().strip()


def _stage_submodule_changes(
    git: GitRunner, index: Mapping[str, str], secrets: Collection[str]
) -> tuple[list[str], list[str]]:
    """Point each submodule at a commit of its modified tracked files.

    Return the paths of the modified submodules, and of the credential files excluded from them.
    """
    if not (git.cwd / ".gitmodules").exists():
        return [], []
    listing = git.run_command("diff-files", "-z", "--ignore-submodules=untracked", env=index).stdout
    fields = os.fsdecode(listing).split("\0")
    entries = zip(fields[0::2], fields[1::2], strict=False)
    paths = tuple(path for summary, path in entries if summary.startswith(":160000 160000"))
    modified_paths, excluded_paths = [], []
    for path in paths:
        submodule_git = replace(git, cwd=git.cwd / path)
        head = submodule_git.read_output("rev-parse", "HEAD")
        with _open_private_index(submodule_git) as submodule_index:
            excluded = _exclude_credential_files(submodule_git, submodule_index, head, secrets)
            submodule_git.run_command("add", "--update", env=submodule_index)
            _, nested_excluded = _stage_submodule_changes(submodule_git, submodule_index, secrets)
            commit = _commit_index(submodule_git, submodule_index, head)
        git.run_command("update-index", "--cacheinfo", "160000", commit, path, env=index)
        excluded_paths += [f"{path}/{name}" for name in (*excluded, *nested_excluded)]
        if commit != head:
            modified_paths.append(path)
    return modified_paths, excluded_paths


@contextmanager
def _open_private_index(git: GitRunner) -> Iterator[dict[str, str]]:
    """Yield the environment that selects a temporary copy of the user's index."""
    user_index = git.cwd / git.read_output("rev-parse", "--git-path", "index")
    with tempfile.TemporaryDirectory() as directory:
        if user_index.exists():
            shutil.copy2(user_index, f"{directory}/index")
        yield {"GIT_INDEX_FILE": f"{directory}/index"}


def _commit_index(git: GitRunner, index: Mapping[str, str], head: str) -> str:
    tree = git.read_output("write-tree", env=index)
    if tree == git.read_output("rev-parse", f"{head}^{{tree}}"):
        return head
    message = ("--no-gpg-sign", "-m", "Uncommitted changes")
    return git.read_output("commit-tree", tree, "-p", head, *message, env=IDENTITY_ENV)


def _list_paths(git: GitRunner, command: str, *arguments: str) -> list[str]:
    return os.fsdecode(git.run_command(command, "-z", *arguments).stdout).split("\0")[:-1]
