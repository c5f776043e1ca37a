"""Parses the commands that run package scripts: `npm run`, `run-s`, `turbo` and the like."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from bot.environment.languages.node.manifest import read_manifest
from bot.environment.languages.node.package_manager import MANAGER_NAMES
from bot.environment.project import Project

TASK_RUNNERS = ("turbo", "nx", "lerna")
SCRIPT_SEQUENCERS = ("npm-run-all", "npm-run-all2", "run-s", "run-p", "concurrently")
RUN_KEYWORDS = frozenset({"run", "run-script", "run-many", "affected"})
RECURSIVE_KEYWORDS = frozenset({"workspaces", "foreach", "recursive"})
RECURSIVE_OPTIONS = frozenset({"-r", "--recursive", "--workspaces", "-ws", "--ws"})
# The options that take a value, and what the value is.
VALUE_KIND_BY_OPTION = frozendict(
    dict.fromkeys(("--filter", "-F", "--workspace", "workspace", "--scope", "--include"), "filter")
    | dict.fromkeys(("--exclude", "--ignore"), "exclusion")
    | dict.fromkeys(("-C", "--dir", "--prefix", "--cwd"), "directory")
    | dict.fromkeys(("--target", "--targets"), "target")
    | dict.fromkeys(("--concurrency", "--workspace-concurrency", "--jobs", "-j"), "other")
)
VALUE_KIND_BY_PROGRAM_OPTION = frozendict({("npm", "-w"): "filter", ("nx", "-t"): "target"})


@dataclass(frozen=True)
class ScriptCall:
    # Script names, globs such as `test:*`, or pnpm's `/regex/`.
    name_patterns: tuple[str, ...]
    # Appended to the script.
    arguments: tuple[str, ...] = ()
    directory: str = "."
    is_recursive: bool = False
    # Names or paths of workspace members, with `!` before those that are excluded.
    filters: tuple[str, ...] = ()

    def select_scripts(self, names: Sequence[str]) -> list[str]:
        return [
            name for pattern in self.name_patterns for name in names if _is_match(name, pattern)
        ]

    def select_members(self, root: Project, members: Sequence[Project]) -> list[Project]:
        included = [text for text in self.filters if not text.startswith("!")] or ["*"]
        excluded = [text[1:] for text in self.filters if text.startswith("!")]
        return [
            member
            for member in members
            if any(_is_selected(root, member, text) for text in included)
            and not any(_is_selected(root, member, text) for text in excluded)
        ]


def parse_script_call(program: str, arguments: Sequence[str]) -> ScriptCall | None:
    """Return the scripts that `program` may run with `arguments`. They need not exist."""
    if program == "node" and arguments[:1] == ("--run",):
        return ScriptCall(tuple(arguments[1:2]))
    is_bun_subcommand = program == "bun" and arguments[:1] in (("test",), ("build",))
    if program not in (*MANAGER_NAMES, *TASK_RUNNERS) or is_bun_subcommand:
        return None
    return _parse_run_arguments(program, list(arguments))


def list_nested_commands(program: str, arguments: Sequence[str]) -> list[str]:
    """Return the commands that `program` takes as `arguments`."""
    operands = [argument for argument in arguments if not argument.startswith("-")]
    if program == "concurrently":
        commands = (re.sub(r"^(npm|pnpm|yarn|bun):", r"\1 run ", operand) for operand in operands)
        return [command for command in commands if " " in command]
    if program in SCRIPT_SEQUENCERS:
        return [f"npm run {operand}" for operand in operands if not operand.isdecimal()]
    return operands[:1] if program in ("sh", "bash") and "-c" in arguments else []


def _parse_run_arguments(program: str, words: list[str]) -> ScriptCall:
    is_recursive = program in TASK_RUNNERS
    # The other programs pass everything after the script's name to the script.
    has_trailing_options = is_recursive or program == "npm"
    names: list[str] = []
    values: dict[str, list[str]] = defaultdict(list)
    while words and words[0] != "--" and (has_trailing_options or not names):
        word = words.pop(0)
        option, has_value, value = word.partition("=")
        kind = VALUE_KIND_BY_PROGRAM_OPTION.get((program, option), VALUE_KIND_BY_OPTION.get(option))
        if kind:
            values[kind].append(value if has_value or not words else words.pop(0))
        elif word in RECURSIVE_OPTIONS | RECURSIVE_KEYWORDS:
            is_recursive = True
        elif not word.startswith("-") and word not in RUN_KEYWORDS:
            names.append("test" if (program, word) == ("npm", "t") else word)
    names += (name for text in values["target"] for name in text.split(","))
    filters = (*values["filter"], *(f"!{text}" for text in values["exclusion"]))
    return ScriptCall(
        tuple(names if program in TASK_RUNNERS else names[:1]),
        tuple(word for word in words if word != "--"),
        next(iter(values["directory"]), "."),
        is_recursive or bool(filters),
        filters,
    )


def _is_match(name: str, pattern: str) -> bool:
    if re.fullmatch("/.+/", pattern):
        try:
            return bool(re.search(pattern[1:-1], name))
        except re.error:  # JavaScript has syntax that Python lacks.
            return False
    # In a glob, `:` separates names as `/` separates directories.
    is_same_depth = "**" in pattern or name.count(":") == pattern.count(":")
    return is_same_depth and fnmatchcase(name, pattern)


def _is_selected(root: Project, member: Project, filter_text: str) -> bool:
    # `...` and `^` add a member's dependencies or dependents.
    pattern = re.sub(r"\.\.\.|[{}^]", "", filter_text).removeprefix("./").removesuffix("/")
    name = read_manifest(member)["name"].text
    path = member.directory.relative_to(root.directory)
    identifiers = (name, name.rpartition("/")[2], str(path), str(path.parent))
    return any(fnmatchcase(identifier, pattern) for identifier in identifiers)
