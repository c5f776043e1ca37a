"""The agent loop: request a model reply, execute its tool calls and journal both."""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from copy import replace
from typing import Protocol

from bot.agents.prompts import render_prompt
from bot.agents.tools.base import Tool, ToolError
from bot.agents.transcript import (
    CONVERSATION_EVENT_TYPES,
    ConversationStarted,
    ConversationSummarized,
    MessageAdded,
    ModelReplied,
    ToolCompleted,
    Transcript,
    get_reply_text,
    list_tool_calls,
)
from bot.cancellation import spawn_thread
from bot.git.snapshot import Snapshot
from bot.journal.journal import Event, ScopedLog
from bot.masking import mask_json_secrets, mask_secrets
from bot.model.protocol import ContextWindowExceeded, Json, ModelError, ModelReply, ModelRequest

SUMMARY_THRESHOLD_TOKENS = 160_000
MAX_SUMMARY_SOURCE_CHARS = 400_000
MAX_RESULT_CHARS = 60_000
MAX_INCOMPLETE_REPLIES = 5
TRUNCATED_CALL_MESSAGE = (
    "This call was not executed because your reply was truncated. Resend it in smaller parts."
)
CONTINUATION_PROMPTS = frozendict(
    max_tokens="Your reply was truncated. Continue from where it ended, more briefly.",
    pause_turn="Continue.",
    schema_enforcement_failed="Your reply did not match a tool's schema and was discarded.",
)


class LoopHooks(Protocol):
    """The conversation's interface to its caller. Any method may raise to suspend or cancel it."""

    def request_reply(self, request: ModelRequest) -> ModelReply: ...

    def authorize_tool_call(self, tool: Tool, call: Json) -> None:
        """Raise `ToolError` if `call` must not be executed."""

    def capture_snapshot(self) -> Snapshot | None:
        """Return a snapshot of the workspace, or None if it is unchanged since the last one."""

    def list_pending_user_messages(self) -> Sequence[MessageAdded]:
        """Return the user messages that have not been added to this conversation yet."""


class Conversation:
    """An agent conversation, restored from `log` so that resuming repeats no recorded call."""

    def __init__(
        self,
        log: ScopedLog,
        hooks: LoopHooks,
        tools: Sequence[Tool],
        summary_threshold_tokens: int = SUMMARY_THRESHOLD_TOKENS,
    ) -> None:
        self.transcript = Transcript.from_events(log.list_events(*CONVERSATION_EVENT_TYPES))
        self._log = log
        self._hooks = hooks
        self._tools = {tool.name: tool for tool in tools}
        self._summary_threshold_tokens = summary_threshold_tokens
        self._pending_append: Future[int] | None = None
        self._incomplete_reply_count = 0

    @staticmethod
    def record_start(log: ScopedLog, start_event: ConversationStarted) -> None:
        log.append_events(
            replace(
                start_event,
                system=mask_secrets(start_event.system),
                initial_messages=[mask_secrets(text) for text in start_event.initial_messages],
            )
        )

    def add_message(self, message: MessageAdded) -> None:
        self._record_event(replace(message, text=mask_secrets(message.text)))

    def run_turn(self) -> list[ToolCompleted]:
        """Run until a reply has no tool call or a tool ends the turn.

        Returns the tool results that ended the turn, if any.
        """
        try:
            while True:
                for call in self.transcript.pending_tool_calls:
                    self._execute_tool_call(call)
                final_results = [
                    result for result in self.transcript.tool_results if result.ends_turn
                ]
                if final_results or self._is_finished():
                    self._wait_for_pending_append()
                    return final_results
                self._request_next_reply()
        finally:
            if self._pending_append:
                wait([self._pending_append])

    def _is_finished(self) -> bool:
        reply = self.transcript.last_reply
        if reply is None or reply.stop_reason == "model_context_window_exceeded":
            return False
        if reply.stop_reason == "refusal":
            raise ModelError(f"The model declined to continue. {reply.stop_detail}".strip())
        self._incomplete_reply_count = (
            self._incomplete_reply_count + 1 if reply.stop_reason in CONTINUATION_PROMPTS else 0
        )
        if self._incomplete_reply_count > MAX_INCOMPLETE_REPLIES:
            raise ModelError(f"The model's replies keep ending with {reply.stop_reason}.")
        if list_tool_calls(reply):
            return False
        if continuation_prompt := CONTINUATION_PROMPTS.get(reply.stop_reason):
            self.add_message(MessageAdded(continuation_prompt, "nudge"))
        return continuation_prompt is None

    def _request_next_reply(self) -> None:
        last_reply = self.transcript.last_reply
        has_overflowed = (
            last_reply is not None and last_reply.stop_reason == "model_context_window_exceeded"
        )
        if has_overflowed or self.transcript.prompt_tokens > self._summary_threshold_tokens:
            self._summarize_history()
        for message in self._hooks.list_pending_user_messages():
            self.add_message(message)
        try:
            reply = self._hooks.request_reply(self._build_request())
        except ContextWindowExceeded:
            if not self.transcript.has_replies:
                raise
            self._summarize_history()
        else:
            self._record_event(ModelReplied(_mask_reply(reply)))

    def _build_request(self) -> ModelRequest:
        start_event = self.transcript.start_event
        return ModelRequest(
            start_event.model,
            start_event.system,
            start_event.tools,
            self.transcript.messages,
            start_event.effort,
        )

    def _summarize_history(self) -> None:
        request = replace(self._build_request(), system=render_prompt("summary"))
        self._record_event(summarize_transcript(self.transcript, request, self._hooks))

    def _execute_tool_call(self, call: Json) -> None:
        self._wait_for_pending_append()
        try:
            result = self._get_authorized_tool(call).handler(call["input"])
        except ToolError as error:
            completion = ToolCompleted(
                call["id"], call["name"], _sanitize_tool_output(str(error)), is_error=True
            )
        else:
            text = _sanitize_tool_output(result.text)
            completion = ToolCompleted(
                call["id"], call["name"], text, ends_turn=result.ends_turn, data=result.data
            )
        self.transcript.apply_event(completion)
        # Capture the snapshot during the next model request. It is recorded before the reply.
        self._pending_append = spawn_thread(
            lambda: self._log.append_events(
                replace(completion, snapshot=self._hooks.capture_snapshot())
            )
        )

    def _get_authorized_tool(self, call: Json) -> Tool:
        if self.transcript.last_reply and self.transcript.last_reply.stop_reason != "tool_use":
            raise ToolError(TRUNCATED_CALL_MESSAGE)
        tool = self._tools.get(call["name"])
        if tool is None:
            raise ToolError(
                f"You have no tool {call['name']}. Available tools: {', '.join(self._tools)}."
            )
        self._hooks.authorize_tool_call(tool, call)
        return tool

    def _record_event(self, event: Event) -> None:
        self._wait_for_pending_append()
        self._log.append_events(event)
        self.transcript.apply_event(event)

    def _wait_for_pending_append(self) -> None:
        pending_append, self._pending_append = self._pending_append, None
        if pending_append:
            pending_append.result()


def summarize_transcript(
    transcript: Transcript, request: ModelRequest, hooks: LoopHooks
) -> ConversationSummarized:
    """Request a summary of `transcript` in a new conversation.

    The new conversation's input is truncated, so this works even if `transcript` exceeds the
    context window.
    """
    source = transcript.format_text()
    if len(source) > MAX_SUMMARY_SOURCE_CHARS:
        quarter_limit = MAX_SUMMARY_SOURCE_CHARS // 4
        source = f"{source[:quarter_limit]}\n\n[…]\n\n{source[-3 * quarter_limit :]}"
    messages = [{"role": "user", "content": [{"type": "text", "text": source}]}]
    reply = _mask_reply(hooks.request_reply(replace(request, tools=(), messages=messages)))
    return ConversationSummarized(reply, get_reply_text(reply) or source[-20_000:])


def _mask_reply(reply: ModelReply) -> ModelReply:
    """Mask secrets in `reply` before its tool calls are executed.

    Thinking blocks are not masked, because the API rejects a modified one.
    """
    content = [
        block if "thinking" in block["type"] else mask_json_secrets(block)
        for block in reply.content
    ]
    return replace(reply, content=content)


def _sanitize_tool_output(text: str) -> str:
    text = mask_secrets(text)
    half_limit = MAX_RESULT_CHARS // 2
    if len(text) <= MAX_RESULT_CHARS:
        return text
    omitted_chars = len(text) - 2 * half_limit
    return f"{text[:half_limit]}\n[{omitted_chars} characters omitted]\n{text[-half_limit:]}"
