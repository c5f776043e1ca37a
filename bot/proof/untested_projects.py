"""Keeps the checks of one project from approving changes to another that has no proved tests."""

from collections.abc import Iterator, Sequence
from copy import replace

from bot.config.settings import Check, Config
from bot.environment.candidate import DetectedProject
from bot.environment.config_builder import (
    ProjectScope,
    build_directory_pattern,
    iter_project_scopes,
)
from bot.proof.results import Proof
from bot.verification.change_scope import PLACEHOLDER_COMMAND

SOURCE_SUFFIXES_BY_LANGUAGE = frozendict(
    python="py",
    node="js jsx cjs mjs ts tsx cts mts vue svelte",
    go="go",
    rust="rs",
    maven="java kt scala groovy",
    gradle="java kt scala groovy",
    ruby="rb",
    cmake="c cc cpp cxx h hpp",
)


def add_placeholder_checks(
    config: Config, proof: Proof, projects: Sequence[DetectedProject]
) -> Config:
    """Return `config` with a placeholder check for each of `projects` that `proof` omits."""
    test_checks = [
        check
        for check, check_proof in zip(proof.config.checks, proof.checks, strict=True)
        if check_proof.is_test
    ]
    scopes = list(iter_project_scopes(projects))
    if len(scopes) < 2:
        return config
    tested_projects = [
        scope.project
        for scope in scopes
        if any(_is_testing_project(check, scope, scopes) for check in test_checks)
    ]
    placeholders = (
        Check(
            f"{scope.name_prefix}unproved",
            PLACEHOLDER_COMMAND,
            paths=tuple(_iter_patterns(scope.project, tested_projects)),
        )
        for scope in scopes
        if scope.project not in tested_projects
    )
    return replace(config, checks=(*config.checks, *placeholders))


def _is_testing_project(check: Check, scope: ProjectScope, scopes: Sequence[ProjectScope]) -> bool:
    if any(other.has_check(check) for other in scopes):
        return scope.has_check(check)
    # The repair agent names its checks freely.
    directory = scope.project.directory
    return check.cwd == str(directory) or bool(directory.parts and str(directory) in check.run)


def _iter_patterns(
    project: DetectedProject, tested_projects: Sequence[DetectedProject]
) -> Iterator[str]:
    """Yield patterns for the files of `project` that belong to none of `tested_projects`."""
    directory = project.directory
    neighbors = [other for other in tested_projects if other.directory == directory]
    source_patterns = _list_source_patterns(project)
    if source_patterns and (neighbors or not directory.parts):
        yield from source_patterns
    else:
        yield build_directory_pattern(directory)
        yield from (
            f"!{pattern}" for other in neighbors for pattern in _list_source_patterns(other)
        )
    for other in tested_projects:
        if directory in other.directory.parents:
            yield f"!{build_directory_pattern(other.directory)}"


def _list_source_patterns(project: DetectedProject) -> list[str]:
    suffixes = SOURCE_SUFFIXES_BY_LANGUAGE.get(project.language, "").split()
    return [f"{build_directory_pattern(project.directory)}/*.{suffix}" for suffix in suffixes]
