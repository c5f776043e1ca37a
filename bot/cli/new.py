"""`proofbot new`: generates a recipe from a description."""

from pathlib import Path

import click

from bot.cli import foreground
from bot.cli.options import json_option, no_sandbox_option, text_argument
from bot.document.file_source import DirectoryFiles
from bot.errors import InputError
from bot.git.user_checkout import UserCheckout
from bot.runtime.run_start import LocalRunRequest, require_utf8
from bot.topics.local import start_run_from_plan
from bot.topics.recipe_authoring import DESCRIPTION_INPUT, build_authoring_plan


@click.command("new")
@text_argument
@no_sandbox_option
@json_option
def generate_recipe(text_parts: tuple[str, ...], no_sandbox: bool, as_json: bool) -> None:
    """Generate a recipe from the description TEXT, and save it in .github/proofbot/recipes/.

    An agent reads this repository, and revises the recipe until it validates. No file is
    overwritten. This is an ordinary run, and counts against the budget.
    """
    description = require_utf8("The text", " ".join(text_parts)).strip()
    if not description:
        raise InputError("TEXT is empty. Describe what the recipe should do.")
    database = foreground.open_topic_database()
    checkout = UserCheckout(Path.cwd())
    plan = build_authoring_plan(DirectoryFiles(checkout.root))
    inputs = {DESCRIPTION_INPUT: description}
    request = LocalRunRequest(plan.recipe.name, inputs, unconfined=no_sandbox)
    run_record = start_run_from_plan(database, request, plan, checkout, "HEAD")
    foreground.run_in_foreground(database, run_record)
    foreground.print_report_and_exit(database, run_record, as_json=as_json)
