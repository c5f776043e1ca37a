from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.sandbox.command import NetworkPolicy
from bot.sandbox.network_policy import can_connect_to_address, can_resolve_host, list_loopback_ports
from bot.sandbox.proxy import parse_request

PRIVATE_ADDRESSES = [
    "10.1.2.3",
    "172.31.0.1",
    "192.168.0.1",
    "100.64.0.1",
    "fd12::1",
    "::ffff:10.0.0.1",
]
LOCAL_ADDRESSES = [
    *("127.0.0.2", "0.0.0.0", "169.254.169.254", "224.0.0.1", "255.255.255.255", "168.63.129.16"),
    *("::", "::1", "fe80::1", "ff02::1", "::ffff:127.0.0.1", "64:ff9b::a9fe:a9fe", "2002:7f00:1::"),
]


def is_connection_allowed(policy, address, host="pkg.example.com", port=443):
    return can_resolve_host(policy, host, port) and can_connect_to_address(
        policy, host, port, ip_address(address)
    )


@pytest.mark.parametrize(
    "address", ["203.0.113.80", "172.32.0.1", "2001:db8::1", "64:ff9b::cb00:7150"]
)
def test_public_address_requires_allow_public_or_listed_host(address):
    assert is_connection_allowed(NetworkPolicy(allow_public=True), address)
    assert is_connection_allowed(NetworkPolicy(hosts=["*.example.com"]), address)
    assert not is_connection_allowed(NetworkPolicy(), address)


@pytest.mark.parametrize("address", PRIVATE_ADDRESSES + LOCAL_ADDRESSES)
def test_non_public_address_requires_explicit_entry(address):
    assert not is_connection_allowed(
        NetworkPolicy(allow_public=True, hosts=["*.example.com"]), address
    )
    assert is_connection_allowed(NetworkPolicy(allow_public=True, hosts=[address]), address)
    assert is_connection_allowed(NetworkPolicy(hosts=["pkg.example.com"]), address) == (
        address in PRIVATE_ADDRESSES
    )


@pytest.mark.parametrize(
    ("entry", "host", "expected"),
    [
        ("Example.com", "example.COM.", True),
        ("example.com", "www.example.com", False),
        ("example.com:443", "example.com", True),
        ("example.com:80", "example.com", False),
        ("*.example.com:443", "a.b.example.com", True),
        ("*.example.com", "example.com", False),
        ("*.example.com", "badexample.com", False),
        ("[2001:db8::1]:443", "2001:DB8:0::1", True),
        ("2001:db8::1:443", "2001:db8::1", False),
    ],
)
def test_can_resolve_host_matches_host_pattern_with_port(entry, host, expected):
    assert can_resolve_host(NetworkPolicy(hosts=[entry]), host, 443) == expected


def test_list_loopback_ports_includes_localhost_host_entries():
    policy = NetworkPolicy(hosts=["localhost:8080", "127.0.0.2:9000", "localhost"], ports=[5432])
    assert list_loopback_ports(policy) == [5432, 8080]


@given(st.sampled_from(["GET http://", "CONNECT ", "GET "]), st.text("a1.:/[]@?%#\r\n \0é"))
def test_parse_request_never_returns_line_breaks(request_prefix, text):
    try:
        request = parse_request(f"{request_prefix}a{text} HTTP/1.1\r\nA: {text}\r\n\r\n".encode())
    except ValueError:
        return
    assert not set("\r\n\0") & set(request.authority + request.path + "".join(request.headers))
    assert 0 < request.port < 65536
