"""Parses the operator's settings from environment variables."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from bot.config.settings import BudgetConfig, Config
from bot.errors import InputError
from bot.journal.dates import DAY_SEC
from bot.sandbox.command import NetworkPolicy
from bot.sandbox.network_policy import find_disallowed_hosts

ANY_PUBLIC_HOST = "*"


@dataclass(frozen=True)
class OperatorLimits:
    """Upper bounds on the budget, network access and secrets of every repository."""

    budget: BudgetConfig
    network_policy: NetworkPolicy
    # Pairs of a repository glob and the name of a variable that those repositories may use.
    secret_grants: tuple[tuple[str, str], ...]

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> OperatorLimits:
        budget = BudgetConfig(
            read_number_variable(environ, "PROOFBOT_MAX_RUN_USD", float, 25.0),
            read_number_variable(environ, "PROOFBOT_MAX_DAY_USD", float, 100.0),
            read_number_variable(environ, "PROOFBOT_MAX_MONTH_USD", float, 1000.0),
        )
        hosts = read_list_variable(environ, "PROOFBOT_NETWORK", ANY_PUBLIC_HOST)
        ports = (
            parse_positive_number("PROOFBOT_PORTS", port, int)
            for port in read_list_variable(environ, "PROOFBOT_PORTS")
        )
        named_hosts = tuple(host for host in hosts if host != ANY_PUBLIC_HOST)
        network_policy = NetworkPolicy(ANY_PUBLIC_HOST in hosts, named_hosts, tuple(ports))
        grants = read_list_variable(environ, "PROOFBOT_SECRETS")
        return cls(budget, network_policy, tuple(map(_parse_secret_grant, grants)))

    def get_granted_secrets(self, repository: str, environ: Mapping[str, str]) -> dict[str, str]:
        return {
            name: environ[name]
            for pattern, name in self.secret_grants
            if fnmatchcase(repository.lower(), pattern) and name in environ
        }

    def validate_config(self, config: Config) -> Config:
        """Return `config`, or raise InputError if it requests a disallowed host or port.

        Otherwise checks would fail for lack of network access, which would look like a defect in
        the change.
        """
        requested_policy = NetworkPolicy(hosts=config.network, ports=config.ports)
        if disallowed := find_disallowed_hosts(requested_policy, self.network_policy):
            raise InputError(
                f"The config requests {', '.join(disallowed)} under `network` or `ports`, which "
                "this App's operator has not allowed in PROOFBOT_NETWORK or PROOFBOT_PORTS."
            )
        return config


def _parse_secret_grant(grant: str) -> tuple[str, str]:
    pattern, _, name = grant.partition(":")
    if "/" not in pattern or not name.isidentifier():
        # The message omits `grant`, which could be a secret's value.
        raise InputError(
            "Each entry of PROOFBOT_SECRETS must have the form OWNER/REPOSITORY:VARIABLE, "
            "such as acme/shop:DEPLOY_TOKEN or acme/*:NPM."
        )
    return pattern.lower(), name


@dataclass(frozen=True)
class ServerTimings:
    queue_poll_interval_sec: float = 0.2
    heartbeat_interval_sec: float = 2
    # A worker loses its leases after this long without a heartbeat.
    worker_timeout_sec: float = 12
    # How often failed webhook deliveries are recovered and expired data is deleted.
    maintenance_interval_sec: float = 300
    # Bounds of the interval at which GitHub is polled for events that had no webhook.
    min_poll_interval_sec: float = 600
    max_poll_interval_sec: float = 6 * 3600
    # How long a repository's mirror and environments stay on a worker's disk.
    cache_ttl_sec: float = 7 * DAY_SEC

    def compute_poll_interval(self, idle_sec: float) -> float:
        """Return an interval that grows with `idle_sec`, to stay within GitHub's rate limit."""
        return min(max(idle_sec / 2, self.min_poll_interval_sec), self.max_poll_interval_sec)


@dataclass(frozen=True)
class ServerSettings:
    app_id: str
    private_key_file: Path
    # Lowercase logins. If empty, only the App's owner is allowed.
    allowed_accounts: frozenset[str]
    public_url: str
    database_url: str
    concurrency: int
    retention_sec: float
    operator_limits: OperatorLimits

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> ServerSettings:
        public_url = environ.get("PROOFBOT_PUBLIC_URL", "").strip()
        database_url = environ.get("PROOFBOT_DATABASE_URL", "").strip()
        if database_url and not database_url.startswith("postgres"):
            raise InputError(
                "PROOFBOT_DATABASE_URL must start with postgresql://. Unset it to use SQLite."
            )
        return cls(
            app_id=read_required_variable(environ, "PROOFBOT_APP_ID"),
            private_key_file=Path(
                read_required_variable(environ, "PROOFBOT_PRIVATE_KEY_FILE")
            ).expanduser(),
            allowed_accounts=frozenset(
                map(str.lower, read_list_variable(environ, "PROOFBOT_ACCOUNTS"))
            ),
            public_url=public_url and parse_base_url("PROOFBOT_PUBLIC_URL", public_url),
            database_url=database_url,
            concurrency=read_number_variable(environ, "PROOFBOT_CONCURRENCY", int, 8),
            retention_sec=read_number_variable(environ, "PROOFBOT_RETENTION_DAYS", float, 30.0)
            * DAY_SEC,
            operator_limits=OperatorLimits.from_environment(environ),
        )

    def read_private_key(self) -> str:
        try:
            return self.private_key_file.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(f"Cannot read PROOFBOT_PRIVATE_KEY_FILE: {error.strerror}.") from None


def read_required_variable(environ: Mapping[str, str], name: str) -> str:
    if value := environ.get(name, "").strip():
        return value
    raise InputError(f"{name} is not set. `proofbot app create` registers an App and stores it.")


def parse_base_url(name: str, url: str) -> str:
    """Return `url` without a trailing slash. Raise InputError, citing `name`, if invalid."""
    if not re.fullmatch(r"https?://[\w.:\[\]-]+/?", url):
        raise InputError(f"{name} must be a URL like https://proofbot.example, got {url!r}.")
    return url.removesuffix("/")


def read_list_variable(environ: Mapping[str, str], name: str, default: str = "") -> list[str]:
    """Split the variable `name` at commas and whitespace. Use `default` if it is empty."""
    return (environ.get(name, "").strip() or default).replace(",", " ").split()


def read_number_variable[Number: (int, float)](
    environ: Mapping[str, str], name: str, number_type: type[Number], default: Number
) -> Number:
    text = environ.get(name, "").strip()
    return parse_positive_number(name, text, number_type) if text else default


def parse_positive_number[Number: (int, float)](
    name: str, text: str, number_type: type[Number]
) -> Number:
    try:
        if 0 < (value := number_type(text)) < math.inf:
            return value
    except ValueError:
        pass
    type_name = "integer" if number_type is int else "number"
    raise InputError(f"{name} must be a positive {type_name}, got {text!r}.")
