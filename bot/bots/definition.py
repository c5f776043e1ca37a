"""The data model of a bot's definition file, with its defaults."""

import operator
import re

from msgspec import Struct

from bot.config.settings import PermissionMode

BOTS_DIRECTORY = ".github/proofbot/bots"
BOT_NAME_PATTERN = r"[a-z0-9][a-z0-9_-]{0,39}"
COMPARISON_OPERATORS = frozendict(
    {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}
)


class _DefinitionStruct(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Milestone(_DefinitionStruct, frozen=True):
    id: str
    measure: str
    target: str
    timeout_sec: float = 900

    @property
    def threshold(self) -> float:
        return float(self.target.lstrip("<>= "))

    def is_met_by(self, value: float) -> bool:
        symbol = re.split(r"[^<>=]", self.target)[0]
        return bool(COMPARISON_OPERATORS[symbol](value, self.threshold))


class Goal(_DefinitionStruct, frozen=True):
    id: str
    text: str
    milestones: tuple[Milestone, ...] = ()


class CheckIns(_DefinitionStruct, frozen=True):
    daily: bool = False
    weekly: str = ""
    monthly: int = 0
    at: str = "09:00"
    timezone: str = "UTC"


class Schedule(_DefinitionStruct, frozen=True):
    """A scheduled prompt. Exactly one of `cron`, `every` and `at` is set."""

    id: str
    prompt: str
    cron: str = ""
    every: str = ""
    at: str = ""
    timezone: str = "UTC"


class DailyBudget(_DefinitionStruct, frozen=True):
    day_usd: float = 10


class BotDefinition(_DefinitionStruct, frozen=True):
    """A validated bot definition.

    If `model` or `permissions` is None, the repository config's value applies. If `recipes` is
    None, all bundled recipes are allowed.
    """

    description: str
    rules: tuple[str, ...] = ()
    model: str | None = None
    permissions: PermissionMode | None = None
    recipes: tuple[str, ...] | None = None
    max_workers: int = 3
    budget: DailyBudget = DailyBudget()
    goals: tuple[Goal, ...] = ()
    heartbeat: str = "off"
    check_ins: CheckIns = CheckIns()
    schedules: tuple[Schedule, ...] = ()

    @property
    def milestones(self) -> dict[str, Milestone]:
        """All milestones, keyed by `GOAL/MILESTONE`."""
        return {
            f"{goal.id}/{milestone.id}": milestone
            for goal in self.goals
            for milestone in goal.milestones
        }
