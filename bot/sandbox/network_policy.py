"""Evaluates a NetworkPolicy for a host or an address, without network access."""

from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from bot.sandbox.command import NetworkPolicy

type IpAddress = IPv4Address | IPv6Address

# Not `is_private`, which also covers ranges that VPNs and caches use for public hosts.
_PRIVATE_RANGES = (
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"),
    *("fec0::/10", "64:ff9b:1::/48"),
)
_LOCAL_RANGES = (
    *("127.0.0.0/8", "0.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "240.0.0.0/4"),
    *("::/96", "fe80::/10", "ff00::/8"),
    # Cloud metadata services outside the link-local range.
    *("168.63.129.16/32", "100.100.100.200/32", "192.0.0.0/24", "fd00:ec2::/32"),
)
_LOCALHOST_NAMES = ("localhost", "127.0.0.1", "::1")


def can_resolve_host(policy: NetworkPolicy, host: str, port: int) -> bool:
    """Return whether `host` may be resolved. A DNS query alone can leak data in the name."""
    if policy.operator_limit and not can_resolve_host(policy.operator_limit, host, port):
        return False
    return policy.allow_public or any(
        _is_host_match(pattern, host) for pattern in _list_host_patterns(policy, port)
    )


def can_connect_to_address(policy: NetworkPolicy, host: str, port: int, address: IpAddress) -> bool:
    """Return whether `policy` allows a connection to `host` at its resolved `address`."""
    if policy.operator_limit and not can_connect_to_address(
        policy.operator_limit, host, port, address
    ):
        return False
    address = _unwrap_ipv4_address(address)
    host_patterns = set(_list_host_patterns(policy, port))
    if str(address) in host_patterns:
        return True
    if _is_in_ranges(address, _LOCAL_RANGES):
        return (
            address.is_loopback
            and _normalize_host(host) == "localhost"
            and "localhost" in host_patterns
        )
    if _is_in_ranges(address, _PRIVATE_RANGES):
        return _normalize_host(host) in host_patterns
    return can_resolve_host(policy, host, port)


def list_loopback_ports(policy: NetworkPolicy) -> list[int]:
    """Return the ports to forward, including `localhost:PORT` hosts, which bypass the proxy."""
    localhost_ports = (
        port
        for host, port in map(_split_host_port, policy.hosts)
        if host in _LOCALHOST_NAMES and port
    )
    ports = {*policy.ports, *localhost_ports}
    if policy.operator_limit:
        ports &= set(list_loopback_ports(policy.operator_limit))
    return sorted(ports)


def find_disallowed_hosts(policy: NetworkPolicy, operator_limit: NetworkPolicy) -> list[str]:
    """Return the hosts and ports of `policy` that `operator_limit` excludes, without DNS."""

    def is_host_allowed(host: str, port: int | None) -> bool:
        if host in _LOCALHOST_NAMES and port:
            return True  # It is checked as a loopback port.
        return operator_limit.allow_public or any(
            _is_host_match(pattern, host) and (not port or allowed_port in (None, port))
            for pattern, allowed_port in map(_split_host_port, operator_limit.hosts)
        )

    ports = sorted({*list_loopback_ports(policy)} - {*list_loopback_ports(operator_limit)})
    return [
        *(entry for entry in policy.hosts if not is_host_allowed(*_split_host_port(entry))),
        *map(str, ports),
    ]


def _list_host_patterns(policy: NetworkPolicy, port: int) -> Iterator[str]:
    for host, allowed_port in map(_split_host_port, policy.hosts):
        if allowed_port in (None, port):
            yield host
    if port in policy.ports:
        yield "localhost"


def _split_host_port(entry: str) -> tuple[str, int | None]:
    host, _, port = entry.rpartition(":")
    if port.isdecimal() and host and (":" not in host or host.endswith("]")):
        return _normalize_host(host), int(port)
    return _normalize_host(entry), None


def _normalize_host(host: str) -> str:
    name = host.strip("[]").removesuffix(".").lower()
    try:
        return str(_unwrap_ipv4_address(ip_address(name)))
    except ValueError:
        return name


def _is_host_match(pattern: str, host: str) -> bool:
    name = _normalize_host(host)
    return name.endswith(pattern[1:]) if pattern.startswith("*.") else name == pattern


def _unwrap_ipv4_address(address: IpAddress) -> IpAddress:
    """Return the IPv4 address that `address` embeds, or else `address`."""
    if isinstance(address, IPv4Address):
        return address
    if address in ip_network("64:ff9b::/96"):
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_in_ranges(address: IpAddress, ranges: tuple[str, ...]) -> bool:
    return any(address in ip_network(cidr) for cidr in ranges)
