"""Executes a `command` node, which runs a fixed command line without a model."""

from copy import replace

from bot.engine.events import NodeEnded, NodeOutcome
from bot.engine.node_context import NodeContext, NodeFailed
from bot.engine.nodes.secret_gate import authorize_secrets
from bot.engine.user_input import request_input
from bot.journal.journal import Event, ScopedLog
from bot.masking import mask_secrets
from bot.recipe.nodes import CommandNode
from bot.sandbox.command import SandboxCommand

MAX_OUTPUT_BYTES = 200_000
MAX_ERROR_CHARS = 4000
# Linux rejects a longer environment variable.
MAX_VARIABLE_BYTES = 128_000


class SecretCommandStarted(Event, frozen=True):
    """A command with secrets may have had effects outside its workspace from this point on."""

    stored_name = "SecretCommandStarted"


def run_command(node_context: NodeContext, node: CommandNode) -> NodeOutcome:
    """Run the command of `node` in the workspace. Commit its changes unless it has secrets."""
    if _should_skip_repetition(node_context.log, node):
        return NodeOutcome("skipped", "A user chose not to repeat the command.")
    env = _render_environment(node_context, node)
    secrets = _resolve_secrets(node_context, node)
    workspace = node_context.workspace
    recipe_nodes = node_context.nodes_by_id.values()
    if any(isinstance(other, CommandNode) and other.secrets for other in recipe_nodes):
        # Unreviewed files from an agent must not run with a secret, or build code that will.
        snapshot = node_context.commit_builder.remove_reviewer_files(workspace.snapshot)
        workspace.discard_agent_files(snapshot)
    node_context.prepare_workspace()
    command = SandboxCommand(
        f"set -eo pipefail; {node.run}",
        env=env | secrets,
        timeout_sec=node.timeout_sec,
        max_captured_bytes=MAX_OUTPUT_BYTES,
        split_stderr=True,
    )
    initial_snapshot = workspace.snapshot
    if secrets:
        # An interruption during setup needs no user's decision, so setup precedes the record.
        workspace.prepare_checkout(node_context.cancel)
        _record_command_start(node_context)
        workspace.mark_secret_exposed()
    result = workspace.run_command(command, node_context.cancel)
    if node.secrets:
        workspace.reset_to_snapshot(initial_snapshot)  # A file that it wrote may contain a secret.
    else:
        workspace.capture_snapshot(node_context.cancel)
        node_context.commit_workspace(f"Run {node.id}")
    if result.exit_code:
        exit_status = "timed out" if result.timed_out else f"exited with {result.exit_code}"
        streams = map(mask_secrets, (result.output, result.stderr))
        output = "".join(text[-MAX_ERROR_CHARS:] for text in streams)
        return NodeOutcome("failed", f"The command {exit_status}.\n{output}".strip())
    return NodeOutcome(output=mask_secrets(result.output))


def _should_skip_repetition(log: ScopedLog, node: CommandNode) -> bool:
    """Raise PauseSuspension until a user decides, if `node` may already have taken effect."""
    start_count = len(log.list_entries(SecretCommandStarted))
    # A retry after a merge conflict repeats the branches that had completed.
    last_end = replace(log, after_sequence=0).find_last_event(NodeEnded)
    if start_count:
        cause = "It was interrupted, and may already have taken effect."
    elif node.secrets and last_end and last_end.outcome.status == "completed":
        cause = "It completed in an earlier attempt."
    else:
        return False
    hint = "`approve` repeats it. `deny` skips it, and the run continues."
    action = f"running `{node.run}` again. {cause} {hint}"
    return not request_input(log, f"repeat/{start_count}", "approval", action).granted


def _record_command_start(node_context: NodeContext) -> None:
    """Make the start durable. The Action otherwise pushes its journal only periodically."""
    node_context.cancel.raise_if_cancelled()
    node_context.log.append_events(SecretCommandStarted())
    node_context.log.journal.store.flush_writes()


def _render_environment(node_context: NodeContext, node: CommandNode) -> dict[str, str]:
    env = {name: node_context.render_text(template) for name, template in node.env.items()}
    for name, value in env.items():
        if "\0" in value or len(value.encode()) > MAX_VARIABLE_BYTES:
            raise NodeFailed(
                f"The environment variable {name} exceeds {MAX_VARIABLE_BYTES // 1000} kB "
                "or contains a NUL character."
            )
    return env


def _resolve_secrets(node_context: NodeContext, node: CommandNode) -> dict[str, str]:
    """Return the values of `node.secrets`, once `node` is authorized to receive them."""
    if not node.secrets:
        return {}
    available_secrets = node_context.secrets
    names = ", ".join(node.secrets)
    if node_context.run.start_event.origin.is_fork:
        raise NodeFailed(f"Secrets ({names}) are never provided to code from a fork.")
    if missing_names := [name for name in node.secrets if not available_secrets.get(name)]:
        raise NodeFailed(f"The secret {missing_names[0]} is not set in Proofbot's environment.")
    authorize_secrets(node_context, node)
    return {name: available_secrets[name] for name in node.secrets}
