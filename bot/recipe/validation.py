"""Validation of a repository's config, recipes and agents."""

from bot.config.load import build_config, read_config_document
from bot.document.diagnostics import Diagnostic, DiagnosticCollector
from bot.document.file_source import FileSource
from bot.document.reader import MAX_DOCUMENT_READ_BYTES
from bot.document.value import DocumentValue
from bot.recipe.agent_file.load import parse_agent_file
from bot.recipe.catalog import (
    SourceFile,
    UnknownRecipeError,
    find_recipe,
    list_agent_files,
    list_recipe_files,
)
from bot.recipe.load import validate_recipe


def validate_repository(files: FileSource) -> list[Diagnostic]:
    diagnostics = set(validate_config(files))
    for path in list_recipe_files(files):
        diagnostics.update(validate_recipe(_read_source_file(path, files), files))
    for path in list_agent_files(files):
        diagnostics.update(validate_agent_file(path, files))
    return sorted(
        {
            *diagnostics,
            *_report_shadowed_files(list_recipe_files(files)),
            *_report_shadowed_files(list_agent_files(files)),
        }
    )


def validate_config(files: FileSource) -> list[Diagnostic]:
    """Return the config's diagnostics, including triggers that name an unknown recipe."""
    diagnostics = DiagnosticCollector()
    root = read_config_document(files, diagnostics)
    build_config(root, diagnostics)
    triggers = root["triggers"]
    labels = triggers["labels"].entries.values()
    for name in (triggers["pullRequest"], triggers["ciFailure"], *labels):
        if isinstance(name.content, str):
            try:
                find_recipe(name.text, files)
            except UnknownRecipeError as error:
                diagnostics.add_error(name, str(error))
    return diagnostics.list_diagnostics()


def validate_agent_file(path: str, files: FileSource) -> list[Diagnostic]:
    diagnostics = DiagnosticCollector()
    parse_agent_file(path, path, _read_source_file(path, files).content, files, diagnostics)
    return diagnostics.list_diagnostics()


def _read_source_file(path: str, files: FileSource) -> SourceFile:
    return SourceFile(path, files.read_file(path, MAX_DOCUMENT_READ_BYTES) or b"")


def _report_shadowed_files(names_by_path: dict[str, str]) -> list[Diagnostic]:
    """Return a warning for each file that is shadowed by an earlier file with the same name."""
    diagnostics = DiagnosticCollector()
    first_path_by_name: dict[str, str] = {}
    for path, name in names_by_path.items():
        if first_path_by_name.setdefault(name, path) != path:
            diagnostics.add_warning(
                DocumentValue(path, 1),
                f"{first_path_by_name[name]} has the same name and takes precedence",
            )
    return diagnostics.list_diagnostics()
