"""Lookup of recipes and agents. A repository's files take precedence over bundled ones."""

import re
from collections.abc import Iterator
from copy import replace
from pathlib import Path

from msgspec import Struct

from bot.document.diagnostics import (
    DiagnosticCollector,
    find_closest_match,
    format_suggestion,
    quote_text,
)
from bot.document.file_source import (
    DirectoryFiles,
    FileSource,
    normalize_repository_path,
    read_regular_file,
)
from bot.document.reader import MAX_DOCUMENT_READ_BYTES
from bot.errors import InputError
from bot.recipe.agent import Agent
from bot.recipe.agent_file.load import parse_agent_file

BUNDLED_PREFIX = "bundled://"

_RECIPE_EXTENSIONS = (".json", ".yaml", ".yml")
# (directory, file name suffix) pairs, in lookup order.
type _SearchPaths = list[tuple[str, str]]
_RECIPE_SEARCH_PATHS = [
    *((".github/proofbot/recipes", extension) for extension in _RECIPE_EXTENSIONS),
    *((".kiro/workflows", f".workflow{extension}") for extension in _RECIPE_EXTENSIONS),
]
_AGENT_SEARCH_PATHS = [
    (directory, extension)
    for directory in (".github/proofbot/agents", ".kiro/agents")
    for extension in (".json", ".md")
]
_NAME_PATTERN = re.compile(r"\w[\w. /-]{0,199}")


class SourceFile(Struct, frozen=True):
    """A file's content, and the path that its diagnostics show."""

    path: str
    content: bytes


class UnknownRecipeError(InputError):
    def __init__(self, name: str, candidates: list[str]) -> None:
        suggestion = format_suggestion(name, candidates)
        super().__init__(f"there is no recipe {quote_text(name)}{suggestion}")
        self.closest_name = find_closest_match(name, candidates)


def find_recipe(recipe: str, files: FileSource, *, from_disk: bool = False) -> SourceFile:
    """Return the source of `recipe`: a name, `bundled://NAME` or a path.

    A path outside `files` is read only if `from_disk` is true. Raise UnknownRecipeError if
    nothing matches.
    """
    if recipe.startswith(BUNDLED_PREFIX):
        source = _find_bundled_recipe(recipe.removeprefix(BUNDLED_PREFIX))
    elif recipe.endswith(_RECIPE_EXTENSIONS):
        source = _find_recipe_by_path(recipe, files, from_disk)
    else:
        source = (
            _find_repository_file(_RECIPE_SEARCH_PATHS, recipe, files)
            or _find_bundled_recipe(recipe)
            or _find_recipe_by_path(recipe, files, from_disk and "/" in recipe)
        )
    if source is None:
        raise UnknownRecipeError(recipe, _list_recipe_candidates(recipe, files))
    return source


def list_recipe_names(files: FileSource) -> list[str]:
    return sorted({*list_recipe_files(files).values(), *list_bundled_recipe_names()})


def list_bundled_recipe_names() -> list[str]:
    return sorted(_list_bundled_names(_get_bundled_recipes_directory(), ".yaml"))


def list_recipe_files(files: FileSource) -> dict[str, str]:
    """Return the names of the repository's recipes, keyed by path."""
    return dict(_list_repository_files(_RECIPE_SEARCH_PATHS, files))


def load_agent(name: str, files: FileSource) -> Agent:
    """Return the agent `name`.

    Raises `InputError` if it does not exist, or `InvalidDocumentError` if its file is invalid.
    """
    diagnostics = DiagnosticCollector()
    agent = find_agent(name, files, diagnostics)
    diagnostics.raise_if_errors()
    if agent is None:
        suggestion = format_suggestion(name, list_agent_names(files))
        raise InputError(f"there is no agent {quote_text(name)}{suggestion}")
    return agent


def find_agent(name: str, files: FileSource, diagnostics: DiagnosticCollector) -> Agent | None:
    """Return the agent `name`, or None. An override of a bundled agent inherits its role."""
    source = _find_bundled_file(_get_bundled_agents_directory(), name, ".md")
    bundled_agent = (
        parse_agent_file(name, source.path, source.content, None, diagnostics) if source else None
    )
    source = _find_repository_file(_AGENT_SEARCH_PATHS, name, files)
    if source is None:
        return bundled_agent
    custom_agent = parse_agent_file(name, source.path, source.content, files, diagnostics)
    return replace(custom_agent, role=bundled_agent.role) if bundled_agent else custom_agent


def list_agent_names(files: FileSource) -> list[str]:
    return sorted(
        {
            *list_agent_files(files).values(),
            *_list_bundled_names(_get_bundled_agents_directory(), ".md"),
        }
    )


def list_agent_files(files: FileSource) -> dict[str, str]:
    """Return the names of the repository's agents, keyed by path."""
    return {
        path: name
        for path, name in _list_repository_files(_AGENT_SEARCH_PATHS, files)
        if name != "README"
    }


def _get_bundled_recipes_directory() -> Path:
    """Return `recipes/`, which is inside the package in a wheel and beside it in a checkout."""
    package_directory = Path(__file__).parent.parent
    return (
        package_directory / "recipes"
        if (package_directory / "recipes").is_dir()
        else package_directory.parent / "recipes"
    )


def _get_bundled_agents_directory() -> Path:
    return Path(__file__).with_name("agents")


def _find_bundled_recipe(name: str) -> SourceFile | None:
    return _find_bundled_file(_get_bundled_recipes_directory(), name, ".yaml")


def _find_bundled_file(directory: Path, name: str, extension: str) -> SourceFile | None:
    content = (
        DirectoryFiles(directory).read_file(name + extension, MAX_DOCUMENT_READ_BYTES)
        if _is_valid_name(name)
        else None
    )
    return None if content is None else SourceFile(BUNDLED_PREFIX + name, content)


def _list_bundled_names(directory: Path, extension: str) -> list[str]:
    return [path.stem for path in directory.glob(f"*{extension}")]


def _find_repository_file(
    search_paths: _SearchPaths, name: str, files: FileSource
) -> SourceFile | None:
    for directory, suffix in search_paths if _is_valid_name(name) else ():
        path = f"{directory}/{name}{suffix}"
        if (content := files.read_file(path, MAX_DOCUMENT_READ_BYTES)) is not None:
            return SourceFile(path, content)
    return None


def _list_repository_files(
    search_paths: _SearchPaths, files: FileSource
) -> Iterator[tuple[str, str]]:
    paths_by_directory = {
        directory: files.list_files(directory) for directory in dict(search_paths)
    }
    for directory, suffix in search_paths:
        for path in paths_by_directory[directory]:
            name = path.removeprefix(f"{directory}/").removesuffix(suffix)
            if path.endswith(suffix) and _is_valid_name(name):
                yield path, name


def _find_recipe_by_path(path: str, files: FileSource, from_disk: bool) -> SourceFile | None:
    if (
        from_disk
        and (content := read_regular_file(Path(path), MAX_DOCUMENT_READ_BYTES)) is not None
    ):
        return SourceFile(path, content)
    repository_path = normalize_repository_path(path) if path.endswith(_RECIPE_EXTENSIONS) else None
    if (
        repository_path
        and (content := files.read_file(repository_path, MAX_DOCUMENT_READ_BYTES)) is not None
    ):
        return SourceFile(repository_path, content)
    return None


def _is_valid_name(name: str) -> bool:
    return bool(_NAME_PATTERN.fullmatch(name)) and normalize_repository_path(name) == name


def _list_recipe_candidates(recipe: str, files: FileSource) -> list[str]:
    if recipe.startswith(BUNDLED_PREFIX):
        return [
            BUNDLED_PREFIX + name
            for name in _list_bundled_names(_get_bundled_recipes_directory(), ".yaml")
        ]
    return [*list_recipe_names(files), *(list_recipe_files(files) if "/" in recipe else ())]
