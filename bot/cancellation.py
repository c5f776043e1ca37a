"""Cancels work that blocks in other threads."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager


class CancellationError(Exception):
    """The operation was cancelled. The code that cancelled the token has the reason."""


class CancellationToken:
    """A flag that any thread can set, and that is never cleared."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.RLock()
        self._callbacks: list[Callable[[], object]] = []

    @property
    def is_cancelled(self) -> bool:
        return self._event.is_set()

    def request_cancellation(self) -> None:
        with self._lock:
            self._event.set()
            for callback in tuple(self._callbacks):
                callback()

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise CancellationError

    def sleep_unless_cancelled(self, seconds: float) -> None:
        self._event.wait(max(seconds, 0))
        self.raise_if_cancelled()

    @contextmanager
    def register_callback(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` if the token is cancelled before the block ends, or already is."""
        with self._lock:
            self._callbacks.append(callback)
            if self.is_cancelled:
                callback()
        try:
            yield
        finally:
            with self._lock:
                self._callbacks.remove(callback)

    @contextmanager
    def create_child(self) -> Iterator[CancellationToken]:
        """Yield a token that is cancelled with this one, and can also be cancelled on its own."""
        token = CancellationToken()
        with self.register_callback(token.request_cancellation):
            yield token

    def wait_for_result[T](self, future: Future[T]) -> T:
        """Return the result of `future`, or raise CancellationError and leave it running."""
        wakeup_event = threading.Event()
        future.add_done_callback(lambda _: wakeup_event.set())
        with self.register_callback(wakeup_event.set):
            wakeup_event.wait()
        if not future.done():
            raise CancellationError
        return future.result()


def spawn_thread[T](function: Callable[[], T]) -> Future[T]:
    """Call `function` in a daemon thread, which unlike a pool never queues or delays exit."""
    future: Future[T] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except BaseException as error:  # noqa: BLE001 - `future.result()` raises it again
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return future
