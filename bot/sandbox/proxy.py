"""The HTTP proxy that applies a NetworkPolicy to a sandbox's outbound connections."""

import re
import socket
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from bot.cancellation import CancellationToken
from bot.sandbox.command import NetworkPolicy
from bot.sandbox.network_policy import IpAddress, can_connect_to_address, can_resolve_host
from bot.sandbox.relay import CONNECT_TIMEOUT_SEC, splice_sockets

_MAX_HEAD_BYTES = 1 << 16
_MAX_DENIALS = 10
# Node.js 26 fails a request with ECONNRESET if its socket already has unread data. The proxy agents
# of pnpm and Yarn start TLS before that check, so a fast server's handshake must arrive after it.
_TUNNEL_RESPONSE_DELAY_SEC = 0.05
_REPLACED_HEADERS = ("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization")


def build_proxy_env(port: int) -> Mapping[str, str]:
    url = f"http://127.0.0.1:{port}"
    proxy_variables = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}
    java_options = " ".join(
        f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"
        for scheme in ("http", "https")
    )
    return {
        **proxy_variables,
        **{name.upper(): value for name, value in proxy_variables.items()},
        "NODE_USE_ENV_PROXY": "1",
        "YARN_HTTP_PROXY": url,
        "YARN_HTTPS_PROXY": url,
        # Not JAVA_TOOL_OPTIONS, which every JVM prints to stderr.
        "GRADLE_OPTS": java_options,
        "MAVEN_OPTS": f"{java_options} -Daether.connector.http.useSystemProperties=true",
    }


@dataclass(frozen=True)
class ProxyRequest:
    method: str
    host: str
    port: int
    path: str
    headers: Sequence[str]

    @property
    def is_tunnel(self) -> bool:
        return self.method == "CONNECT"

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_request(head: bytes) -> ProxyRequest:
    """Parse `head`. Raise ValueError unless it is a CONNECT or a request for an http:// URL."""
    request_line, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
    if not re.fullmatch(r"[A-Z]+ [!-~]+ HTTP/1\.[01]", request_line):
        raise ValueError("the request line is malformed")
    if not all(re.fullmatch(r"[!-9;-~]+:[^\r\n\0]*", header) for header in headers):
        raise ValueError("a header is malformed")
    method, target, _ = request_line.split()
    url = urlsplit(f"http://{target}" if method == "CONNECT" else target)
    if method == "TRACE":
        raise ValueError("TRACE could echo the credentials of the upstream proxy")
    if url.scheme != "http" or not re.fullmatch(r"[\w.:-]{1,253}", url.hostname or ""):
        raise ValueError("only CONNECT and http:// URLs are supported")
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    forwarded_headers = [
        header for header in headers if header.split(":")[0].lower() not in _REPLACED_HEADERS
    ]
    return ProxyRequest(method, url.hostname or "", url.port or 80, path, forwarded_headers)


class _RequestDenied(Exception):
    """The network policy does not allow the request."""


class HttpProxy:
    def __init__(self, policy: NetworkPolicy) -> None:
        self._network_policy = policy
        # Clients hide the response to a denied CONNECT, so these are added to the command's output.
        self.denials: list[str] = []

    def __call__(self, client: socket.socket, shutdown_token: CancellationToken) -> None:
        try:
            request = parse_request(_read_head(client))
            server = self._connect_to_server(request)
        except _RequestDenied as denial:
            if str(denial) not in self.denials and len(self.denials) < _MAX_DENIALS:
                self.denials.append(str(denial))
            _send_response(client, HTTPStatus.FORBIDDEN, str(denial))
        except ValueError as error:
            _send_response(client, HTTPStatus.BAD_REQUEST, f"Proofbot's proxy: {error}.")
        except OSError as error:
            _send_response(
                client, HTTPStatus.BAD_GATEWAY, f"Proofbot's proxy could not connect: {error}"
            )
        else:
            with server:
                if request.is_tunnel:
                    client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                delay_sec = _TUNNEL_RESPONSE_DELAY_SEC if request.is_tunnel else 0
                splice_sockets(client, server, shutdown_token, response_delay_sec=delay_sec)

    def _connect_to_server(self, request: ProxyRequest) -> socket.socket:
        if not can_resolve_host(self._network_policy, request.host, request.port):
            raise _build_denial_error(request, request.host)
        upstream = _find_upstream_proxy(request)
        try:
            addresses = self._resolve_allowed_addresses(request)
        except socket.gaierror:
            if upstream:  # Often only the upstream proxy can resolve public names.
                return _connect_via_upstream_proxy(upstream, request)
            raise
        if upstream and not addresses[0].is_loopback:
            return _connect_via_upstream_proxy(upstream, request)
        server = _connect_to_any_address(addresses, request.port)
        if not request.is_tunnel:
            server.sendall(_build_request_head(request, request.path))
        return server

    def _resolve_allowed_addresses(self, request: ProxyRequest) -> list[IpAddress]:
        """Resolve the host once, so that the connection uses the addresses that were checked."""
        address_infos = socket.getaddrinfo(request.host, request.port, type=socket.SOCK_STREAM)
        addresses = [ip_address(entry[4][0]) for entry in address_infos]
        allowed_addresses = [
            address
            for address in addresses
            if can_connect_to_address(self._network_policy, request.host, request.port, address)
        ]
        if not allowed_addresses:
            raise _build_denial_error(request, str(addresses[0]))
        return allowed_addresses


def _build_denial_error(request: ProxyRequest, unlisted_host: str) -> _RequestDenied:
    return _RequestDenied(
        f"The sandbox may not reach {request.authority}. "
        f"To allow it, add {unlisted_host} to `network` in .github/proofbot.yml."
    )


def _connect_to_any_address(addresses: Sequence[IpAddress], port: int) -> socket.socket:
    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((str(address), port), 5)
    return socket.create_connection((str(addresses[-1]), port), CONNECT_TIMEOUT_SEC)


def _find_upstream_proxy(request: ProxyRequest) -> SplitResult | None:
    """Return the proxy that the host's environment configures for `request`, if any."""
    url = getproxies_environment().get("https" if request.is_tunnel else "http")
    if not url or proxy_bypass_environment(request.authority):
        return None
    # The message of urlsplit's error could contain the password.
    with suppress(ValueError):
        upstream = urlsplit(url if "://" in url else f"http://{url}")
        if upstream.scheme == "http" and upstream.port != 0:
            return upstream
    raise OSError("the upstream proxy URL must have the form http://[USER:PASSWORD@]HOST:PORT")


def _connect_via_upstream_proxy(upstream: SplitResult, request: ProxyRequest) -> socket.socket:
    credentials = b64encode(
        unquote(f"{upstream.username}:{upstream.password or ''}").encode()
    ).decode()
    extra_headers = [f"Proxy-Authorization: Basic {credentials}"] if upstream.username else []
    server = socket.create_connection((upstream.hostname, upstream.port or 80), CONNECT_TIMEOUT_SEC)
    try:
        if not request.is_tunnel:
            server.sendall(
                _build_request_head(
                    request, f"http://{request.authority}{request.path}", extra_headers
                )
            )
        else:
            server.sendall(_build_request_head(request, request.authority, extra_headers))
            if not re.match(rb"HTTP/1\.. 2", _read_head(server)):
                raise OSError("the upstream proxy rejected the CONNECT request")
    except OSError, ValueError:
        server.close()
        raise
    return server


def _build_request_head(
    request: ProxyRequest, target: str, extra_headers: Sequence[str] = ()
) -> bytes:
    lines = [
        f"{request.method} {target} HTTP/1.1",
        f"Host: {request.authority.removesuffix(':80')}",
    ]
    if not request.is_tunnel:
        # One request for each connection, because the next could be for another host.
        lines += [*request.headers, "Connection: close"]
    return "\r\n".join([*lines, *extra_headers, "", ""]).encode("latin-1")


def _read_head(connection: socket.socket) -> bytes:
    """Read the request or response head byte by byte, so that the body stays in the socket."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n"):
        if len(head) > _MAX_HEAD_BYTES or not (byte := connection.recv(1)):
            raise ValueError("the headers are truncated or too long")
        head += byte
    return bytes(head)


def _send_response(client: socket.socket, status: HTTPStatus, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}\r\n"
    client.sendall(f"{head}Content-Type: text/plain\r\nConnection: close\r\n\r\n".encode() + body)
