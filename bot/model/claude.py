"""The `Model` for Claude. The SDK is slow to import, so it loads on demand in the background."""

import gc
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

from bot.cancellation import CancellationToken, spawn_thread
from bot.model.credentials import ModelCredentials
from bot.model.protocol import ModelReply, ModelRequest

if TYPE_CHECKING:
    from bot.model.streaming import StreamingClient

# The signature of `pricing.get_token_price`.
type _PriceLookup = Callable[[str, str, str], float]


class _SdkFutures(NamedTuple):
    price_lookup: Future[_PriceLookup]
    client: Future[StreamingClient]


class ClaudeModel:
    """A thread-safe `Model` that reads its provider and credentials from `environ`."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._credentials = ModelCredentials(environ)
        self._lock = threading.Lock()
        self._sdk_futures: _SdkFutures | None = None

    def validate_credentials(self) -> None:
        """Raise InputError if a credential is missing or malformed. This sends no request."""
        self._credentials.validate_environment()

    def preload_sdk(self) -> None:
        """Start importing the SDK in the background, without blocking."""
        self._load_sdk()

    def generate_reply(self, request: ModelRequest, cancel: CancellationToken) -> ModelReply:
        return cancel.wait_for_result(self._load_sdk().client).generate_reply(request, cancel)

    def get_input_price(self, model: str) -> float:
        """Return the price of a cache write, since every new input token is cached."""
        return self._get_token_price("cache_creation_input_tokens", model)

    def get_output_price(self, model: str) -> float:
        return self._get_token_price("output_tokens", model)

    def _get_token_price(self, count_name: str, model: str) -> float:
        return self._load_sdk().price_lookup.result()(count_name, model, self._credentials.provider)

    def _load_sdk(self) -> _SdkFutures:
        with self._lock:
            if self._sdk_futures is None:
                # The imports allocate many long-lived objects. Garbage collection would scan
                # them during the import and, unless they are frozen, again at exit.
                gc.disable()
                price_lookup = spawn_thread(_import_price_lookup)
                client = spawn_thread(lambda: self._create_client(price_lookup))
                self._sdk_futures = _SdkFutures(price_lookup, client)
            return self._sdk_futures

    def _create_client(self, price_lookup: Future[_PriceLookup]) -> StreamingClient:
        try:
            # Both threads import pydantic, which is not safe to import concurrently.
            price_lookup.result()
            self.validate_credentials()
            from bot.model.streaming import StreamingClient

            return StreamingClient(self._credentials)
        finally:
            gc.freeze()
            gc.enable()


def _import_price_lookup() -> _PriceLookup:
    from bot.model.pricing import get_token_price

    return get_token_price
