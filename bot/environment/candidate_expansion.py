"""Adds what is common to all languages to their candidates: services, variables and fallbacks."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from copy import replace

from bot.environment.candidate import Candidate
from bot.environment.ci.browsers import iter_browser_installs
from bot.environment.ci.system_packages import list_system_tools
from bot.environment.ci.variables import filter_plain_variables
from bot.environment.command_kinds import is_reusable_command, strip_launchers
from bot.environment.entry_points import (
    CiTestRun,
    find_ci_test_run,
    iter_entry_point_candidates,
)
from bot.environment.project import Project
from bot.environment.service_detection import (
    DetectedServices,
    detect_ci_services,
    guess_services,
)
from bot.environment.shell import ShellCommand, split_commands

# Each candidate costs a setup and a test run.
MAX_CANDIDATE_COUNT = 4
MIGRATION_PATTERN = re.compile(
    r"(alembic upgrade|flask db upgrade|prisma (migrate deploy|db push)|knex migrate:latest"
    r"|(rails|rake) db:[\w:]+|(npm|pnpm|yarn|bun)( run)? (db:)?migrat[\w:]+)( [\w:=./-]+)*"
)


def expand_candidates(
    project: Project, language: str, candidates: Sequence[Candidate]
) -> tuple[Candidate, ...]:
    """Return the candidates to prove, in order, given those that `language` detected."""
    plain_candidates = [*candidates, *iter_entry_point_candidates(project, language, candidates[0])]
    run = find_ci_test_run(project, language)
    first, *fallbacks = _remove_duplicates(
        [
            _add_ci_settings(project, candidate, run) if run else candidate
            for candidate in plain_candidates
        ]
    )
    if not first.services and (guess := guess_services(project)).services:
        # A guessed service is only kept if the tests need it.
        fallbacks = [_add_services(candidate, guess) for candidate in (first, *fallbacks)]
    # CI's settings can be the cause of a failure, so one candidate has none of them.
    fallbacks.insert(MAX_CANDIDATE_COUNT - 2, candidates[0])
    return tuple(_remove_duplicates([first, *fallbacks])[:MAX_CANDIDATE_COUNT])


def _add_ci_settings(project: Project, candidate: Candidate, run: CiTestRun) -> Candidate:
    services = detect_ci_services(run.job, filter_plain_variables(run.command.env))
    if not services.services and any(map(_starts_compose_services, run.earlier_commands)):
        guess = guess_services(project)
        services = replace(guess, env={**guess.env, **services.env})
    if run.is_special and not services.services:
        return candidate
    migrations = _list_migration_commands(project, run) if services.services else []
    test_command = " && ".join(
        [
            *(text for text in migrations if text not in candidate.test_command),
            candidate.test_command,
        ]
    )
    own_commands = (command for command in run.earlier_commands if command.cwd == run.command.cwd)
    candidate = _add_optional_requirements(
        replace(candidate, test_command=test_command),
        list_system_tools(run.job),
        [_build_browser_setup(project, text) for text in iter_browser_installs(own_commands)],
    )
    return _add_services(candidate, services)


def _build_browser_setup(project: Project, command: str) -> str:
    """Only the root's `.venv` and `node_modules` are on PATH."""
    prefix = (
        'PATH="$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH" ' if project.directory.parts else ""
    )
    return project.build_setup_command(prefix + command)


def _add_optional_requirements(
    candidate: Candidate, tools: Iterable[str], setup: Sequence[str] = ()
) -> Candidate:
    new_tools = [tool for tool in dict.fromkeys(tools) if tool not in candidate.tools]
    return replace(
        candidate,
        tools=(*candidate.tools, *new_tools),
        setup=(*candidate.setup, *setup),
        optional_requirements=candidate.optional_requirements.union(new_tools, setup),
    )


def _starts_compose_services(command: ShellCommand) -> bool:
    return bool(re.match(r"docker[ -]compose (.* )?up\b", " ".join(command.arguments)))


def _list_migration_commands(project: Project, run: CiTestRun) -> list[str]:
    """Return CI's commands that create the schema, which an empty service lacks."""
    commands = (command for command in run.earlier_commands if command.cwd == run.command.cwd)
    expanded_commands = (inner for outer in commands for inner in _expand_script(project, outer))
    texts = map(strip_launchers, filter(is_reusable_command, expanded_commands))
    return [
        f"bundle exec {text}" if text.startswith(("rails", "rake")) else text
        for text in texts
        if MIGRATION_PATTERN.fullmatch(text)
    ]


def _expand_script(project: Project, command: ShellCommand) -> list[ShellCommand]:
    """Return the commands of the shell script that `command` runs, or else `command`."""
    path = next((argument for argument in command.arguments if argument.endswith(".sh")), "")
    script = project.repository_files.read_text(posixpath.normpath(command.cwd / path))
    return split_commands(script, command.cwd) if script else [command]


def _add_services(candidate: Candidate, detected: DetectedServices) -> Candidate:
    if not candidate.services:
        candidate = replace(candidate, services=detected.services)
        candidate = _add_optional_requirements(candidate, detected.tools)
    return replace(candidate, env={**detected.env, **candidate.env})


def _remove_duplicates(candidates: Sequence[Candidate]) -> list[Candidate]:
    contents = [replace(candidate, origin="") for candidate in candidates]
    return [c for index, c in enumerate(candidates) if contents[index] not in contents[:index]]
