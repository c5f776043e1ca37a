"""A `Model` that replays a script, to test a recipe at no cost. See docs/models.md."""

from pathlib import Path

import msgspec
from msgspec import Struct

from bot.cancellation import CancellationToken
from bot.document.diagnostics import DiagnosticCollector, format_suggestion, quote_text
from bot.document.file_source import read_regular_file
from bot.document.reader import MAX_DOCUMENT_READ_BYTES, parse_document
from bot.document.value import DocumentValue
from bot.errors import InputError
from bot.model.protocol import Json, ModelError, ModelReply, ModelRequest


class ScriptedReply(Struct, frozen=True):
    """One reply. `tool_calls` maps a tool name to its arguments."""

    text: str = msgspec.field(default="", name="say")
    tool_calls: dict[str, Json] = msgspec.field(default={}, name="calls")


type ScriptedConversation = tuple[ScriptedReply, ...]

# Returned once a conversation's scripted replies are exhausted.
_FINAL_REPLY = ScriptedReply("Done.")


class ModelScript(Struct, frozen=True):
    """Maps a step id or agent name to one conversation per round. The last one repeats."""

    conversations: dict[str, tuple[ScriptedConversation, ...]] = msgspec.field(name="scripts")


class ScriptedModel:
    """A stateless `Model`: the request alone selects the reply, so a run can be resumed."""

    def __init__(self, script: ModelScript) -> None:
        self._conversations = script.conversations

    def generate_reply(self, request: ModelRequest, cancel: CancellationToken) -> ModelReply:
        cancel.raise_if_cancelled()
        reply_index = sum(message["role"] == "assistant" for message in request.messages)
        conversation = self._get_conversation(request)
        reply = conversation[reply_index] if reply_index < len(conversation) else _FINAL_REPLY
        content: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
        for index, (tool_name, arguments) in enumerate(reply.tool_calls.items()):
            _require_tool(request, tool_name)
            call_id = f"rehearsed_{request.round_index}_{reply_index}_{index}"
            content.append(
                {"type": "tool_use", "id": call_id, "name": tool_name, "input": arguments}
            )
        return ModelReply(content, "tool_use" if reply.tool_calls else "end_turn")

    def get_input_price(self, model: str) -> float:
        return 0.0

    def get_output_price(self, model: str) -> float:
        return 0.0

    def _get_conversation(self, request: ModelRequest) -> ScriptedConversation:
        rounds_by_name = self._conversations
        rounds = rounds_by_name.get(request.step_id) or rounds_by_name.get(request.agent_name)
        if not rounds:
            raise ModelError(
                f"The model script has no entry for the step {quote_text(request.step_id)} or its "
                f"agent {quote_text(request.agent_name)}. Add one under either name."
            )
        return rounds[min(request.round_index, len(rounds) - 1)]


def _require_tool(request: ModelRequest, tool_name: str) -> None:
    """Raise ModelError if `request` lacks `tool_name`, since a script ignores tool errors."""
    available_tool_names = [definition["name"] for definition in request.tools]
    if tool_name not in available_tool_names:
        raise ModelError(
            f"The model script calls the tool {quote_text(tool_name)}, which the step "
            f"{quote_text(request.step_id)} does not have"
            f"{format_suggestion(tool_name, available_tool_names) or '.'}"
        )


def load_model_script(path: Path) -> ModelScript:
    """Parse the script at `path`, or raise InputError with the line number of each error."""
    content = read_regular_file(path, MAX_DOCUMENT_READ_BYTES)
    if content is None:
        raise InputError(f"The model script {quote_text(str(path))} does not exist.")
    root = parse_document(str(path), content)
    diagnostics = DiagnosticCollector()
    if not root.entries:
        diagnostics.add_error(
            root, "a model script must map each step id or agent name to a list of turns"
        )
    conversations = {
        name: _parse_rounds(script, diagnostics) for name, script in root.entries.items()
    }
    diagnostics.raise_if_errors()
    return ModelScript(conversations)


def _parse_rounds(
    script: DocumentValue, diagnostics: DiagnosticCollector
) -> tuple[ScriptedConversation, ...]:
    rounds = script["rounds"].content if list(script.entries) == ["rounds"] else None
    conversations = rounds if rounds and isinstance(rounds, list) else [script]
    return tuple(_parse_conversation(conversation, diagnostics) for conversation in conversations)


def _parse_conversation(
    conversation: DocumentValue, diagnostics: DiagnosticCollector
) -> ScriptedConversation:
    if not isinstance(conversation.content, list):
        diagnostics.add_error(
            conversation, "expected a list of turns, or 'rounds' with a list of such lists"
        )
        return ()
    return tuple(_parse_reply(reply, diagnostics) for reply in conversation.content)


def _parse_reply(reply: DocumentValue, diagnostics: DiagnosticCollector) -> ScriptedReply:
    if not reply.entries:
        diagnostics.add_error(
            reply, "a turn must contain 'say: TEXT', 'TOOL: {ARGUMENTS}', or both"
        )
    text, tool_calls = "", {}
    for key, value in reply.entries.items():
        if key == "say" and value.source_text.strip():
            text = value.source_text
        elif key == "say":
            diagnostics.add_error(value, "'say' must be text")
        elif isinstance(value.content, dict):
            tool_calls[key] = value.to_builtins()
        elif key == "bash" and value.source_text:
            tool_calls[key] = {"command": value.source_text}
        else:
            diagnostics.add_error(
                value, f"the arguments of {quote_text(key)} must be a mapping", (key, ["say"])
            )
    return ScriptedReply(text, tool_calls)
