"""Builds the Messages API request body, with the model's limits and cache breakpoints."""

import re
from collections.abc import Sequence

from bot.model.protocol import Json, ModelRequest

CACHE_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}

# Includes thinking tokens. Models accept twice this, but a call reserves the cost of its longest
# possible reply, so a higher limit would let fewer calls run at once.
MAX_TOKENS = 64_000
MAX_TOKENS_AT_MAX_EFFORT = 128_000
LEGACY_MAX_TOKENS = frozendict({r"claude-3-(?!7)": 4_096, r"opus-4(-[01]\b|[-@]2025)": 32_000})

# Only older models are listed, so an unknown model is assumed to support every effort level.
MODELS_WITHOUT_EFFORT = r"claude-3|(haiku|sonnet)-4-5|(sonnet|opus)-4(-[01]\b|[-@]2025)"
MODELS_WITHOUT_MAX_EFFORT = r"opus-4-5"
MODELS_WITHOUT_XHIGH_EFFORT = r"(opus|sonnet)-4-6"


def build_request_body(request: ModelRequest) -> Json:
    effort = _resolve_effort(request.model, request.effort)
    body: Json = {
        "model": request.model,
        "max_tokens": get_max_tokens(request),
        "messages": _add_cache_breakpoints(request.messages),
    }
    if request.system:
        body["system"] = [{"type": "text", "text": request.system} | CACHE_BREAKPOINT]
    if request.tools:
        body["tools"] = request.tools
    if effort:
        body["output_config"] = {"effort": effort}
    return body


def get_max_tokens(request: ModelRequest) -> int:
    effort = _resolve_effort(request.model, request.effort)
    model_limit = _get_model_max_tokens(request.model, effort)
    return min(model_limit, request.max_tokens or model_limit)


def _resolve_effort(model: str, requested_effort: str | None) -> str | None:
    """Return `requested_effort`, or the closest level that `model` supports, if it has any."""
    if re.search(MODELS_WITHOUT_EFFORT, model):
        return None
    unsupported_models_by_effort = {
        "xhigh": f"{MODELS_WITHOUT_MAX_EFFORT}|{MODELS_WITHOUT_XHIGH_EFFORT}",
        "max": MODELS_WITHOUT_MAX_EFFORT,
    }
    pattern = unsupported_models_by_effort.get(requested_effort or "")
    return "high" if pattern and re.search(pattern, model) else requested_effort


def _get_model_max_tokens(model: str, effort: str | None) -> int:
    for pattern, max_tokens in LEGACY_MAX_TOKENS.items():
        if re.search(pattern, model):
            return max_tokens
    return MAX_TOKENS_AT_MAX_EFFORT if effort in ("xhigh", "max") else MAX_TOKENS


def _add_cache_breakpoints(history: Sequence[Json]) -> list[Json]:
    """Return a copy of `history` with up to three cache breakpoints.

    The API allows four, and the system prompt uses one. These go on the first block, which parallel
    conversations share; on the last block, for the next turn; and at the end of the previous
    request, because a cache lookup searches only 20 blocks back from a breakpoint.
    """
    # A reply can be empty, but the API rejects an empty message.
    messages = [message for message in history if message["content"]]
    user_indexes = [index for index, message in enumerate(messages) if message["role"] == "user"]
    last_reply_index = max(
        (index for index, message in enumerate(messages) if message["role"] == "assistant"),
        default=0,
    )
    previous_request_index = max(
        (index for index in user_indexes if index < last_reply_index), default=user_indexes[-1]
    )
    breakpoints = ((user_indexes[0], 0), (previous_request_index, -1), (user_indexes[-1], -1))
    for index, block_index in breakpoints:
        content = list(messages[index]["content"])
        content[block_index] = content[block_index] | CACHE_BREAKPOINT
        messages[index] = messages[index] | {"content": content}
    return messages
