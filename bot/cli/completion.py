"""Shell completion for recipe names and run ids."""

from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from bot.cli.foreground import open_topic_database
from bot.document.file_source import DirectoryFiles
from bot.errors import ProofbotError
from bot.git.user_checkout import UserCheckout
from bot.recipe.catalog import list_recipe_names
from bot.runtime.run_start import require_utf8

MAX_COMPLETION_RUNS = 50


def complete_recipe_name(
    _context: click.Context, _parameter: click.Parameter, prefix: str
) -> list[CompletionItem]:
    """Return the recipe names that start with `prefix`, or fall back to file completion."""
    recipe_names: list[str] = []
    with suppress(ProofbotError):
        recipe_names = list_recipe_names(DirectoryFiles(UserCheckout(Path.cwd()).root))
    matches = [CompletionItem(name) for name in recipe_names if name.startswith(prefix)]
    return matches or [CompletionItem(prefix, type="file")]


def _complete_run_id(
    _context: click.Context, _parameter: click.Parameter, prefix: str
) -> list[CompletionItem]:
    with suppress(ProofbotError):
        return [
            CompletionItem(run_record.id, help=run_record.status)
            for run_record in open_topic_database().run_index.list_recent_runs(MAX_COMPLETION_RUNS)
            if run_record.id.startswith(prefix)
        ]
    return []


run_id_argument = click.argument(
    "run_id",
    metavar="RUN",
    shell_complete=_complete_run_id,
    callback=lambda _context, _parameter, value: value and require_utf8("The run id", value),
)
