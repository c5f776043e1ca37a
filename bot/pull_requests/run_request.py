"""Builds the start event of a run on a topic's issue, pull request or branch."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, field

from bot.agents.untrusted_text import wrap_untrusted_text
from bot.config.load import find_config_path
from bot.config.settings import CiCheck
from bot.digests import compute_short_digest
from bot.engine.configuration.plan import SETUP_RECIPE, build_setup_plan
from bot.engine.events import RunOrigin, RunStarted
from bot.errors import InputError
from bot.github.models import Issue, PullRequest
from bot.journal.journal import Journal
from bot.pull_requests.issue_context import IssueContext
from bot.recipe.catalog import list_recipe_names
from bot.recipe.load import load_plan
from bot.recipe.plan import Plan
from bot.runtime.run_start import RunStarter, get_prompt_input_name, remove_ci_checks

DEFAULT_CI_CHECK = CiCheck("ci", "*")


@dataclass(frozen=True)
class StartRequest:
    # Identifies the triggering event, so that one event never starts two runs.
    deduplication_key: str
    recipe: str
    author: str = ""
    inputs: Mapping[str, str] = field(default_factory=dict)
    text: str = ""
    # The creation time of the comment that contains the command.
    requested_at: float | None = None
    # The branch to start from if there is no issue or pull request.
    branch: str = ""
    # The head commit that the user saw, if the webhook includes it.
    expected_head: str = ""
    merge_group_commit: str = ""


def compute_run_id(issue_context: IssueContext, deduplication_key: str) -> str:
    """Return a deterministic run id. Its prefix, the topic key, maps a branch to its topic."""
    topic_key = issue_context.topic_key
    repository_key = issue_context.repository_context.repository_key
    digest_input = f"{repository_key}/{topic_key}/{deduplication_key}"
    return f"{topic_key}-{compute_short_digest(digest_input, 8)}"


def get_review_target(start_event: RunStarted) -> tuple[str, str]:
    """Return the commit and the base branch that the run reviews."""
    return start_event.snapshot.commit, start_event.origin.base_branch


def build_start_event(
    issue_context: IssueContext, journal: Journal, request: StartRequest
) -> RunStarted:
    """Return the event that starts a run for `request`. Raise InputError if it cannot start."""
    if (
        request.recipe == "review"
        and issue_context.issue_number
        and not issue_context.find_active_pull_request(journal)
    ):
        raise InputError("`review` needs a pull request, and this is an issue. Try `ask`.")
    if request.merge_group_commit:
        return _build_merge_group_start_event(issue_context, journal, request)
    files = issue_context.get_trusted_files(journal)
    if request.recipe == SETUP_RECIPE and SETUP_RECIPE not in list_recipe_names(files):
        return _build_setup_start_event(issue_context, journal, request)
    plan = load_plan(request.recipe, files)
    run_id = compute_run_id(issue_context, request.deduplication_key)
    starter = prepare_run(issue_context, journal, plan, request, run_id)
    head, base = resolve_start_commits(issue_context, journal, request)
    return starter.build_start_event(issue_context.repository_context.resources, head, base)


def prepare_run(
    issue_context: IssueContext, journal: Journal, plan: Plan, request: StartRequest, run_id: str
) -> RunStarter:
    """Return a starter with the origin, inputs and operator-limited config for `request`."""
    pull = issue_context.find_active_pull_request(journal)
    issue_number = issue_context.issue_number
    issue = pull or (issue_context.get_issue(issue_number) if issue_number else None)
    config = issue_context.repository_context.options.restrict_config(plan.config)
    if issue and not config.checks and not config.ci_checks:
        config = replace(config, ci_checks=(DEFAULT_CI_CHECK,))
    origin = RunOrigin(
        kind="pull-request" if pull else "issue" if issue else "dispatch",
        base_branch=pull.base_ref if pull else issue_context.repository.default_branch,
        github_repository=issue_context.repository.full_name,
        issue_number=issue.number if issue else None,
        author=request.author,
        request=request.text,
        title=issue.title if issue else "",
        description=issue.body if issue else "",
        is_external_contributor=pull is not None
        and is_external_contribution(issue_context, pull, config.trusted_bots),
        is_fork=pull is not None and pull.is_from_fork,
    )
    inputs = _build_inputs(plan, request, None if pull else issue)
    pull_url = pull.url if pull else ""
    return RunStarter(run_id, replace(plan, config=config), inputs, origin, pull_url)


def resolve_start_commits(
    issue_context: IssueContext, journal: Journal, request: StartRequest
) -> tuple[str, str]:
    """Fetch and return the head and base commits that `request` starts from."""
    repository_context = issue_context.repository_context
    commits = issue_context.resolve_commits(journal)
    pull = issue_context.find_active_pull_request(journal)
    if pull is None and request.branch:
        [head] = repository_context.fetch_refs(f"refs/heads/{request.branch}")
        repository_context.fetch_merge_base(head, commits.base)
        return head, commits.base
    if pull is None or not pull.is_from_fork:
        return commits.head, commits.base
    require_unchanged_head(pull, request)
    repository_context.fetch_missing_commits(pull.head_sha)
    return pull.head_sha, commits.base


def require_unchanged_head(pull: PullRequest, request: StartRequest) -> None:
    """Raise InputError if the head of `pull` may have changed since `request` was made.

    A comment identifies no commit unless its text contains one. GitHub reports only the time of
    the last push to the head repository, and no time at all for a deleted fork.
    """
    if request.expected_head:
        is_unchanged = request.expected_head == pull.head_sha
    elif request.requested_at is None or pull.head_sha in request.text.lower():
        is_unchanged = True
    else:
        is_unchanged = 0 < pull.pushed_at <= request.requested_at
    if not is_unchanged:
        raise InputError(
            "The head may have moved since this request. Inspect it, and repeat the command with "
            f"its SHA at the end: {pull.head_sha}"
        )


def is_external_contribution(
    issue_context: IssueContext, pull: PullRequest, trusted_bots: tuple[str, ...]
) -> bool:
    """Return whether `pull` comes from neither a collaborator, `trusted_bots` nor Proofbot."""
    repository = issue_context.repository
    if repository.has_write_access(pull.author, trusted_bots):
        return False
    return pull.is_from_fork or pull.author.lower() != repository.client.login.lower()


def _build_merge_group_start_event(
    issue_context: IssueContext, journal: Journal, request: StartRequest
) -> RunStarted:
    """Return the start of a run that only executes the checks.

    The commit is its own base, because each change in it has already been reviewed.
    """
    repository_context, commit = issue_context.repository_context, request.merge_group_commit
    plan = load_plan(request.recipe, issue_context.get_trusted_files(journal))
    run_id = compute_run_id(issue_context, request.deduplication_key)
    starter = remove_ci_checks(prepare_run(issue_context, journal, plan, request, run_id))
    starter = replace(starter, origin=replace(starter.origin, is_merge_group=True), notes=())
    repository_context.fetch_missing_commits(commit)
    return starter.build_start_event(repository_context.resources, commit, commit)


def _build_setup_start_event(
    issue_context: IssueContext, journal: Journal, request: StartRequest
) -> RunStarted:
    """Return the start of a run on the default branch, whichever thread `request` comes from."""
    if request.inputs not in ({}, {"force": "true"}):
        raise InputError("The only input of `setup` is `force=true`.")
    files, overwrite = issue_context.get_trusted_files(journal), bool(request.inputs)
    if not overwrite and (path := find_config_path(files)):
        raise InputError(
            f"{path} already exists. "
            "To get a pull request that replaces it, use `/proofbot setup force=true`."
        )
    resources, repository = issue_context.repository_context.resources, issue_context.repository
    plan = build_setup_plan(files, overwrite=overwrite, has_model=resources.has_model)
    origin = RunOrigin(
        kind="issue" if issue_context.issue_number else "dispatch",
        base_branch=repository.default_branch,
        github_repository=repository.full_name,
        issue_number=issue_context.issue_number,
        author=request.author,
    )
    starter = RunStarter(compute_run_id(issue_context, request.deduplication_key), plan, {}, origin)
    commit = issue_context.resolve_commits(journal).default
    return starter.build_start_event(resources, commit, commit)


def _build_inputs(plan: Plan, request: StartRequest, issue: Issue | None) -> dict[str, str]:
    """Return `request.inputs`, with the request text and `issue` added to the prompt input."""
    input_name = get_prompt_input_name(plan)
    if not input_name:
        return dict(request.inputs)
    paragraphs = [request.inputs.get(input_name, ""), request.text]
    if issue:
        issue_text = f"{issue.title}\n\n{issue.body}"
        paragraphs.append(wrap_untrusted_text(f"issue #{issue.number}", issue_text))
    prompt = "\n\n".join(filter(None, paragraphs))
    return {**request.inputs, input_name: prompt} if prompt else dict(request.inputs)
