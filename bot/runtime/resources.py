"""The resources that this process provides to every run: state directory, sandbox and model."""

import os
import tempfile
from collections.abc import Callable, Mapping
from copy import replace
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

lazy import platformdirs

from bot.config.settings import BudgetConfig, Config
from bot.digests import compute_short_digest
from bot.engine.budget.ledger import Ledger
from bot.engine.run import Run
from bot.engine.run_context import RunServices
from bot.errors import InputError
from bot.git.mirror import Mirror
from bot.git.upstream.protocol import RootUpstream
from bot.masking import register_secret
from bot.model.claude import ClaudeModel
from bot.model.credentials import SECRET_VARIABLES
from bot.recipe.plan import Plan
from bot.sandbox.command import Sandbox
from bot.sandbox.live_output import LineWriter, discard_line
from bot.sandbox.selection import open_sandbox

# Variables with these prefixes are never provided, even if a config lists them under `secrets`.
RESERVED_VARIABLE_PREFIXES = ("PROOFBOT_", "ANTHROPIC_", "ACTIONS_", "GITHUB_TOKEN", "GH_TOKEN")
CREDENTIAL_VARIABLES = (*SECRET_VARIABLES, "GITHUB_TOKEN", "GH_TOKEN")


def ensure_state_directory(environ: Mapping[str, str]) -> Path:
    """Create and return the state directory. Raise InputError if it is not writable."""
    if configured_path := environ.get("PROOFBOT_HOME"):
        directory = Path(configured_path).expanduser().resolve()
    else:
        directory = platformdirs.user_state_path("proofbot").resolve()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        hint = "Set PROOFBOT_HOME to a writable directory."
        raise InputError(f"Cannot store state in {directory}: {error.strerror}. {hint}") from error
    return directory


@dataclass(frozen=True)
class HostResources:
    """Creates the `RunServices` of each run, passing on `max_wait_sec` and `operator_limit`."""

    state_directory: Path
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ)
    max_wait_sec: float = 0
    operator_limit: BudgetConfig | None = None
    # A job on GitHub uses one mirror, even if the repository was renamed after a run started.
    has_one_repository: bool = field(default=False, kw_only=True)
    # Shows the output of setup while it runs.
    write_output: LineWriter = field(default=discard_line, kw_only=True)
    # Replaces the caches in a run's services. It also receives the scratch directory's name.
    attach_cache: Callable[[RunServices, str], RunServices] = field(
        default=lambda services, _scratch_name: services, kw_only=True
    )

    def __post_init__(self) -> None:
        # Register them now, so that they are masked in data stored before their first use.
        for name in CREDENTIAL_VARIABLES:
            register_secret(self.environ.get(name, ""))

    @cached_property
    def model(self) -> ClaudeModel:
        return ClaudeModel(self.environ)

    @property
    def has_model(self) -> bool:
        try:
            self.model.validate_credentials()
        except InputError:
            return False
        return True

    @property
    def github_token(self) -> str:
        return self.environ.get("GITHUB_TOKEN") or self.environ.get("GH_TOKEN", "")

    def get_state_path(self, kind: str, name: str) -> Path:
        """Return a path under the directory `kind`. `name` is hashed, since it may be any text."""
        return self.state_directory / kind / compute_short_digest(os.fsencode(name))

    def open_mirror(self, repository: str) -> Mirror:
        return Mirror(self.get_state_path("mirrors", "" if self.has_one_repository else repository))

    def prepare_for_plan(self, plan: Plan, *, scripted: bool, unconfined: bool) -> Sandbox:
        """Return the sandbox for `plan`, and start the slow import of the model's SDK.

        Raise InputError if `plan` cannot run on this host.
        """
        if plan.needs_model and not scripted:
            self.model.validate_credentials()
            self.model.preload_sdk()
        return _get_sandbox(unconfined)

    def register_secrets(self, config: Config) -> None:
        """Mask the secrets of `config` from now on, whether or not a command receives them."""
        for value in self.get_secrets(config).values():
            register_secret(value)

    def get_secrets(self, config: Config) -> dict[str, str]:
        """Return the value of each variable that `config` lists under `secrets`."""
        names = (name for name in config.secrets if not name.startswith(RESERVED_VARIABLE_PREFIXES))
        return {name: self.environ[name] for name in names if name in self.environ}

    def list_credentials(self, plan: Plan) -> list[str]:
        """Return the values of the config's secrets and of Proofbot's own."""
        host_credentials = (self.environ.get(name, "") for name in CREDENTIAL_VARIABLES)
        return [*self.get_secrets(plan.config).values(), *filter(None, host_credentials)]

    def create_run_services(self, run: Run, ledger: Ledger, upstream: RootUpstream) -> RunServices:
        start_event = run.start_event
        services = self.create_services(
            start_event.origin.repository,
            run.id,
            ledger,
            upstream,
            unconfined=start_event.unconfined,
        )
        return replace(services, secrets=self.get_secrets(run.plan.config))

    def create_services(
        self,
        repository: str,
        scratch_name: str,
        ledger: Ledger,
        upstream: RootUpstream,
        *,
        unconfined: bool = False,
    ) -> RunServices:
        """Return services without secrets. `scratch_name` names the scratch directory."""
        services = RunServices(
            mirror=self.open_mirror(repository),
            upstream=upstream,
            sandbox=_get_sandbox(unconfined),
            model=self.model,
            ledger=ledger,
            environment_cache=self.get_state_path("environments", repository),
            scratch_directory=self.state_directory / "work" / scratch_name,
            tools_directory=self.state_directory / "tools",
            operator_limit=self.operator_limit,
            max_wait_sec=self.max_wait_sec,
            write_output=self.write_output,
        )
        return self.attach_cache(services, scratch_name)


@cache
def _get_sandbox(unconfined: bool) -> Sandbox:
    return open_sandbox(unconfined=unconfined)
