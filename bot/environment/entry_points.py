"""Finds the commands with which a project's CI and Makefile run its tests and linters."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from copy import replace
from dataclasses import dataclass

from bot.environment.candidate import Candidate
from bot.environment.ci.job import Job
from bot.environment.command_kinds import (
    ANY_LANGUAGE,
    OTHER_LANGUAGE,
    UNAVAILABLE_TEXT_PATTERN,
    get_test_language,
    is_build_command,
    is_install_command,
    is_reusable_command,
    strip_launchers,
)
from bot.environment.makefile import read_make_targets
from bot.environment.project import Project
from bot.environment.rewriting import is_rewriting_command
from bot.environment.shell import ShellCommand, split_commands

SPECIAL_TEST_PATTERN = re.compile(
    r"lint|format|style|typ(es?|ing)\b|mypy|\bdocs?\b|e2e|end.to.end|browser|integration|smoke"
    r"|nightly|miri|msrv|minim|fuzz|bench|saniti[sz]|valgrind|cross|wasm|downstream"
    r"|legacy|canary|compat|experimental|\bdist\b|distribut|publish|example|action|security",
    re.IGNORECASE,
)
# Their modules convert CI's commands themselves, and know which of them are unusable.
CI_READING_LANGUAGES = ("python", "node")
MAKE_TEST_TARGETS = ("test", "tests", "check")


@dataclass(frozen=True)
class CiTestRun:
    job: Job
    command: ShellCommand

    @property
    def earlier_commands(self) -> list[ShellCommand]:
        return self.job.commands[: self.job.commands.index(self.command)]

    @property
    def is_special(self) -> bool:
        """Whether a name suggests that these are not the project's main tests."""
        description = f"{self.job.workflow_path} {self.job.name} {self.command.text}"
        return bool(SPECIAL_TEST_PATTERN.search(description))


def find_ci_test_run(project: Project, language: str) -> CiTestRun | None:
    """Return the CI command that is most likely to run the main `language` tests of `project`."""
    runs = [
        CiTestRun(job, command)
        for job in project.ci_jobs
        for command in job.commands
        if _is_test_of_language(command, language)
    ]
    own_runs = [run for run in runs if _runs_in_project(run.command, project)]
    inherited_runs = [run for run in runs if run.command.cwd in project.directory.parents]
    return min(
        own_runs or inherited_runs, key=lambda run: _rank_test_run(run, language), default=None
    )


def find_project_command(project: Project, pattern: str) -> ShellCommand | None:
    """Return the first reusable command of CI or the Makefile that starts with `pattern`."""
    scripts = read_make_targets(project).values()
    commands = [*project.ci_commands, *(c for script in scripts for c in split_commands(script))]
    matches = (command for command in commands if re.match(pattern, strip_launchers(command)))
    return next(filter(is_reusable_command, matches), None)


def iter_entry_point_candidates(
    project: Project, language: str, template: Candidate | None = None
) -> Iterator[Candidate]:
    """Yield candidates that repeat CI's commands and the Makefile's test target.

    They install the project as `template` does, or else as CI does.
    """
    run = find_ci_test_run(project, language)
    earlier_commands = run.earlier_commands if run else []
    preparations = [c for c in earlier_commands if _runs_in_project(c, project)]
    installs = [c for c in preparations if is_install_command(c) and is_reusable_command(c)]
    setup = (project.build_setup_command(_join_commands([c], project)) for c in installs)
    template = replace(template or Candidate("", "", tuple(setup)), build_command="")
    is_known = (
        language in CI_READING_LANGUAGES and run and get_test_language(run.command) == language
    )
    if run and not is_known and _runs_in_project(run.command, project):
        # One check, because a later check does not see unignored build output.
        commands = [*filter(is_build_command, preparations), run.command]
        if all(map(is_reusable_command, commands)):
            test_command = _join_commands(commands, project)
            yield replace(template, origin=run.job.workflow_path, test_command=test_command)
    if target := _find_make_test_target(project, language):
        yield replace(template, origin="Makefile", test_command=f"make {target}")


def _find_make_test_target(project: Project, language: str) -> str:
    scripts = read_make_targets(project)
    for target in filter(scripts.__contains__, MAKE_TEST_TARGETS):
        script = scripts[target]
        tests = list(filter(get_test_language, split_commands(script)))
        is_relevant = not tests or any(_is_test_of_language(test, language) for test in tests)
        is_unusable = is_rewriting_command(script) or UNAVAILABLE_TEXT_PATTERN.search(script)
        if is_relevant and not is_unusable:
            return target
    return ""


def _is_test_of_language(command: ShellCommand, language: str) -> bool:
    """A project of no known language may use any runner, as a shell script tested by pytest."""
    test_language = get_test_language(command)
    return bool(test_language) and (
        test_language in (language, ANY_LANGUAGE) or language == OTHER_LANGUAGE
    )


def _rank_test_run(run: CiTestRun, language: str) -> tuple[bool, ...]:
    return (
        get_test_language(run.command) not in (language, ANY_LANGUAGE),
        run.is_special,
        "test" not in run.job.name.lower(),
        # Variables of the step itself often select a variant of the tests.
        len(run.command.env) > len(run.job.env) and not run.job.services,
    )


def _runs_in_project(command: ShellCommand, project: Project) -> bool:
    """Return whether `command` runs in the directory of `project`, or in one that CI creates."""
    if not command.cwd.is_relative_to(project.directory):
        return False
    name = str(command.cwd.relative_to(project.directory))
    return not (name.startswith(("..", "~")) or "$" in name or project.has_directory(name))


def _join_commands(commands: Iterable[ShellCommand], project: Project) -> str:
    return " && ".join(
        command.text
        if (path := posixpath.relpath(command.cwd, project.directory)) == "."
        else f"(cd {shlex.quote(f'./{path}')} && {command.text})"
        for command in commands
    )
