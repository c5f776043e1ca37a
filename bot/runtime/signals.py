"""Converts SIGINT and SIGTERM into cancellation, for a clean shutdown."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from bot.cancellation import CancellationToken, spawn_thread

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def cancel_on_signals(*, ignore_repeated_signals: bool = False) -> Iterator[CancellationToken]:
    """Yield a token that SIGINT or SIGTERM sets. A repeated signal kills the process.

    Set `ignore_repeated_signals` where a supervisor sends two and state must still be saved.
    """
    cancel = CancellationToken()

    def handle_signal(signal_number: int, _frame: object) -> None:
        if not ignore_repeated_signals:
            signal.signal(signal_number, signal.SIG_DFL)
        # Use a thread, since the handler may have interrupted code that holds a lock.
        spawn_thread(cancel.request_cancellation)

    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal) for signal_number in STOP_SIGNALS
    }
    try:
        yield cancel
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
