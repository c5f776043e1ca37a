"""Estimates a model call's maximum cost, and limits its reply to fit a share of a budget."""

import json
from copy import replace
from dataclasses import dataclass

from bot.model.parameters import get_max_tokens
from bot.model.protocol import Model, ModelRequest
from bot.model.stream_accumulator import CHARS_PER_TOKEN

# A lower limit would often truncate a reply that thinks and then writes a file.
MIN_REPLY_TOKENS = 20_000
# The limit if the calls cannot all run at once anyway, so that a lower one would gain little.
QUEUED_REPLY_TOKENS = 32_000


@dataclass(frozen=True)
class CallEstimate:
    """`max_cost_usd` assumes no cache hit, and the longest reply that `request` allows."""

    request: ModelRequest
    max_cost_usd: float


def estimate_call(model: Model, request: ModelRequest, share_usd: float) -> CallEstimate:
    """Return the estimate of `request`, with its reply limited if it could exceed `share_usd`."""
    prompt = json.dumps((request.system, request.tools, request.messages))
    input_usd = len(prompt) / CHARS_PER_TOKEN * model.get_input_price(request.model)
    output_price = model.get_output_price(request.model)
    max_tokens = get_max_tokens(request)
    if output_price and input_usd + max_tokens * output_price > share_usd:
        share_tokens = int((share_usd - input_usd) / output_price)
        limit = share_tokens if share_tokens >= MIN_REPLY_TOKENS else QUEUED_REPLY_TOKENS
        max_tokens = min(max_tokens, limit)
    return CallEstimate(
        replace(request, max_tokens=max_tokens), input_usd + max_tokens * output_price
    )
