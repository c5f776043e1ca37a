"""`proofbot action`: the entry point of a GitHub Actions job."""

import os

import click

from bot.action.main import run_action
from bot.errors import InputError, ProofbotError


@click.command("action")
def handle_action_event() -> None:
    """Handle the event of a GitHub Actions job, as given by the runner's environment variables.

    Exits with 0 if the event was handled, whatever the verdict, and with 1 otherwise.
    """
    try:
        is_successful = run_action(os.environ)
    except InputError as error:
        raise ProofbotError(str(error)) from error
    raise SystemExit(0 if is_successful else 1)
