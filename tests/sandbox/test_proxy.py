import socket
import time

from bot.cancellation import CancellationToken, spawn_thread
from bot.sandbox.command import NetworkPolicy
from bot.sandbox.proxy import HttpProxy, build_proxy_env


def test_tunnel_delays_first_response(monkeypatch):
    monkeypatch.setenv("https_proxy", "")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host, port = listener.getsockname()
        proxy = HttpProxy(NetworkPolicy(hosts=[host]))
        with socket.create_connection((host, port)) as client, listener.accept()[0] as proxy_side:
            proxy_future = spawn_thread(lambda: proxy(proxy_side, CancellationToken()))
            client.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode())
            client.recv(1024)
            with listener.accept()[0] as server:
                sent_at = time.monotonic()
                server.sendall(b"handshake")
                response = client.recv(1024)
                delay_sec = time.monotonic() - sent_at
            client.shutdown(socket.SHUT_WR)
            proxy_future.result()
    assert response == b"handshake"
    assert delay_sec >= 0.04


def test_proxy_env_configures_yarn_berry():
    assert build_proxy_env(8080)["YARN_HTTPS_PROXY"] == "http://127.0.0.1:8080"
