"""Detects the tests of a project in any other language, from its CI steps and its Makefile."""

import re
from copy import replace

from bot.environment.candidate import Candidate, ProjectSettings
from bot.environment.command_kinds import OTHER_LANGUAGE, get_test_language
from bot.environment.entry_points import iter_entry_point_candidates
from bot.environment.makefile import MAKEFILE_NAMES, read_make_targets
from bot.environment.project import Project

NAME = OTHER_LANGUAGE
TOOLS_BY_PROGRAM = frozendict(
    {name: name for name in ("cmake", "deno", "lua", "make", "meson", "ninja", "perl", "php")}
    | {"bats": "bats-core", "phpunit": "php", "prove": "perl", "zig": "zig"}
)
TEST_FILE_PATTERNS_BY_COMMAND = frozendict(
    {
        "bats test": r"test/[^/]+\.bats",
        "bats tests": r"tests/[^/]+\.bats",
        "prove -lr t": r"t/.+\.t",
    }
)


def has_own_test_runner(project: Project) -> bool:
    """Return whether CI runs the test runner of a language that has no module.

    Deno does not count, because it runs the code of a Node.js project.
    """
    commands = (command for command in project.ci_commands if command.program != "deno")
    return OTHER_LANGUAGE in map(get_test_language, commands)


def detect_settings(project: Project) -> ProjectSettings:
    make_scripts = read_make_targets(project)
    candidates = []
    conventions = (
        Candidate("the test files", command)
        for command, pattern in TEST_FILE_PATTERNS_BY_COMMAND.items()
        if any(re.fullmatch(pattern, path) for path in project.paths)
    )
    for candidate in (*iter_entry_point_candidates(project, NAME), *conventions):
        words = re.findall(r"[\w.-]+", " ".join((*candidate.setup, candidate.test_command)))
        if "make" in words:
            words += " ".join(make_scripts.get(word, "") for word in words).split()
        tools = dict.fromkeys(filter(None, map(TOOLS_BY_PROGRAM.get, words)))
        candidates.append(replace(candidate, tools=tuple(tools)))
    return ProjectSettings(tuple(candidates), project.list_existing_paths(*MAKEFILE_NAMES))
