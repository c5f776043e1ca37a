import socket
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

import pytest

from bot.errors import InputError
from bot.sandbox.command import NetworkPolicy
from tests.sandbox.backends import CONFINING_BACKENDS, restrict_backends

BACKENDS = CONFINING_BACKENDS


class RecordingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.requestline, self.headers["Proxy-Authorization"]))
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)) or b"hello\n"
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + body)

    do_POST = do_GET

    def do_CONNECT(self):
        self.server.requests.append((self.requestline, self.headers["Proxy-Authorization"]))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        self.handle_one_request()


@pytest.fixture(autouse=True)
def clear_host_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.setenv(name, "")


@pytest.fixture
def start_server():
    servers = []

    def start_recording_server(host):
        servers.append(server := ThreadingHTTPServer((host, 0), RecordingHandler))
        server.requests, server.address = [], f"{host}:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    yield start_recording_server
    for server in servers:
        server.shutdown()
        server.server_close()


def test_default_network_policy_blocks_all_connections(run_script, start_server):
    localhost_server, other_server = start_server("127.0.0.1"), start_server("127.0.0.2")
    result = run_script(
        f"curl -sf {localhost_server.address} || curl -sf {other_server.address} || echo neither"
    )
    assert result.output.startswith("neither")
    assert localhost_server.requests == other_server.requests == []


def test_allowed_host_is_reachable_by_http_or_tunnel(run_script, start_server):
    server = start_server("127.0.0.2")
    script = f"curl -s '{server.address}/a?b'; curl -sp {server.address} --data-binary @- | wc -c"
    result = run_script(
        script, stdin=bytes(500_000), network_policy=NetworkPolicy(hosts=[server.address])
    )
    assert result.output == "hello\n500000\n"
    assert server.requests == [("GET /a?b HTTP/1.1", None), ("POST / HTTP/1.1", None)]


def test_denied_connection_adds_config_hint_to_output(run_script, start_server):
    allowed_server, denied_server = start_server("127.0.0.2"), start_server("127.0.0.3")
    script = f"curl -sp {denied_server.address}; curl -sf {denied_server.address}"
    result = run_script(script, network_policy=NetworkPolicy(hosts=[allowed_server.address]))
    assert result.output.count("add 127.0.0.3 to `network`") == 1
    assert denied_server.requests == []


def test_server_inside_sandbox_is_reachable_without_proxy(run_script):
    script = (
        "echo local >f; /usr/bin/python3 -m http.server -b 127.0.0.1 8000 &>/dev/null &\n"
        "until curl -s localhost:8000/f; do sleep 0.05; done"
    )
    assert (
        run_script(script, network_policy=NetworkPolicy(hosts=["127.0.0.2:1024"])).output
        == "local\n"
    )


def test_only_allowed_loopback_ports_are_forwarded(run_script, start_server):
    allowed_server, denied_server = start_server("127.0.0.1"), start_server("127.0.0.1")
    script = f"curl -s {allowed_server.address}; curl -s {denied_server.address}"
    assert (
        run_script(script, network_policy=NetworkPolicy(ports=[allowed_server.server_port])).output
        == "hello\n"
    )
    assert denied_server.requests == []


def test_host_database_is_reachable_through_forwarded_port(run_script, postgres_url):
    policy = NetworkPolicy(ports=[urlsplit(postgres_url).port])
    script = f"$(ls /usr/lib/postgresql/*/bin/psql | tail -1) {postgres_url} -Atc 'select 6 * 7'"
    assert run_script(script, network_policy=policy).output == "42\n"


@restrict_backends("bubblewrap")
def test_port_forwarding_rejects_privileged_port(run_script):
    with pytest.raises(InputError, match="Port 80 "):
        run_script("true", network_policy=NetworkPolicy(ports=[80]))


@restrict_backends("bubblewrap")
def test_forwarded_connections_close_when_command_exits(run_script):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        run_script(
            f"echo hi >/dev/tcp/127.0.0.1/{port}; sleep 0.3",
            network_policy=NetworkPolicy(ports=[port]),
        )
        listener.settimeout(30)
        with listener.accept()[0] as connection, connection.makefile() as stream:
            assert stream.read() == "hi\n"


@pytest.fixture
def unresolvable_invalid_tld(monkeypatch):
    real_getaddrinfo = socket.getaddrinfo

    def fake_getaddrinfo(host, *arguments, **options):
        if host.endswith(".invalid"):
            raise socket.gaierror("unknown")
        return real_getaddrinfo(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", fake_getaddrinfo)


@pytest.mark.usefixtures("unresolvable_invalid_tld")
def test_upstream_proxy_is_used_without_exposing_its_password(
    run_script, start_server, monkeypatch
):
    upstream = start_server("127.0.0.1")
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://me:dummy%40secret@{upstream.address}")
    script = "curl -s pkg.invalid/a; curl -sp pkg.invalid/b; env"
    result = run_script(script, network_policy=NetworkPolicy(hosts=["pkg.invalid"]))
    authorization = f"Basic {b64encode(b'me:dummy@secret').decode()}"
    assert result.output.startswith("hello\nhello\n")
    assert "dummy" not in result.output
    assert upstream.requests == [
        ("GET http://pkg.invalid:80/a HTTP/1.1", authorization),
        ("CONNECT pkg.invalid:80 HTTP/1.1", authorization),
        ("GET /b HTTP/1.1", None),
    ]


@restrict_backends("bubblewrap")
def test_malformed_upstream_proxy_url_is_omitted_from_error(run_script, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://me:dummy/secret@proxy.invalid")
    output = run_script(
        "curl -s pkg.invalid", network_policy=NetworkPolicy(hosts=["pkg.invalid"])
    ).output
    assert "must have the form" in output
    assert "dummy" not in output
