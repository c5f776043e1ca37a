"""A CI job, with the expressions resolved for one matrix combination."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from bot.environment.shell import ROOT_DIRECTORY, ShellCommand, split_commands


@dataclass(frozen=True)
class Step:
    """A `run` step, which has a `script`, or a `uses` step, which has an `action`."""

    script: str = ""
    cwd: PurePosixPath = ROOT_DIRECTORY
    # In lowercase and without its ref: "actions/setup-go".
    action: str = ""
    action_ref: str = ""
    # Values with a secret or an unresolvable expression are absent from `inputs` and `env`.
    inputs: Mapping[str, str] = frozendict()
    # Includes the variables of the workflow and the job.
    env: Mapping[str, str] = frozendict()
    # Whether the step has an unresolvable expression, or another shell and so no `script`.
    is_omitted: bool = False

    @cached_property
    def commands(self) -> list[ShellCommand]:
        return [] if self.is_omitted else split_commands(self.script, self.cwd, self.env)


@dataclass(frozen=True)
class Container:
    """A service container of a job or of a Compose file."""

    name: str
    # Empty for a container that is built, or that this matrix combination disables.
    image: str
    env: Mapping[str, str] = frozendict()
    # The published port for each port of the container.
    ports: Mapping[int, int] = frozendict()


@dataclass(frozen=True)
class Job:
    workflow_path: str
    name: str
    runner: str
    runs_on_linux: bool
    steps: tuple[Step, ...]
    matrix: Mapping[str, object] = frozendict()
    env: Mapping[str, str] = frozendict()
    services: tuple[Container, ...] = ()
    # This job for each other matrix combination, in order of preference.
    variants: tuple[Job, ...] = ()

    @cached_property
    def commands(self) -> list[ShellCommand]:
        return [command for step in self.steps for command in step.commands]

    def list_input_values(self, action: str, name: str) -> list[str]:
        """Return the values of the input `name` of `action`, in every Linux combination."""
        values = (
            line.strip()
            for job in (self, *self.variants)
            for step in job.steps
            if job.runs_on_linux and step.action == action
            for line in step.inputs.get(name, "").splitlines()
        )
        return list(dict.fromkeys(filter(None, values)))
