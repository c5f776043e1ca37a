"""Decides whether a merge group's checks must run, from the results of its pull requests."""

from collections.abc import Sequence

from bot.config.load import load_config
from bot.errors import InputError
from bot.github.check_runs import CheckRunOutcome, publish_check_run
from bot.github.markers import CHECK_NAME
from bot.github.models import PullRequest
from bot.pull_requests.rendering.check_run import build_merge_queue_outcome
from bot.pull_requests.repository_context import RepositoryContext
from bot.pull_requests.state import PullRequestState
from bot.verification.change_scope import PLACEHOLDER_COMMAND


def try_carry_over_results(
    repository_context: RepositoryContext,
    commit: str,
    pulls: Sequence[tuple[PullRequest, PullRequestState]],
) -> bool:
    """Publish the results of `pulls` on the group's `commit`, unless its own checks must decide.

    Return whether they were published.
    """
    outcome = build_merge_queue_outcome(
        {pull.number: _find_check_run_outcome(state, pull.head_sha) for pull, state in pulls}
    )
    has_override = any(state.find_override(pull.head_sha) for pull, state in pulls)
    if outcome.conclusion == "success" and not has_override and _has_checks(repository_context):
        return False
    publish_check_run(repository_context.repository, commit, outcome, "queue", may_exist=True)
    return True


def _has_checks(repository_context: RepositoryContext) -> bool:
    default_ref = f"refs/heads/{repository_context.repository.default_branch}"
    [commit] = repository_context.fetch_refs(default_ref)
    try:
        config = load_config(repository_context.mirror.get_files(commit))
    except InputError:
        return True  # The group's topic reports the invalid config.
    return any(check.run != PLACEHOLDER_COMMAND for check in config.checks)


def _find_check_run_outcome(state: PullRequestState, commit: str) -> CheckRunOutcome | None:
    if check_run := state.find_active_check_run(commit):
        return CheckRunOutcome(CHECK_NAME, check_run.conclusion, check_run.title, "")
    return None
