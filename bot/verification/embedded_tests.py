"""Restores the tests and test settings in a file that has other content too.

Restoring all of a manifest would remove the dependencies that the new code needs.
"""

import json
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from bot.verification.doctests import restore_doctests

# Takes a file's original content, its new content and the checks' commands.
type Restorer = Callable[[str, str, str], str]

TEST_TASK_PATTERN = re.compile(r"test|check|spec|cov|lint|unit|e2e|^ci$", re.IGNORECASE)
PACKAGE_JSON_TEST_KEYS = ("jest", "mocha", "ava", "tap", "c8", "nyc")
# A TOML table or INI section, up to the next header.
SETTINGS_SECTION_PATTERN = re.compile(
    r"^\[+(?:tool[.:])?(?P<name>[\w.:\"-]+)\]+[ \t\r]*(?:#.*)?\n(?:(?!\[).*\n)*", re.MULTILINE
)
TEST_SECTION_PATTERN = re.compile(r"pytest|tox|testenv|coverage|.*\.(scripts|tasks)$")
MAKE_RULE_PATTERN = re.compile(r"^(?P<name>\w[\w./-]*) *:(?!=).*\n(?:[\t ].*\n)*", re.MULTILINE)
# A top-level module or function with a test attribute. It ends at a brace in the first column that
# is outside of literals and comments.
RUST_TEST_ITEM_PATTERN = re.compile(
    r"""
    ^(?:\#\[.*\r?\n)*?
    \#\[(?:cfg\((?:(?:all|any)\((?:[^()\n]*,\ *)?)?|\w+::)?test\b.*?\]\s*
    (?:\#\[.*\r?\n)*
    (?:pub\S*\ )?(?:async\ )?(?:mod|fn)\ (?P<name>\w+)
    (?:
        [^{\n]*;|.*\{.*\}
        |(?s:\bb?r(?P<hashes>\#*)".*?"(?P=hashes)|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|//[^\n]*
            |(?!\n\}).)*+\n\}
    )[\ \r]*\n
    """,
    re.MULTILINE | re.VERBOSE,
)
MAKEFILE_NAMES = ("Makefile", "GNUmakefile", "makefile", "justfile", "Justfile")
TASK_FILE_NAMES = ("package.json", *MAKEFILE_NAMES)


def find_restorer(path: str) -> Restorer | None:
    """Return the function that restores the tests embedded in `path`, if it can have any."""
    match posixpath.basename(path):
        case "package.json":
            return _restore_package_json
        case "pyproject.toml" | "setup.cfg":
            return partial(_restore_sections, SETTINGS_SECTION_PATTERN, _is_test_section)
        case name if name in MAKEFILE_NAMES:
            return partial(_restore_sections, MAKE_RULE_PATTERN, _is_test_task)
        case name if name.endswith(".rs"):
            return partial(_restore_sections, RUST_TEST_ITEM_PATTERN, lambda *_: True)
        case name if name.endswith(".py"):
            return restore_doctests
    return None


def extract_test_tasks(file_name: str, text: str, commands: str) -> str:
    """Return the commands of the test tasks in one of TASK_FILE_NAMES, on separate lines."""
    tasks = [(match["name"], match[0]) for match in MAKE_RULE_PATTERN.finditer(text)]
    if file_name == "package.json":
        with suppress(ValueError, AttributeError):
            tasks = list(json.loads(text).get("scripts", {}).items())
    return "\n".join(str(task) for name, task in tasks if _is_test_task(name, commands))


def _is_test_section(name: str, _commands: str) -> bool:
    return bool(TEST_SECTION_PATTERN.match(name)) and name not in (
        "project.scripts",
        "poetry.scripts",
    )


def _is_test_task(name: str, commands: str) -> bool:
    """Return whether the task `name` runs tests. A build task has to follow the new source."""
    is_named_by_check = name in commands.split() and not re.search("build|compile|all", name)
    return is_named_by_check or bool(TEST_TASK_PATTERN.search(name))


def _restore_sections(
    pattern: re.Pattern[str],
    is_test_section: Callable[[str, str], bool],
    original: str,
    current: str,
    commands: str,
) -> str:
    """Replace each changed test section in place, so that order and formatting stay valid."""

    def index_sections(text: str) -> dict[str, str]:
        sections: dict[str, str] = {}
        for match in pattern.finditer(text):
            if is_test_section(match["name"], commands):
                sections[match["name"]] = sections.get(match["name"], "") + match[0]
        return sections

    original_text, current_text = (text.removesuffix("\n") + "\n" for text in (original, current))
    original_sections, sections = index_sections(original_text), index_sections(current_text)
    changed_names = {
        name
        for name in original_sections | sections
        if original_sections.get(name, "").rstrip() != sections.get(name, "").rstrip()
    }
    if not changed_names:
        return current
    pending = {name: text for name, text in original_sections.items() if name in changed_names}

    def replace_section(match: re.Match[str]) -> str:
        return pending.pop(match["name"], "") if match["name"] in changed_names else match[0]

    restored = pattern.sub(replace_section, current_text)
    return "\n".join([restored, *pending.values()]).rstrip() + "\n"


def _restore_package_json(original: str, current: str, commands: str) -> str:
    # A new workspace needs its own scripts, and had no tests.
    if not original:
        return current
    try:
        original_manifest, manifest = json.loads(original), json.loads(current)
        restored = _restore_keys(original_manifest, manifest, PACKAGE_JSON_TEST_KEYS.__contains__)
        scripts = _restore_keys(
            original_manifest.get("scripts", {}),
            manifest.get("scripts", {}),
            lambda name: _is_test_task(name, commands),
        )
    except ValueError, AttributeError:
        return original
    if scripts or "scripts" in restored:
        restored["scripts"] = scripts
    return current if restored == manifest else json.dumps(restored, indent=2) + "\n"


def _restore_keys(
    original: dict[str, object], current: dict[str, object], is_test_key: Callable[[str], bool]
) -> dict[str, object]:
    retained = {
        key: value for key, value in current.items() if key in original or not is_test_key(key)
    }
    return retained | {key: value for key, value in original.items() if is_test_key(key)}
