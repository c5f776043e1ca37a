"""A benchmark case: a commit range of a local repository and, for a regression, its fix."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import yaml

from bot.errors import InputError
from bot.git.command import GitError, GitRunner

CASE_FILENAME = "case.yml"
CONFIG_FILENAME = "proofbot.yml"


class CaseFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    base: str
    head: str
    fix: str | None = None


@dataclass(frozen=True)
class Case:
    """`base`, `head` and `fix` are full commit ids. A control has no `fix`."""

    name: str
    repository: Path
    config: str | None
    base: str
    head: str
    fix: str | None = None


def load_case(directory: Path) -> Case:
    """Return the case in `directory`. Raise InputError if it is invalid."""
    path, repository = directory / CASE_FILENAME, directory / "repository"
    try:
        # BaseLoader keeps an abbreviated commit id such as 1234e56 as text.
        case_file = msgspec.convert(yaml.load(path.read_text(), yaml.BaseLoader), CaseFile)
    except (OSError, yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(f"Cannot load {path}: {error}") from error
    git = GitRunner(directory, {"GIT_CEILING_DIRECTORIES": str(repository.resolve().parent)})

    def resolve_commit(revision: str) -> str:
        arguments = ("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        try:
            return git.read_output("-C", str(repository), *arguments)
        except GitError as error:
            raise InputError(f"{repository} has no commit {revision!r}: {error}") from error

    def is_ancestor(ancestor: str, descendant: str) -> bool:
        arguments = ("merge-base", "--is-ancestor", ancestor, descendant)
        return git.read_optional_output("-C", str(repository), *arguments) is not None

    base, head = resolve_commit(case_file.base), resolve_commit(case_file.head)
    fix = None if case_file.fix is None else resolve_commit(case_file.fix)
    if base == head or not is_ancestor(base, head):
        raise InputError(f"{path}: `base` must be a proper ancestor of `head`.")
    if fix and is_ancestor(fix, head):
        raise InputError(f"{path}: `fix` must not be in the history of `head`.")
    config_path = directory / CONFIG_FILENAME
    config = config_path.read_text() if config_path.exists() else None
    return Case(directory.name, repository, config, base, head, fix)
