"""Conversation events, and the API messages that are rebuilt from them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from bot.git.snapshot import Snapshot
from bot.journal.journal import Event
from bot.model.protocol import Json, ModelReply


class ConversationStarted(Event, frozen=True):
    """The initial request, stored because the API binds thinking blocks to all preceding input."""

    stored_name = "Opened"

    model: str
    system: str
    tools: list[Json]
    initial_messages: list[str] = msgspec.field(name="opening")
    effort: str | None = None


class ModelReplied(Event, frozen=True):
    stored_name = "Replied"

    reply: ModelReply


class ToolCompleted(Event, frozen=True):
    """A tool call's result. `snapshot` is the workspace after the call, if it changed."""

    stored_name = "Returned"

    call_id: str
    tool_name: str = msgspec.field(name="tool")
    text: str
    is_error: bool = False
    ends_turn: bool = msgspec.field(default=False, name="ends")
    data: Any = None
    snapshot: Snapshot | None = None


class MessageAdded(Event, frozen=True):
    """A message from the runtime or a user. `cause` lets the runtime count its reminders."""

    stored_name = "Told"

    text: str
    cause: str

    @property
    def is_from_user(self) -> bool:
        return self.cause.partition("/")[0] in ("steering", "answer")


class ConversationSummarized(ModelReplied, frozen=True):
    """Replaces the history with the initial messages, `summary` and the user messages."""

    stored_name = "Summarised"

    summary: str = ""


CONVERSATION_EVENT_TYPES = (
    ConversationStarted,
    ModelReplied,
    ToolCompleted,
    MessageAdded,
    ConversationSummarized,
)


@dataclass
class Transcript:
    """The state of a conversation, built by applying its events in order.

    `last_reply` is the model's latest reply, or None once a message follows it. `tool_results` are
    the results of that reply's tool calls.
    """

    start_event: ConversationStarted
    messages: list[Json] = field(default_factory=list)
    last_reply: ModelReply | None = None
    tool_results: list[ToolCompleted] = field(default_factory=list)
    prompt_tokens: int = 0
    last_text: str = ""
    user_messages: list[str] = field(default_factory=list)

    @classmethod
    def from_events(cls, events: Iterable[Event]) -> Transcript:
        start_event, *later_events = events
        assert isinstance(start_event, ConversationStarted)
        transcript = cls(start_event)
        transcript._reset_messages()
        for event in later_events:
            transcript.apply_event(event)
        return transcript

    @property
    def pending_tool_calls(self) -> list[Json]:
        calls = list_tool_calls(self.last_reply) if self.last_reply else []
        return calls[len(self.tool_results) :]

    @property
    def has_replies(self) -> bool:
        return len(self.messages) > 1

    def apply_event(self, event: Event) -> None:
        match event:
            case ConversationSummarized():
                # Do not reword: a resumed conversation must resend its history unchanged.
                summary = f"Your work so far, summarised to make room:\n\n{event.summary}"
                self._reset_messages(summary, *self.user_messages)
            case ModelReplied(reply=reply):
                self._append_reply(reply)
            case ToolCompleted():
                self.tool_results.append(event)
                block = {"tool_use_id": event.call_id, "is_error": event.is_error}
                self._append_user_block(
                    {"type": "tool_result", "content": event.text or "(nothing)"} | block
                )
            case MessageAdded():
                self.last_reply, self.tool_results = None, []
                self._append_user_block({"type": "text", "text": event.text})
                if event.is_from_user:
                    self.user_messages.append(event.text)

    def format_text(self) -> str:
        blocks = (
            (message["role"], block) for message in self.messages for block in message["content"]
        )
        return "\n\n".join(
            f"[{role}] {text}" for role, block in blocks if (text := _format_block(block))
        )

    def _reset_messages(self, *additional_texts: str) -> None:
        self.messages, self.last_reply, self.tool_results, self.prompt_tokens = [], None, [], 0
        # The API rejects a text block that contains only whitespace.
        for text in filter(str.strip, (*self.start_event.initial_messages, *additional_texts)):
            self._append_user_block({"type": "text", "text": text})

    def _append_reply(self, reply: ModelReply) -> None:
        self.last_reply, self.tool_results = reply, []
        self.prompt_tokens = reply.usage.input_tokens + reply.usage.output_tokens
        if reply.content and reply.stop_reason != "schema_enforcement_failed":
            self.messages.append({"role": "assistant", "content": reply.content})
            self.last_text = get_reply_text(reply) or self.last_text

    def _append_user_block(self, block: Json) -> None:
        previous_blocks = []
        if self.messages and self.messages[-1]["role"] == "user":
            previous_blocks = self.messages.pop()["content"]
        self.messages.append({"role": "user", "content": [*previous_blocks, block]})


def get_reply_text(reply: ModelReply) -> str:
    return "\n".join(block["text"] for block in reply.content if block["type"] == "text").strip()


def list_tool_calls(reply: ModelReply) -> list[Json]:
    if reply.stop_reason == "schema_enforcement_failed":
        return []
    return [block for block in reply.content if block["type"] == "tool_use"]


def format_tool_call(call: Json) -> str:
    """Format `call` in full, for approval requests and logs."""
    arguments = call["input"]
    if call["name"] == "bash" and isinstance(arguments.get("command"), str):
        return f"bash: {arguments['command']}"
    return f"{call['name']}: {json.dumps(arguments, ensure_ascii=False)}"


def _format_block(block: Json) -> str:
    if block["type"] == "tool_use":
        return format_tool_call(block)
    return str(block.get("text") or block.get("content") or "")
