"""Selects the Python versions for a project."""

import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import suppress

lazy from packaging.specifiers import InvalidSpecifier, SpecifierSet

from bot.environment.languages.python.metadata import read_manifest_text, read_pyproject
from bot.environment.languages.python.tox_config import read_tox_config
from bot.environment.project import Project
from bot.environment.tool_versions import list_ci_versions, read_pinned_version
from bot.environment.versions import parse_version

# Newest first. uv supports no version before 3.8.
RELEASED_VERSIONS = tuple(f"3.{minor}" for minor in range(15, 7, -1))
# For a project that names no version: one for which most releases have wheels, and one that
# still has the modules and aliases that old releases import.
DEFAULT_VERSIONS = ("3.13", "3.9")
VERSION_PATTERN = re.compile(r"(?<![\w.-])(?:c?python-?|py)?3\.(\d\d?)(?:\.[\dx]+)?(?![\w.]|-dev)")
REQUIRES_PYTHON_PATTERN = re.compile(r"python_requires\s*=\s*[\"']?([<>=!~][^\"'\n]*)")
LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock")


def select_python_versions(project: Project) -> list[str]:
    """Return the preferred version and at most one older fallback, or [] if any version works."""
    specifier = _read_specifier(project)
    allowed_versions = list(filter(_build_version_filter(specifier), RELEASED_VERSIONS))
    for text in _iter_version_sources(project):
        named_versions = {f"3.{max(int(minor), 8)}" for minor in VERSION_PATTERN.findall(text)}
        if versions := [name for name in allowed_versions if name in named_versions]:
            return _filter_by_locked_wheels(project, versions)[:2]
    if not specifier or not allowed_versions:
        return []
    versions = _filter_by_locked_wheels(project, allowed_versions)
    return list(
        dict.fromkeys(
            next(
                (name for name in versions if parse_version(name) <= parse_version(limit)),
                versions[-1],
            )
            for limit in DEFAULT_VERSIONS
        )
    )


def read_version_file(project: Project) -> str:
    """Return the first version in the nearest `.python-version`, or ""."""
    owner = project.find_enclosing_project(".python-version") or project
    return next(iter(re.findall(r"^[^#\s]+", owner.read_text(".python-version"), re.M)), "")


def _iter_version_sources(project: Project) -> Iterator[str]:
    """Yield the texts that name versions, most authoritative first."""
    yield read_version_file(project)
    yield read_pinned_version(project, "python")
    actions = ("actions/setup-python", "astral-sh/setup-uv", "pdm-project/setup-pdm")
    ci_versions = [
        version
        for action in actions
        for version in list_ci_versions(project, action, "python-version")
    ]
    ci_versions += (
        str(value)
        for job in project.ci_jobs
        for variant in (job, *job.variants)
        for name, value in variant.matrix.items()
        if name.lower().startswith("py")
    )
    classifier_versions = re.findall(r"Python :: (3\.\d+)", read_manifest_text(project))
    yield " ".join([*ci_versions, *classifier_versions])
    if tox_config := read_tox_config(project):
        yield re.sub(r"\bpy3(?=\d)", "3.", " ".join(tox_config.default_names))
    yield project.read_text("runtime.txt")
    yield str(project.read_toml("Pipfile", "requires").get("python_version", ""))
    yield " ".join(re.findall(r"^FROM \S*python:(3\.\d+)", project.read_text("Dockerfile"), re.M))


def _read_specifier(project: Project) -> str:
    match = REQUIRES_PYTHON_PATTERN.search(read_manifest_text(project))
    poetry_constraint = read_pyproject(project, "tool", "poetry", "dependencies").get("python", "")
    return str(
        read_pyproject(project, "project").get("requires-python")
        or (match and match[1])
        or re.sub(r"^~(3\.\d+).*", r"==\1.*", str(poetry_constraint)).replace("^", ">=")
    )


def _build_version_filter(specifier: str) -> Callable[[str], bool]:
    """Return a predicate for whether some patch release of a version satisfies `specifier`."""
    specifiers = SpecifierSet()
    with suppress(InvalidSpecifier):
        specifiers = SpecifierSet(specifier)
    return lambda version: any(f"{version}.{patch}" in specifiers for patch in range(30))


def _filter_by_locked_wheels(project: Project, versions: list[str]) -> list[str]:
    """Return the `versions` that most compiled packages in the lock file have a wheel for."""
    owner = project.find_enclosing_project(*LOCK_FILES) or project
    newest_minors: dict[str, int] = {}
    for name in LOCK_FILES:
        for package, minor in re.findall(
            r"[/\"](\w+)-[\w.]+-cp3(\d+)-cp3\d+m?-manylinux", owner.read_text(name)
        ):
            newest_minors[package] = max(int(minor), newest_minors.get(package, 0))
    if not newest_minors:
        return versions
    limit = (3, statistics.median_low(newest_minors.values()))
    return [version for version in versions if parse_version(version) <= limit] or versions
