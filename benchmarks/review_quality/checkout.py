"""Creates the temporary checkouts of a case, and writes their config."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from benchmarks.review_quality.case import Case
from benchmarks.trial import Trial
from bot.config.load import CONFIG_PATH, CONFIG_PATHS

BASE_BRANCH = "main"


@contextmanager
def open_checkout(case: Case, env: dict[str, str], log_path: Path) -> Iterator[Trial]:
    """Yield a checkout of the head, in a repository that has only the head's history.

    Its path is unique, so Proofbot shares no mirror, budget or review state with another one.
    """
    with tempfile.TemporaryDirectory(prefix="checkout-", dir=log_path.parent) as directory:
        trial = Trial(Path(directory), env, log_path)
        trial.run_git("init", "--quiet", "--initial-branch=change")
        # Build tools derive the version from tags.
        tags = trial.run_git(
            *("-C", str(case.repository), "for-each-ref", f"--merged={case.base}"),
            *("--format=%(refname):%(refname)", "refs/tags"),
        )
        fetch_commits(trial, case, case.head, *tags.split())
        trial.run_git("branch", BASE_BRANCH, case.base)
        trial.run_git("reset", "--quiet", "--hard", case.head)
        _link_submodules(trial, case)
        yield trial


def fetch_commits(trial: Trial, case: Case, *refspecs: str) -> None:
    # FETCH_HEAD would record the path of the repository that has the fix.
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--update-shallow")
    trial.run_git("fetch", *options, str(case.repository), *refspecs)


def write_config(trial: Trial, config: str) -> None:
    """Replace the checkout's config, and keep that out of the diff under review."""
    if tracked_paths := trial.run_git("ls-files", *CONFIG_PATHS).split():
        trial.run_git("update-index", "--skip-worktree", *tracked_paths)
    for path in CONFIG_PATHS:
        (trial.checkout / path).unlink(missing_ok=True)
    (trial.checkout / ".git/info/exclude").write_text(f"/{CONFIG_PATH}\n")
    (trial.checkout / CONFIG_PATH).parent.mkdir(exist_ok=True)
    (trial.checkout / CONFIG_PATH).write_text(config)


def override_config(config: str, **values: object) -> str:
    """Return `config` with the top-level keys in `values` replaced."""
    # Edit nodes, since loading and dumping would change the `env` value 1.10 to 1.1.
    root = yaml.compose(config) or yaml.compose("{}")
    entries = [(key, value) for key, value in root.value if key.value not in values]
    root.value = entries + yaml.compose(yaml.safe_dump(values)).value
    return yaml.serialize(root)


def _link_submodules(trial: Trial, case: Case) -> None:
    """Let Proofbot copy each submodule's commit from the case's repository, if it is there."""
    arguments = ("rev-parse", "--path-format=absolute", "--git-path", "modules")
    modules_directory = trial.run_git("-C", str(case.repository), *arguments).rstrip("\n")
    (trial.checkout / ".git/modules").symlink_to(modules_directory)
