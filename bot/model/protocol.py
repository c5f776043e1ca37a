"""The `Model` protocol, with its request, reply and error types."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from bot.cancellation import CancellationError, CancellationToken
from bot.errors import ProofbotError, WaitSuspension

type Json = dict[str, Any]


@dataclass(frozen=True)
class ModelRequest:
    """`tools` and `messages` use the Messages API format, with content as a list of blocks."""

    model: str
    system: str
    tools: Sequence[Json]
    messages: Sequence[Json]
    effort: str | None = None
    # These identify the conversation. Only `ScriptedModel` reads them.
    step_id: str = ""
    agent_name: str = ""
    round_index: int = 0
    # Lowers the model's own limit on the reply.
    max_tokens: int | None = None


class Usage(Struct, frozen=True, rename="camel"):
    """Token counts and their cost. `input_tokens` includes cache reads and cache writes."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float = 0.0

    def __add__(self, other: Usage) -> Usage:
        fields = self.__struct_fields__
        return Usage(*(getattr(self, name) + getattr(other, name) for name in fields))


class ModelReply(Struct, frozen=True):
    """`content` is appended to the history unchanged. `stop_detail` explains a refusal."""

    content: list[Json]
    stop_reason: str
    usage: Usage = Usage()
    stop_detail: str = msgspec.field(default="", name="detail")


class ModelError(ProofbotError):
    """The API rejected the request, and a retry would not succeed."""


class ContextWindowExceeded(ModelError):
    """The prompt exceeds the model's context window."""


class ModelUnavailable(WaitSuspension):
    """A long rate limit or an outage. `usage` is the cost of the failed attempts."""

    def __init__(self, reason: str, resume_at: float, usage: Usage) -> None:
        super().__init__(reason, resume_at)
        self.usage = usage


class CallCancelled(CancellationError):
    """`usage` is the cost of the attempts up to the cancellation."""

    def __init__(self, usage: Usage) -> None:
        super().__init__()
        self.usage = usage


class Model(Protocol):
    def generate_reply(self, request: ModelRequest, cancel: CancellationToken) -> ModelReply:
        """Return the reply, or raise ModelError, ModelUnavailable or CancellationError."""

    def get_input_price(self, model: str) -> float:
        """Return the USD price of one uncached input token of `model`."""

    def get_output_price(self, model: str) -> float:
        """Return the USD price of one output token of `model`."""
