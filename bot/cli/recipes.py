"""Commands for recipe authors. None of them calls a model or executes a command."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from bot.bots import load as bot_file
from bot.config import load as config_file
from bot.document.diagnostics import Diagnostic, InvalidDocumentError, escape_unprintable
from bot.document.file_source import DirectoryFiles
from bot.document.reader import parse_document
from bot.formatting import format_count
from bot.recipe import tree
from bot.recipe.agent_file import load as agent_file
from bot.recipe.catalog import (
    BUNDLED_PREFIX,
    UnknownRecipeError,
    find_recipe,
    list_agent_files,
    list_recipe_names,
)
from bot.recipe.load import compile_recipe, validate_recipe
from bot.recipe.mermaid import render_flowchart
from bot.recipe.validation import validate_agent_file, validate_config, validate_repository

SCHEMA_PATHS = frozendict(
    recipe=tree.SCHEMA_PATH,
    config=config_file.SCHEMA_PATH,
    agent=agent_file.SCHEMA_PATH,
    bot=bot_file.SCHEMA_PATH,
)
MAX_SUMMARY_CHARS = 200


@click.command("validate")
@click.argument("targets", metavar="[RECIPE]...", nargs=-1)
def validate_files(targets: Sequence[str]) -> None:
    """Validate recipes, by name or path, with the config and the agents that they use.

    With no RECIPE, validate the config and all of the repository's recipes, agents and bots.
    Exits with 2 if there is an error, and with 0 if there are only warnings.
    """
    files = _open_checkout_files()
    diagnostics: set[Diagnostic] = set()
    if not targets:
        diagnostics.update(validate_repository(files))
        for path in bot_file.list_bot_files(files):
            diagnostics.update(bot_file.validate_bot_file(path, files))
    lookup_errors = []
    for target in targets:
        try:
            diagnostics.update(_validate_target(target, files))
        except UnknownRecipeError as error:
            lookup_errors.append(str(error))
    for message in (*sorted(diagnostics), *lookup_errors):
        click.echo(message)
    warning_count = sum(diagnostic.is_warning for diagnostic in diagnostics)
    error_count = len(diagnostics) - warning_count + len(lookup_errors)
    click.echo(
        f"{format_count(error_count, 'error')}, {format_count(warning_count, 'warning')}", err=True
    )
    if error_count:
        sys.exit(2)


@click.command("graph")
@click.argument("recipe_reference", metavar="RECIPE")
def print_graph(recipe_reference: str) -> None:
    """Print a recipe as a Mermaid flowchart."""
    files = _open_checkout_files()
    source = find_recipe(recipe_reference, files, from_disk=True)
    click.echo(render_flowchart(compile_recipe(source, files).recipe))


@click.command("recipes")
def list_recipes() -> None:
    """List the recipes that can be run by name."""
    files = _open_checkout_files()
    recipe_names = list_recipe_names(files)
    name_width = max(map(len, recipe_names))
    for recipe_name in recipe_names:
        row = f"{recipe_name:{name_width}}  {_format_recipe_summary(recipe_name, files)}"
        click.echo(escape_unprintable(row.rstrip()))


@click.command("schema")
@click.argument("file_kind", type=click.Choice(list(SCHEMA_PATHS)), default="recipe")
def print_schema(file_kind: str) -> None:
    """Print the JSON Schema of a recipe, the config, an agent or a bot, for editors."""
    click.echo(SCHEMA_PATHS[file_kind].read_bytes(), nl=False)


def _open_checkout_files() -> DirectoryFiles:
    """Return the files of the enclosing checkout, or of the current directory if there is none."""
    current_directory = Path.cwd()
    directories = (current_directory, *current_directory.parents)
    checkout_roots = (directory for directory in directories if (directory / ".git").exists())
    return DirectoryFiles(next(checkout_roots, current_directory))


def _validate_target(target: str, files: DirectoryFiles) -> list[Diagnostic]:
    """Validate `target`: a recipe, or any config, bot or agent file that a git hook passes."""
    absolute_path = Path(os.path.normpath(Path.cwd() / target))
    is_in_checkout = absolute_path.is_relative_to(files.root)
    path = absolute_path.relative_to(files.root).as_posix() if is_in_checkout else ""
    if path in config_file.CONFIG_PATHS and files.read_file(path, 1) is not None:
        return validate_config(files)
    if "bots/" in path and path in bot_file.list_bot_files(files):
        return bot_file.validate_bot_file(path, files)
    if "agents/" in path and path in list_agent_files(files):
        return validate_agent_file(path, files)
    return validate_recipe(find_recipe(target, files, from_disk=True), files)


def _format_recipe_summary(recipe_name: str, files: DirectoryFiles) -> str:
    try:
        source = find_recipe(recipe_name, files)
        description = parse_document(source.path, source.content)["description"].text
    except InvalidDocumentError, UnknownRecipeError:
        return "(cannot be read; see `proofbot validate`)"
    first_sentence = " ".join(description.split()).split(". ")[0].rstrip(".")[:MAX_SUMMARY_CHARS]
    if source.path.startswith(BUNDLED_PREFIX):
        return first_sentence
    return f"{first_sentence} ({source.path})".lstrip()
