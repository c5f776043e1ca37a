"""Executes a `watch` node. Between polls it uses no thread and calls no model."""

import json
import math
import time
from typing import Any

import msgspec

from bot.engine.events import NodeOutcome, NodeStarted, WorkspaceUpdated
from bot.engine.node_context import NodeContext, NodeFailed, PollResult, WatchResult
from bot.engine.run import Run
from bot.errors import WaitSuspension
from bot.git.snapshot import Snapshot
from bot.journal.journal import Event
from bot.masking import mask_secrets
from bot.recipe.nodes import WatchNode
from bot.sandbox.command import SandboxCommand

COMMAND_TIMEOUT_SEC = 60
MAX_OUTPUT_BYTES = 2**20
MAX_ERROR_CHARS = 2000
FATAL_EXIT_CODES = (2, 126, 127)
RESERVED_CONFIG_KEYS = ("command", "pollIntervalSec", "commandTimeoutSec")


class WatchPolled(Event, frozen=True):
    """The result of a poll. Its cursor and payload share one event, to be stored atomically."""

    stored_name = "Polled"

    node_id: str = msgspec.field(name="node")
    result: PollResult = msgspec.field(name="poll")
    snapshot: Snapshot


def run_watch(node_context: NodeContext, node: WatchNode) -> NodeOutcome:
    node_context.prepare_workspace()
    checkpoints: list[WatchPolled | WorkspaceUpdated]
    checkpoints = node_context.log.list_events(WatchPolled, WorkspaceUpdated)
    if checkpoints:
        node_context.workspace.reset_to_snapshot(checkpoints[-1].snapshot)
    last_poll = node_context.log.find_last_event(WatchPolled)
    if last_poll and last_poll.result.outcome != "idle":
        poll = last_poll.result
    else:
        poll = _poll_watch(node_context, node)
    if poll.outcome == "idle":
        return NodeOutcome(is_terminal=True)
    return NodeOutcome(
        output=_format_payload(poll.payload), is_terminal=poll.outcome == "terminal-state"
    )


def _poll_watch(node_context: NodeContext, node: WatchNode) -> PollResult:
    """Poll `node` once. Raise WaitSuspension if it is idle and its idle timeout has not expired."""
    log, workspace = node_context.log, node_context.workspace
    scheduled_polls = node_context.run_context.scheduled_polls
    suspension = scheduled_polls.get(log.path)
    if suspension and suspension.resume_at > time.time():
        raise WaitSuspension(str(suspension), suspension.resume_at)
    node_context.integration.push_changes(node_context)
    cursor = _find_last_cursor(node_context.run, node.id)
    config = node.config | {
        key: node_context.render_text(template) for key, template in node.templates.items()
    }
    initial_snapshot = workspace.snapshot
    if node.watches_pull_request:
        result = node_context.integration.poll_pull_request(node_context, config, cursor)
    else:
        result = WatchResult(_poll_command(node_context, config, cursor))
    poll = result.poll
    if poll.outcome != "idle" or poll.cursor != cursor or workspace.snapshot != initial_snapshot:
        log.append_events(WatchPolled(node.id, poll, workspace.snapshot))

    start_entry = log.journal.list_entries(NodeStarted, run_id=log.run_id, path=log.path)[-1]
    deadline = start_entry.timestamp + (node.idle_timeout_sec or math.inf)
    if poll.outcome != "idle" or time.time() >= deadline:
        return poll
    interval_sec = max(node.poll_interval_sec, result.min_interval_sec)
    reason = result.waiting_reason or f"Activity for the watch `{node.id}`."
    suspension = WaitSuspension(reason, min(time.time() + interval_sec, deadline))
    scheduled_polls[log.path] = suspension
    raise suspension


def _find_last_cursor(run: Run, node_id: str) -> Any:
    """Return the cursor of the latest poll of `node_id` in any round, or None."""
    for entry in reversed(run.journal.list_entries(WatchPolled, run_id=run.id)):
        if entry.event.node_id == node_id:
            return entry.event.result.cursor
    return None


def _poll_command(node_context: NodeContext, config: dict[str, Any], cursor: Any) -> PollResult:
    workspace = node_context.workspace
    request = {
        "cursor": cursor,
        "config": {key: value for key, value in config.items() if key not in RESERVED_CONFIG_KEYS},
        "workspacePath": workspace.workdir,
        "additionalDirectories": [],
    }
    command = SandboxCommand(
        config["command"],
        stdin=json.dumps(request).encode(),
        timeout_sec=config.get("commandTimeoutSec", COMMAND_TIMEOUT_SEC),
        max_captured_bytes=MAX_OUTPUT_BYTES,
        split_stderr=True,
    )
    result = workspace.run_command(command, node_context.cancel)
    workspace.capture_snapshot(node_context.cancel)
    workspace.revert_code_changes()
    if result.exit_code in FATAL_EXIT_CODES and not result.timed_out:
        stderr = mask_secrets(result.stderr)[-MAX_ERROR_CHARS:].strip()
        raise NodeFailed(f"The watch command exited with {result.exit_code}. {stderr}")
    if result.exit_code:
        return PollResult("idle", cursor)
    try:
        return msgspec.json.decode(mask_secrets(result.output), type=PollResult)
    except msgspec.DecodeError as error:
        raise NodeFailed(
            f"The watch command must print one JSON object with `outcome` and `cursor`: {error}"
        ) from error


def _format_payload(payload: Any) -> str:
    return payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)
