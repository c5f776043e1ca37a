"""Executes an agent's `compare` call in two clean checkouts, and records the result."""

import re
from concurrent.futures import wait
from functools import partial
from pathlib import Path

from bot.agents.tools.base import ToolError
from bot.agents.tools.compare import CompareArguments, ComparisonOutput
from bot.cancellation import spawn_thread
from bot.engine.node_context import NodeContext
from bot.errors import InputError
from bot.git.snapshot import Snapshot
from bot.masking import mask_secrets
from bot.recipe.agent import Agent
from bot.sandbox.command import CommandResult, SandboxCommand
from bot.verification.comparison import Comparison, SideResult
from bot.verification.events import ComparisonRecorded
from bot.verification.output_diff import list_line_changes, sample_line_changes, shorten_line_change

# Without buffering, a command that times out has printed the cases before the one that hangs.
DETERMINISTIC_ENV = frozendict(
    PYTHONHASHSEED="0", PERL_HASH_SEED="0", TZ="UTC", PYTHONUNBUFFERED="1"
)
MAX_CAPTURED_BYTES = 4 * 2**20
MAX_SHOWN_CHANGES = 60
MAX_SHOWN_LINE_CHARS = 200
MAX_RECORDED_CHANGES = 5
MAX_RECORDED_LINE_CHARS = 100
MAX_TITLE_CHARS = 100
# The address in an object's default representation, in Python and in Ruby.
ADDRESS_PATTERN = re.compile(r"( at |\w:)0x[0-9a-f]{8,16}\b")


def compare_with_base(
    node_context: NodeContext, agent: Agent, arguments: CompareArguments
) -> ComparisonOutput:
    base, head = _select_snapshots(node_context, agent)
    command = SandboxCommand(
        arguments.command,
        env={
            name: value
            for name, value in DETERMINISTIC_ENV.items()
            if name not in node_context.run.plan.config.env
        },
        timeout_sec=arguments.timeout_sec,
        max_captured_bytes=MAX_CAPTURED_BYTES,
        split_stderr=True,
    )
    run_script = node_context.verifier.check_runner.run_script
    futures = [
        spawn_thread(partial(run_script, snapshot, command, node_context.cancel))
        for snapshot in (base, head)
    ]
    wait(futures)
    base_result, head_result = (future.result() for future in futures)
    scratch_directory = node_context.run_context.services.scratch_directory
    base_lines, head_lines = (
        _normalize_output(result, scratch_directory) if result else []
        for result in (base_result, head_result)
    )
    changes = []
    if base_result and head_result:
        changes = list_line_changes(node_context.mirror.git, base_lines, head_lines)
    shown_changes = sample_line_changes(changes, MAX_SHOWN_CHANGES)
    comparison = Comparison(
        title=" ".join((arguments.title or arguments.command).split())[:MAX_TITLE_CHARS],
        command=arguments.command,
        tree=head.tree,
        base=_summarize_result(base_result, len(base_lines)),
        head=_summarize_result(head_result, len(head_lines)),
        change_count=len(changes),
        changes=tuple(
            shorten_line_change(change, MAX_RECORDED_LINE_CHARS)
            for change in sample_line_changes(shown_changes, MAX_RECORDED_CHANGES)
        ),
    )
    node_context.log.append_events(ComparisonRecorded(comparison))
    return ComparisonOutput(
        comparison,
        [shorten_line_change(change, MAX_SHOWN_LINE_CHARS) for change in shown_changes],
        "\n".join(base_lines),
        "\n".join(head_lines),
    )


def _select_snapshots(node_context: NodeContext, agent: Agent) -> tuple[Snapshot, Snapshot]:
    """Return the merge base and the change. A reviewer's edits are not part of the change."""
    head = node_context.workspace.snapshot if agent.is_reviewer else node_context.preview_commit()
    try:
        base = node_context.verifier.build_merge_base_snapshot(head)
    except InputError as error:
        raise ToolError(str(error)) from error
    if base.tree == head.tree:
        raise ToolError("No file differs from the merge base, so there is nothing to compare.")
    return base, head


def _normalize_output(result: CommandResult, scratch_directory: Path) -> list[str]:
    """Return the lines of stdout and then stderr, without what differs between any two runs."""
    # Without a mount namespace, each checkout and each script has its own directory.
    directory_pattern = rf"{re.escape(str(scratch_directory.resolve()))}/\w+|/tmp/proofbot-\w+"
    streams = (text.removesuffix("\n") for text in (result.output, result.stderr) if text)
    text = re.sub(directory_pattern, "", mask_secrets("\n".join(streams)))
    return ADDRESS_PATTERN.sub(r"\g<1>0x…", text).split("\n") if text else []


def _summarize_result(result: CommandResult | None, line_count: int) -> SideResult | None:
    if result is None:
        return None
    stream_bytes = max(len(text.encode()) for text in (result.output, result.stderr))
    return SideResult(
        result.exit_code, line_count, result.timed_out, stream_bytes > MAX_CAPTURED_BYTES
    )
