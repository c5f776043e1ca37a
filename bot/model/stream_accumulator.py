"""Assembles a reply from the events of a Messages API stream.

The SDK's accumulator builds a pydantic model for each event, reparses a tool's input for each
delta, and returns a truncated stream as if it were a complete reply.
"""

import json
from collections import defaultdict

import msgspec

from bot.model.protocol import Json

# The field that contains the payload of each delta type.
DELTA_FIELDS = frozendict(
    {
        "text_delta": "text",
        "thinking_delta": "thinking",
        "signature_delta": "signature",
        "input_json_delta": "partial_json",
    }
)
CHARS_PER_TOKEN = 4


class IncompleteStreamError(Exception):
    """The stream was truncated or malformed. A retry may succeed."""


class StreamAccumulator:
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._deltas: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._token_counts: Json = {}
        self._message_delta: Json = {}

    def add_event(self, event: object) -> None:
        match event:
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                if field := DELTA_FIELDS.get(delta["type"]):
                    self._deltas[index, field].append(delta[field])
            case {"type": "content_block_start", "index": index, "content_block": block}:
                self._blocks[index] = _drop_null_fields(block)
            case {"type": "message_start", "message": {"usage": usage}}:
                self._token_counts = _drop_null_fields(usage)
            case {"type": "message_delta", "delta": delta, "usage": usage}:
                self._message_delta = _drop_null_fields(delta)
                self._token_counts |= _drop_null_fields(usage)

    @property
    def stop_reason(self) -> str:
        return str(self._message_delta.get("stop_reason", ""))

    @property
    def stop_detail(self) -> str:
        details = self._message_delta.get("stop_details", {})
        return ": ".join(filter(None, (details.get("category"), details.get("explanation"))))

    @property
    def token_counts(self) -> Json:
        """The API's `usage`. The output count is estimated if the final event is missing."""
        if self.stop_reason:
            return self._token_counts
        # A copy, because the thread of a cancelled stream may still add events.
        char_count = sum(len(chunk) for chunks in list(self._deltas.values()) for chunk in chunks)
        output_tokens = max(
            self._token_counts.get("output_tokens", 0), char_count // CHARS_PER_TOKEN
        )
        return self._token_counts | {"output_tokens": output_tokens}

    def build_content(self) -> list[Json]:
        """Return the content blocks that can be sent back, or raise IncompleteStreamError."""
        if not self.stop_reason:
            raise IncompleteStreamError("the response stream ended early")
        blocks = list(filter(_can_resend_block, map(self._assemble_block, self._blocks)))
        # A reply can end in a thinking block, but the API rejects a message that does.
        while blocks and blocks[-1]["type"] in ("thinking", "redacted_thinking"):
            blocks.pop()
        return blocks

    def _assemble_block(self, index: int) -> Json:
        block = dict(self._blocks[index])
        for field in DELTA_FIELDS.values():
            if text := "".join(self._deltas.get((index, field), ())):
                block[field] = _normalize_surrogates(block.get(field, "") + text)
        if arguments := block.pop("partial_json", ""):
            block["input"] = self._parse_tool_input(arguments)
        return block

    def _parse_tool_input(self, text: str) -> Json:
        try:
            unescaped = json.dumps(json.loads(text), ensure_ascii=False)
            return msgspec.json.decode(_normalize_surrogates(unescaped), type=Json)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            if self.stop_reason == "tool_use":
                raise IncompleteStreamError("a tool call was not valid JSON") from error
            return {}  # The call is truncated, and its stop reason prevents its execution.


def _normalize_surrogates(text: str) -> str:
    """Join surrogate pairs that were split across deltas, and replace lone surrogates."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _drop_null_fields(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _can_resend_block(block: Json) -> bool:
    """Return False for blank text and unsigned thinking, which the API sends but rejects."""
    required_field = {"text": "text", "thinking": "signature"}.get(block["type"])
    return required_field is None or bool(block.get(required_field, "").strip())
