"""Selects the major version of Node.js. conda-forge lacks many minor and patch releases."""

import operator
import re
from collections.abc import Iterator, Sequence

from bot.environment.ci.job import Job
from bot.environment.languages.node.manifest import read_manifest
from bot.environment.project import Project
from bot.environment.tool_versions import list_ci_versions, read_pinned_version
from bot.environment.versions import parse_version

VERSION_FILES = (".nvmrc", ".node-version")
SETUP_NODE_INPUT = ("actions/setup-node", "node-version")
MAJOR_BY_LTS_NAME = frozendict(
    dubnium=10, erbium=12, fermium=14, gallium=16, hydrogen=18, iron=20, jod=22, krypton=24
)
LATEST_LTS_MAJOR = 26
OLDEST_SUPPORTED_MAJOR = 10
# Old enough for the test runners that later releases break, and new enough for current packages.
COMPATIBLE_MAJOR = 22
FLOATING_ALIAS_PATTERN = re.compile(r"lts(/.*)?|node|latest|current|stable|\*", re.IGNORECASE)
COMPARATOR_PATTERN = re.compile(r"([<>]=?)?\s*[=v^~]*(\d{1,9})((?:\.[\dx*]+)*)")
OPERATORS = frozendict({">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt})


def select_node_major(project: Project, test_job: Job | None) -> int | None:
    """Return the version that `project` uses, or None if it names none."""
    if named_major := _select_named_major(project, test_job):
        return named_major
    version_range = _read_engines_range(project)
    texts = [*_iter_pinned_versions(project), *list_ci_versions(project, *SETUP_NODE_INPUT)]
    if not version_range and not any(map(FLOATING_ALIAS_PATTERN.fullmatch, texts)):
        return None
    majors = range(LATEST_LTS_MAJOR, OLDEST_SUPPORTED_MAJOR - 1, -2)
    return next((major for major in majors if is_major_in_range(major, version_range)), None)


def select_fallback_node_major(project: Project, test_job: Job | None) -> int | None:
    """Return the version to try if the project fails with that of `select_node_major`."""
    return _select_named_major(project, test_job) or select_unlocked_node_major(project, test_job)


def select_unlocked_node_major(project: Project, test_job: Job | None) -> int | None:
    """Return the version for the latest dependencies, which no longer support old releases."""
    major = max(_select_named_major(project, test_job) or 0, COMPATIBLE_MAJOR)
    is_allowed = is_major_in_range(major, _read_engines_range(project))
    return major if is_allowed else select_node_major(project, test_job)


def is_major_in_range(major: int, version_range: str) -> bool:
    """Return whether npm's `version_range` allows some release of the version `major`."""
    alternatives = re.sub(r"(\S+) - ", r">=\1 <=", version_range).split("||")
    return any(
        all(_is_comparator_satisfied(major, *comparator) for comparator in comparators)
        for comparators in map(COMPARATOR_PATTERN.findall, alternatives)
    )


def _is_comparator_satisfied(major: int, symbol: str, bound: str, suffix: str) -> bool:
    # Some release of 22 is `>22.1.0` or `<22.5`, but none is `>22` or `<22.0.0`.
    if re.search({">": r"\d", "<": "[1-9]"}.get(symbol, "(?!)"), suffix):
        symbol += "="
    return bool(OPERATORS.get(symbol, operator.eq)(major, int(bound)))


def _select_named_major(project: Project, test_job: Job | None) -> int | None:
    """Return the pinned version, or else the newest that CI names and `engines` allows."""
    if pinned_majors := _parse_majors(list(_iter_pinned_versions(project))):
        return pinned_majors[0]
    texts = test_job.list_input_values(*SETUP_NODE_INPUT) if test_job else []
    majors = _parse_majors(texts or list_ci_versions(project, *SETUP_NODE_INPUT))
    version_range = _read_engines_range(project)
    return max((major for major in majors if is_major_in_range(major, version_range)), default=None)


def _iter_pinned_versions(project: Project) -> Iterator[str]:
    owner = project.find_enclosing_project(*VERSION_FILES) or project
    for name in VERSION_FILES:
        yield from re.findall(r"^[^\s#]+", owner.read_text(name), re.MULTILINE)[:1]
    yield read_pinned_version(project, "nodejs", "node")
    yield read_manifest(project)["volta"]["node"].text


def _read_engines_range(project: Project) -> str:
    manifest = read_manifest(project)
    runtime = manifest["devEngines"]["runtime"]
    development_range = runtime["version"].text if runtime["name"].text == "node" else ""
    return development_range or manifest["engines"]["node"].text


def _parse_majors(texts: Sequence[str]) -> list[int]:
    majors = (
        MAJOR_BY_LTS_NAME.get(text.lower().removeprefix("lts/")) or [*parse_version(text), 0][0]
        for text in texts
    )
    return [major for major in majors if major >= OLDEST_SUPPORTED_MAJOR]
