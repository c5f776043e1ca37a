"""Config types and their defaults. A run stores its config in its journal."""

from typing import Literal

from msgspec import Struct, field

PermissionMode = Literal["normal", "reads", "trust"]

DEFAULT_MODEL = "claude-sonnet-5-6"
ALWAYS_PROTECTED_PATTERNS = (".github/**", ".kiro/**")
# The default port of each built-in service type.
SERVICE_PORTS = frozendict(postgresql=5432, redis=6379, mysql=3306, mongodb=27017)


class Check(Struct, frozen=True):
    """A command that the runtime executes to verify a tree."""

    name: str
    run: str
    cwd: str = "."
    paths: tuple[str, ...] = ()
    timeout_sec: float = 900
    retries: int = 0


class CiCheck(Struct, frozen=True):
    """The repository's CI jobs whose names match `pattern`."""

    name: str
    pattern: str
    paths: tuple[str, ...] = ()
    timeout_sec: float = 6 * 3600


class Service(Struct, frozen=True):
    """A server that runs beside a checkout's commands: a built-in `type`, or the command `run`."""

    name: str
    type: str = ""
    run: str = ""
    # 0 selects the default port of `type`.
    port: int = 0

    @property
    def effective_port(self) -> int:
        return self.port or SERVICE_PORTS[self.type]


class BudgetConfig(Struct, frozen=True):
    run_usd: float = 5
    day_usd: float = 20
    month_usd: float = 200


class TriggerConfig(Struct, frozen=True):
    """The recipe that each event type starts, or None to ignore the event."""

    pull_request: str | None = "review"
    ci_failure: str | None = None
    labels: dict[str, str] = field(default_factory=lambda: {"proofbot": "implement"})


class Config(Struct, frozen=True):
    setup: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    ci_checks: tuple[CiCheck, ...] = ()
    protect: tuple[str, ...] = ALWAYS_PROTECTED_PATTERNS
    ignore: tuple[str, ...] = ()
    model: str = DEFAULT_MODEL
    models: dict[str, str] = {}
    budget: BudgetConfig = BudgetConfig()
    permissions: PermissionMode = "trust"
    blocked_commands: tuple[str, ...] = ()
    network: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    secrets: tuple[str, ...] = ()
    trusted_bots: tuple[str, ...] = ()
    triggers: TriggerConfig = TriggerConfig()
    tools: tuple[str, ...] = ()
    services: tuple[Service, ...] = ()
    env: dict[str, str] = {}
