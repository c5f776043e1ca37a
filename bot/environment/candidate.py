"""The output of detection: the ways to test each project, which a proof then chooses from."""

from collections.abc import Collection, Mapping
from copy import replace
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from bot.config.settings import Service


@dataclass(frozen=True)
class Linter:
    """An optional check that the project runs. It is omitted if it, or its `setup`, fails."""

    name: str
    command: str
    setup: tuple[str, ...] = ()


@dataclass(frozen=True)
class Candidate:
    """One way to install and test a project.

    `setup` commands run online in the repository root. The other commands run offline in the
    project's directory, in this order: `build_command`, `linters`, `test_command`.
    """

    # Where the commands come from, for the report: "tox.ini", "Go's conventions".
    origin: str
    test_command: str
    setup: tuple[str, ...] = ()
    build_command: str = ""
    linters: tuple[Linter, ...] = ()
    tools: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    services: tuple[Service, ...] = ()
    # The entries of `tools` and `setup` that imitate CI's machine. The tests may pass without one
    # that cannot be installed.
    optional_requirements: frozenset[str] = frozenset()

    def omit_requirements(self, entries: Collection[str]) -> Candidate:
        """Return a copy without the optional `entries`, nor the services that run such a tool."""
        omitted = self.optional_requirements.intersection(entries)
        return replace(
            self,
            tools=tuple(tool for tool in self.tools if tool not in omitted),
            setup=tuple(command for command in self.setup if command not in omitted),
            services=tuple(
                service for service in self.services if service.run.partition(" ")[0] not in omitted
            ),
            optional_requirements=self.optional_requirements - omitted,
        )


@dataclass(frozen=True)
class ProjectSettings:
    """What a language detects. `candidates` are in order of preference, and empty without tests."""

    candidates: tuple[Candidate, ...]
    # Files that configure the checks, relative to the repository root.
    protected_paths: tuple[str, ...] = ()
    # Whether changes in other directories can break this project, as in a workspace.
    shares_workspace: bool = False


@dataclass(frozen=True)
class DetectedProject:
    language: str
    directory: PurePosixPath
    settings: ProjectSettings
