"""Gives bubblewrap network access through loopback ports that the host serves."""

import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bot.errors import InputError
from bot.sandbox.command import NetworkPolicy
from bot.sandbox.interpreter import build_python_command
from bot.sandbox.network_policy import list_loopback_ports
from bot.sandbox.proxy import HttpProxy, build_proxy_env
from bot.sandbox.relay import ConnectionHandler, forward_to_loopback, serve_connections

# Above the ephemeral port range, and unlikely to be used by a repository's tests.
_PROXY_PORT = 61080


@dataclass(frozen=True)
class PortForwarding:
    """`setup_script` opens the ports in the sandbox. It inherits `socket_fd` and closes it."""

    setup_script: str
    socket_fd: int
    env: Mapping[str, str]
    network_denials: list[str]


@contextmanager
def open_port_forwarding(policy: NetworkPolicy) -> Iterator[PortForwarding]:
    handlers: dict[int, ConnectionHandler] = {
        port: partial(forward_to_loopback, port) for port in list_loopback_ports(policy)
    }
    if privileged_ports := [port for port in handlers if port < 1024]:
        raise InputError(
            f"Port {privileged_ports[0]} is privileged and cannot be forwarded into the sandbox. "
            "Use port 1024 or above."
        )
    proxy = HttpProxy(policy)
    env: Mapping[str, str] = {}
    if policy.allow_public or policy.hosts:
        handlers[_PROXY_PORT] = proxy
        env = build_proxy_env(_PROXY_PORT)
    host_socket, sandbox_socket = socket.socketpair()
    with (
        sandbox_socket,
        serve_connections(partial(_receive_listeners, host_socket, list(handlers.values()))),
    ):
        socket_fd = sandbox_socket.fileno()
        listen_command = build_python_command(
            Path(__file__).with_name("listen.py"), socket_fd, *handlers
        )
        yield PortForwarding(
            f"{listen_command} || exit 126; exec {socket_fd}>&-", socket_fd, env, proxy.denials
        )


def _receive_listeners(
    host_socket: socket.socket, handlers: Sequence[ConnectionHandler]
) -> dict[socket.socket, ConnectionHandler]:
    with host_socket:
        return {
            socket.socket(fileno=listener_fd): handler
            for handler in handlers
            for listener_fd in socket.recv_fds(host_socket, 1, 1)[1]
        }
