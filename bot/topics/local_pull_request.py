"""Connects runs that start on a user's machine to GitHub, with the user's token."""

import copy
import re
import sys

from bot.engine.events import RunOrigin
from bot.engine.run import generate_run_id
from bot.errors import InputError
from bot.github.auth import StaticTokenProvider
from bot.github.client import GitHubClient
from bot.github.errors import GitHubError
from bot.github.markdown import sanitize_text
from bot.github.repository import GitHubRepository
from bot.github.site import GitHubEndpoints
from bot.journal.journal import Journal
from bot.pull_requests.channel import ReportChannel
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.publishing.desired_state import DesiredState
from bot.pull_requests.rendering.summary import render_summary_comment
from bot.pull_requests.repository_context import RepositoryContext
from bot.pull_requests.run_request import StartRequest, prepare_run, resolve_start_commits
from bot.recipe.load import load_plan
from bot.runtime.resources import HostResources
from bot.runtime.run_start import LocalRunRequest, record_run_start
from bot.runtime.topic_database import TopicDatabase
from bot.storage.run_index import RunRecord


def start_run_on_pull_request(
    topic_database: TopicDatabase, local_request: LocalRunRequest, url: str
) -> RunRecord:
    resources = topic_database.resources
    run_id = generate_run_id()
    server_url = GitHubEndpoints.from_environment(resources.environ).server_url
    pattern = rf"{re.escape(server_url)}/([\w.-]+/[\w.-]+)/pull/([0-9]{{1,10}})(?:[/?#].*)?"
    match = re.fullmatch(pattern, url.strip(), re.IGNORECASE)
    if match is None:
        raise InputError(
            f"{url!r} does not match {server_url}/OWNER/NAME/pull/NUMBER. "
            "For another server, set GITHUB_SERVER_URL."
        )
    repository_context = _create_repository_context(resources, match[1])
    try:
        pull_request = repository_context.repository.get_pull_request(int(match[2]))
    except GitHubError as error:
        raise InputError(str(error)) if error.status in (401, 403, 404) else error from error
    issue_context = IssueContext(repository_context, "local", pull_request.number, pull_request)
    journal = Journal(topic_database.database.open_store(run_id))
    plan = load_plan(local_request.recipe, issue_context.get_trusted_files(journal), from_disk=True)
    request = StartRequest(run_id, local_request.recipe, inputs=local_request.inputs)
    run_starter = prepare_run(issue_context, journal, plan, request, run_id)
    run_starter = copy.replace(
        local_request.create_run_starter(run_starter.plan, run_starter.origin, run_starter.pr_url),
        run_id=run_id,
    )
    return record_run_start(
        topic_database,
        run_id,
        run_starter.build_start_event(
            resources, *resolve_start_commits(issue_context, journal, request)
        ),
    )


def create_report_channel(resources: HostResources, origin: RunOrigin) -> ReportChannel:
    issue_context = IssueContext(
        _create_repository_context(resources, origin.github_repository, origin.checkout_path),
        "local",
        origin.issue_number,
    )
    return (
        _DryRunReportChannel(issue_context)
        if origin.dry_run
        else _LocalReportChannel(issue_context)
    )


def _create_repository_context(
    resources: HostResources, repository: str, checkout_path: str = ""
) -> RepositoryContext:
    if not resources.github_token:
        raise InputError("Set GITHUB_TOKEN to reach GitHub. `gh auth token` prints yours.")
    client = GitHubClient(
        GitHubEndpoints.from_environment(resources.environ),
        StaticTokenProvider(resources.github_token),
    )
    return RepositoryContext(resources, GitHubRepository(client, repository), checkout_path)


class _LocalReportChannel(ReportChannel):
    """Publishes nothing until the run has a pull request."""

    def needs_publishing(self, journal: Journal) -> bool:
        return bool(self.issue_context.list_issue_numbers(journal)) and super().needs_publishing(
            journal
        )

    def publish_state(self, journal: Journal) -> None:
        if self.issue_context.list_issue_numbers(journal):
            super().publish_state(journal)


class _DryRunReportChannel(ReportChannel):
    """Prints what would be posted, instead of posting it."""

    def needs_publishing(self, journal: Journal) -> bool:
        return False

    def sync_state(self, journal: Journal) -> None:
        """Do nothing, because a dry run prints only its final state."""

    def publish_state(self, journal: Journal) -> None:
        pull_request = self.issue_context.find_pull_request(journal)
        if pull_request is None:
            return
        desired_state = DesiredState(journal, self.issue_context.repository.url)
        parts = [f"Dry run. This would be posted on {pull_request.url}:"]
        parts.append(
            render_summary_comment(desired_state.build_summary_view(pull_request.head_sha))
        )
        for check in desired_state.iter_check_runs():
            outcome = check.outcome
            state = outcome.conclusion or "in progress"
            parts.append(
                f"Check run {outcome.name} on {check.commit[:7]}: {state}. {outcome.title}"
            )
        print(sanitize_text("\n\n".join(parts)), end="\n\n", file=sys.stderr)
