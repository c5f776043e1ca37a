"""`proofbot run`: starts a run on this checkout or on a pull request."""

from pathlib import Path

import click

from bot.cli import completion, foreground
from bot.cli.options import detach_option, json_option, no_sandbox_option, no_wait_option
from bot.errors import InputError
from bot.model.scripted import load_model_script
from bot.recipe.inputs import parse_assignments
from bot.runtime.run_start import LocalRunRequest, require_utf8
from bot.topics.local import start_run_on_checkout

# Imports PyGithub, which is slow to load and which only --pr needs.
lazy from bot.topics.local_pull_request import start_run_on_pull_request


@click.command("run")
@click.argument(
    "recipe_reference", metavar="RECIPE", shell_complete=completion.complete_recipe_name
)
@click.argument("assignments", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--base", "base_ref", metavar="REF", help="The ref to compare against. [the default branch]"
)
@click.option("--pr", "pr_url", metavar="URL", help="Run on this pull request, and report there.")
@click.option(
    "--dry-run", is_flag=True, help="Write nothing to GitHub; print what would be posted."
)
@click.option(
    "--rehearse",
    "script_path",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Use a scripted model with the replies in this file, at no cost.",
)
@no_sandbox_option
@no_wait_option
@detach_option
@json_option
def run_recipe(
    recipe_reference: str,
    assignments: tuple[str, ...],
    base_ref: str | None,
    pr_url: str | None,
    dry_run: bool,
    script_path: Path | None,
    no_sandbox: bool,
    no_wait: bool,
    detach: bool,
    as_json: bool,
) -> None:
    """Run RECIPE, a name or a path, on a private copy of this checkout.

    Uncommitted changes are included. Your files and your branch are not modified: commits go to
    the branch proofbot/RUN.

    Exits with 0 if the run completed and is APPROVED or has no verdict, 1 if it failed or is
    CHANGES_REQUESTED, 2 for invalid input, 3 if it is waiting or paused, and 4 if it is UNVERIFIED.
    """
    if base_ref and pr_url:
        raise InputError("A pull request has its own base: pass --base or --pr, not both.")
    inputs = parse_assignments([require_utf8("An input", text) for text in assignments])
    model_script = load_model_script(script_path) if script_path else None
    database = foreground.open_topic_database(no_wait=no_wait)
    request = LocalRunRequest(
        recipe_reference, inputs, model_script, unconfined=no_sandbox, dry_run=dry_run
    )
    if pr_url:
        run_record = start_run_on_pull_request(database, request, pr_url)
    else:
        run_record = start_run_on_checkout(database, request, Path.cwd(), base_ref)
    if detach:
        foreground.run_in_background(database, run_record, no_wait=no_wait)
        foreground.output_current_report(database, run_record, as_json=as_json)
        return
    foreground.run_in_foreground(database, run_record)
    foreground.print_report_and_exit(database, run_record, as_json=as_json)
