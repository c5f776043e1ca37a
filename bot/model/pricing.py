"""Computes the cost of tokens from the price table bundled with genai-prices."""

from functools import cache

import genai_prices

from bot.model.protocol import Json, Usage

# Prices for a model that is not in the table, cached or not. They exceed those of every current
# Claude model: an overestimate is safe, because the budget then stops a run early.
FALLBACK_INPUT_USD_PER_MTOK = 15
FALLBACK_OUTPUT_USD_PER_MTOK = 75
PRICING_PROVIDER_IDS = frozendict(bedrock="aws", vertex="google", foundry="azure")


def compute_usage(token_counts: Json, model: str, provider: str) -> Usage:
    """Price `token_counts`, the API's `usage` object, whose `input_tokens` excludes the cache."""
    cache_read_tokens = token_counts.get("cache_read_input_tokens") or 0
    cache_write_tokens = token_counts.get("cache_creation_input_tokens") or 0
    input_tokens = (token_counts.get("input_tokens") or 0) + cache_read_tokens + cache_write_tokens
    output_tokens = token_counts.get("output_tokens") or 0
    usage = genai_prices.Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=cache_read_tokens,
        cache_write_tokens=cache_write_tokens,
    )
    try:
        provider_id = PRICING_PROVIDER_IDS.get(provider, provider)
        cost_usd = float(genai_prices.calc_price(usage, model, provider_id=provider_id).total_price)
    except LookupError:
        input_cost = input_tokens * FALLBACK_INPUT_USD_PER_MTOK
        cost_usd = (input_cost + output_tokens * FALLBACK_OUTPUT_USD_PER_MTOK) / 1e6
    return Usage(input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd)


@cache
def get_token_price(count_name: str, model: str, provider: str) -> float:
    """Return the USD price of one token. `count_name` is a key of the API's `usage` object."""
    return compute_usage({count_name: 1}, model, provider).cost_usd
