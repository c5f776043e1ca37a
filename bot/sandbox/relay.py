"""Serves a sandbox's connections on the host while its command runs."""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from bot.cancellation import CancellationToken, spawn_thread

type ConnectionHandler = Callable[[socket.socket, CancellationToken], None]

CONNECT_TIMEOUT_SEC = 30
_MAX_CONNECTIONS = 256


@contextmanager
def serve_connections(
    open_listeners: Callable[[], Mapping[socket.socket, ConnectionHandler]],
) -> Iterator[None]:
    """Serve the sockets from `open_listeners`. Exiting the context closes every connection."""
    shutdown_token = CancellationToken()
    spawn_thread(lambda: _accept_connections(open_listeners(), shutdown_token))
    try:
        yield
    finally:
        shutdown_token.request_cancellation()


def _accept_connections(
    listeners: Mapping[socket.socket, ConnectionHandler], shutdown_token: CancellationToken
) -> None:
    connection_slots = threading.Semaphore(_MAX_CONNECTIONS)

    def serve_client(handler: ConnectionHandler, client: socket.socket) -> None:
        try:
            with client, shutdown_token.register_callback(partial(_shutdown_socket, client)):
                client.setblocking(True)
                handler(client, shutdown_token)
        finally:
            connection_slots.release()

    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for listener, handler in listeners.items():
            stack.enter_context(listener).setblocking(False)
            selector.register(listener, selectors.EVENT_READ, (listener, handler))
        while not shutdown_token.is_cancelled:
            for listener, handler in (key.data for key, _ in selector.select(0.1)):
                if connection_slots.acquire(timeout=0.1):
                    try:
                        spawn_thread(partial(serve_client, handler, listener.accept()[0]))
                    except OSError:
                        connection_slots.release()


def forward_to_loopback(
    port: int, client: socket.socket, shutdown_token: CancellationToken
) -> None:
    """Connect `client` to `port` on the host's loopback interface."""
    with socket.create_connection(("localhost", port), CONNECT_TIMEOUT_SEC) as server:
        splice_sockets(client, server, shutdown_token)


def splice_sockets(
    client: socket.socket,
    server: socket.socket,
    shutdown_token: CancellationToken,
    response_delay_sec: float = 0,
) -> None:
    """Copy data in both directions until both streams end.

    The first data from `server` is delayed by `response_delay_sec`.
    """
    server.settimeout(None)
    for connection in (client, server):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with shutdown_token.register_callback(partial(_shutdown_socket, server)):
        upload_future = spawn_thread(lambda: _copy_stream(client, server))
        _copy_stream(server, client, response_delay_sec)
        upload_future.result()


def _copy_stream(source: socket.socket, target: socket.socket, delay_sec: float = 0) -> None:
    try:
        while chunk := source.recv(1 << 16):
            if delay_sec:
                time.sleep(delay_sec)
                delay_sec = 0
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        _shutdown_socket(source)
        _shutdown_socket(target)


def _shutdown_socket(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
