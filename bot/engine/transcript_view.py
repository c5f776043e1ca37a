"""Formats a run's conversations and commands as a readable transcript."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from bot.agents.transcript import (
    CONVERSATION_EVENT_TYPES,
    ConversationStarted,
    ConversationSummarized,
    MessageAdded,
    ModelReplied,
    ToolCompleted,
    format_tool_call,
    get_reply_text,
    list_tool_calls,
)
from bot.engine.events import NodeEnded
from bot.engine.run import Run
from bot.journal.journal import Event, JournalEntry
from bot.verification.events import CommandRecorded


class TranscriptLine(Struct, frozen=True):
    """One transcript entry. `path` identifies an execution of the node `node_id`."""

    sequence: int = msgspec.field(name="seq")
    timestamp: float = msgspec.field(name="at")
    path: str
    node_id: str = msgspec.field(name="node")
    speaker: str
    text: str


def list_transcript_lines(run: Run, after_sequence: int = 0) -> Iterator[TranscriptLine]:
    entries: list[JournalEntry[Event]]
    entries = run.journal.list_entries(
        *CONVERSATION_EVENT_TYPES,
        NodeEnded,
        CommandRecorded,
        run_id=run.id,
        after_sequence=after_sequence,
    )
    for entry in entries:
        path = entry.path.removeprefix("#")
        node_id = path.partition("#")[0].partition("@")[0]
        for speaker, text in _format_event(entry.event):
            if text:
                yield TranscriptLine(entry.sequence, entry.timestamp, path, node_id, speaker, text)


def _format_event(event: Event) -> Iterator[tuple[str, str]]:
    """Yield the speaker and the text of each line for `event`."""
    match event:
        case ConversationStarted():
            yield f"prompt for {event.model}", "\n\n".join(filter(None, event.initial_messages))
        case ConversationSummarized():
            yield "summary", event.summary
        case ModelReplied(reply=reply):
            yield "agent", get_reply_text(reply)
            yield from (("call", format_tool_call(call)) for call in list_tool_calls(reply))
        case ToolCompleted():
            yield "error" if event.is_error else "result", event.text
        case MessageAdded():
            yield "told", event.text
        case NodeEnded(outcome=outcome):
            yield outcome.status, outcome.output
        case CommandRecorded(record=record):
            details = f"on tree {record.tree[:7]}, exit code {record.exit_code}"
            yield f"{record.kind} {record.name} {details}", f"$ {record.command}\n{record.output}"
