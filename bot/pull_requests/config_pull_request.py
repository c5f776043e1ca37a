"""Opens a pull request with the config that a `/proofbot setup` run proposes."""

from bot.config.load import CONFIG_PATH, find_config_path
from bot.digests import compute_short_digest
from bot.engine.configuration.node import ConfigProposed, find_proposed_config
from bot.engine.events import NoteAdded
from bot.engine.node_context import NodeContext, NodeFailed, NoPullRequest
from bot.github.errors import GitHubError
from bot.github.markdown import escape_markdown, join_paragraphs, truncate_end
from bot.github.remote import PushRejected
from bot.pull_requests.integration import suspend_on_outage
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.push.commits import push_commit
from bot.pull_requests.tools.write import MAX_BODY_CHARS

TITLE = "Configure Proofbot"
INTRODUCTION = (
    "Proofbot ran this config on {commit} of the default branch. Once it is merged, its checks "
    "decide which changes are approved, so read it first."
)


class ConfigPullRequestIntegration(NoPullRequest):
    """The pull request is a topic of its own, so its branch is not named after the run."""

    def __init__(self, issue_context: IssueContext) -> None:
        self._issue_context = issue_context

    def push_changes(self, node_context: NodeContext) -> None:
        proposal = find_proposed_config(node_context.run)
        if proposal is None or not proposal.has_checks:
            note = "No pull request was opened, because no check was proved."
        else:
            try:
                with suspend_on_outage():
                    note = self._open_pull_request(node_context, proposal)
            except GitHubError as error:
                raise NodeFailed(f"The pull request could not be opened. {error}") from error
        node_context.run.log.append_events(NoteAdded(note))

    def _open_pull_request(self, node_context: NodeContext, proposal: ConfigProposed) -> str:
        """Push the config, open its pull request, and return a note for the report."""
        run, mirror = node_context.run, node_context.mirror
        snapshot = run.start_event.snapshot
        path = find_config_path(mirror.get_files(snapshot.tree)) or CONFIG_PATH
        entry = f"100644 {mirror.write_blob(proposal.text.encode())}"
        tree = mirror.edit_tree(snapshot.tree, {path.encode(): entry})
        if tree == snapshot.tree:
            return f"No pull request was opened, because {path} already has this content."
        # A repeated command reuses the branch and the pull request of an identical proposal.
        branch = f"proofbot-setup-{compute_short_digest(snapshot.commit + tree, 8)}"
        run.journal.store.flush_writes()
        try:
            push_commit(
                self._issue_context.repository_context,
                node_context.commit_builder,
                branch,
                node_context.commit_builder.create_commit(tree, [snapshot.commit], TITLE),
                snapshot.commit,
                expected_head="",
            )
        except PushRejected as error:
            if not error.is_stale:
                raise
        body = join_paragraphs(
            INTRODUCTION.format(commit=snapshot.commit),
            escape_markdown(truncate_end(proposal.report, MAX_BODY_CHARS)),
        )
        pull = self._issue_context.repository.create_pull_request(
            branch, run.start_event.origin.base_branch, TITLE, body, "setup", draft=False
        )
        return f"The config is in {pull.url}. It applies once that is merged."
