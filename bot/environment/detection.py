"""Finds a repository's projects, and the candidate ways to test each."""

import re
from collections.abc import Iterator
from copy import replace
from pathlib import PurePosixPath

from bot.environment.candidate import DetectedProject
from bot.environment.candidate_expansion import expand_candidates
from bot.environment.language import Language
from bot.environment.languages import cmake, generic, go, gradle, maven, node, python, ruby, rust
from bot.environment.project import Project, RepositoryFiles
from bot.environment.shell import ROOT_DIRECTORY

LANGUAGES: tuple[Language, ...] = (python, node, go, rust, maven, gradle, ruby, cmake)
EXCLUDED_DIRECTORY_PATTERN = re.compile(
    r"\..*|_*(tests?|fixtures?)_*|testdata|examples?|samples?|templates?|docs?|fuzz"
    r"|demos?|bench(es|marks?)?|playgrounds?|vendor(ed)?|(third|3rd).?party|deps|extern(al)?"
    r"|node_modules",
    re.IGNORECASE,
)
VENDORED_DIRECTORIES = ("vendor", "third_party")


def detect_projects(files: RepositoryFiles) -> list[DetectedProject]:
    """Return the projects in `files` that have at least one candidate."""
    projects = [
        project for language in LANGUAGES for project in _detect_language_projects(files, language)
    ]
    root = Project(files, ROOT_DIRECTORY)
    # Beside other projects, `make test` would most likely repeat their tests. A package.json in the
    # root often covers only the web assets of an application in another language.
    root_languages = {project.language for project in projects if not project.directory.parts}
    if not projects or (root_languages <= {node.NAME} and generic.has_own_test_runner(root)):
        settings = generic.detect_settings(root)
        if settings.candidates:
            projects.append(DetectedProject(generic.NAME, ROOT_DIRECTORY, settings))
    return [_expand_project(files, project) for project in projects]


def list_ignored_patterns(files: RepositoryFiles) -> list[str]:
    """Return patterns for the generated and vendored files in `files`."""
    file_names = {PurePosixPath(path).name for path in files.paths}
    root = Project(files, ROOT_DIRECTORY)
    return [
        *(
            name
            for language in LANGUAGES
            for name in language.GENERATED_FILES
            if name in file_names
        ),
        *(f"{name}/**" for name in VENDORED_DIRECTORIES if root.has_directory(name)),
    ]


def _expand_project(files: RepositoryFiles, detected: DetectedProject) -> DetectedProject:
    project = Project(files, detected.directory)
    candidates = expand_candidates(project, detected.language, detected.settings.candidates)
    return replace(detected, settings=replace(detected.settings, candidates=candidates))


def _detect_language_projects(
    files: RepositoryFiles, language: Language
) -> Iterator[DetectedProject]:
    """Yield the projects of `language` that have tests, parents before subdirectories."""
    paths = map(PurePosixPath, files.paths)
    directories = {path.parent for path in paths if path.name in language.MANIFESTS}
    if language is python:
        directories.add(ROOT_DIRECTORY)  # Scripts and their tests need no manifest.
    tested_directories: set[PurePosixPath] = set()
    for directory in sorted(directories):
        is_covered = language.TESTS_COVER_SUBPROJECTS and not tested_directories.isdisjoint(
            directory.parents
        )
        if is_covered or any(map(EXCLUDED_DIRECTORY_PATTERN.fullmatch, directory.parts)):
            continue
        settings = language.detect_settings(Project(files, directory))
        if settings.candidates:
            tested_directories.add(directory)
            yield DetectedProject(language.NAME, directory, settings)
