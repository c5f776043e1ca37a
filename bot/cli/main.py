"""The entry point. A command's module is imported only when that command is invoked."""

import gc
import importlib
import io
import json
import sys
from contextlib import suppress
from typing import NoReturn

import click
from click.shell_completion import CompletionItem

from bot.errors import InputError, ProofbotError
lazy from bot.document.diagnostics import format_suggestion, quote_text
lazy from bot.masking import mask_secrets

# Each command's `module:function` in this package, and its summary, which --help prints
# without importing the module.
COMMANDS = frozendict(
    demo=("demo:run_demo", "Run a scripted example. Needs no account."),
    init=("init:initialize_repository", "Write this repository's config and workflow file."),
    doctor=("doctor:diagnose_setup", "Report missing requirements and how to fix them."),
    run=("run:run_recipe", "Run a recipe on a private copy of this checkout."),
    runs=("history:list_runs", "List runs, newest first."),
    show=("history:show_run", "Show a run's nodes, command records and cost."),
    logs=("history:print_logs", "Print a run's transcripts."),
    usage=("history:show_usage", "Show spend by day, recipe and pull request."),
    ui=("ui:serve_dashboard", "View and control runs in a browser."),
    resume=("control:resume_run", "Continue a killed, suspended or paused run."),
    retry=("control:retry_run", "Retry a run from the node that failed."),
    pause=("control:pause_run", "Pause a run."),
    cancel=("control:cancel_run", "Cancel a run."),
    tell=("control:send_run_message", "Answer a run's question, or send its step a message."),
    approve=("control:approve_request", "Approve an approval request."),
    deny=("control:deny_request", "Deny an approval request."),
    validate=("recipes:validate_files", "Validate recipes, agents and the config."),
    graph=("recipes:print_graph", "Print a recipe as a Mermaid flowchart."),
    recipes=("recipes:list_recipes", "List the recipes that can be run by name."),
    schema=("recipes:print_schema", "Print a JSON Schema for editors."),
    new=("new:generate_recipe", "Generate a recipe from a description."),
    bot=("bot:manage_bots", "Send messages to persistent bots, and run their schedules."),
    action=("action:handle_action_event", "Handle the event of a GitHub Actions job."),
    serve=("serve:serve_app", "Run the GitHub App: webhooks, runs and the dashboard."),
    worker=("worker:run_worker", "Run an additional worker for the App. Needs PostgreSQL."),
    app=("app:manage_app", "Register a GitHub App, with `app create`."),
)


class LazyCommandGroup(click.Group):
    """A group that lists and completes its commands from `COMMANDS`, without importing them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        import_path, _ = COMMANDS[cmd_name]
        module_name, _, function_name = import_path.partition(":")
        module = importlib.import_module(f"bot.cli.{module_name}")
        command: click.Command = getattr(module, function_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name not in COMMANDS and not name.startswith("-") and not ctx.resilient_parsing:
            hint = format_suggestion(name, COMMANDS) or "."
            ctx.fail(f"There is no command {quote_text(name)}{hint}")
        return super().resolve_command(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        matches = [
            CompletionItem(name, help=summary)
            for name, (_, summary) in COMMANDS.items()
            if name.startswith(incomplete)
        ]
        return [*matches, *click.Command.shell_complete(self, ctx, incomplete)]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(
    "proofbot", cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="proofbot")
def proofbot() -> None:
    """Run multi-agent recipes on a repository. Approves only what it has run itself."""


def main() -> None:
    # Most objects are created by imports and live until exit, so collect garbage less often.
    gc.set_threshold(100_000)
    # Keep the other threads responsive while one thread imports the model SDK.
    sys.setswitchinterval(0.001)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The terminal's encoding may not support every character.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(proofbot(standalone_mode=False))
    except click.ClickException as error:
        error.show()
        _exit_with_error(error.format_message(), error.exit_code)
    except click.Abort:
        click.echo("proofbot: Interrupted.", err=True)
        _exit_with_error("Interrupted.", 1)
    except (ProofbotError, OSError) as error:
        message = mask_secrets("\n".join([str(error), *getattr(error, "__notes__", ())]))
        click.echo(f"proofbot: {message}", err=True)
        _exit_with_error(message, 2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # Skip the full collection at interpreter shutdown.


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    """Exit with `exit_code`, after printing `message` as JSON if --json was passed."""
    # Read the raw arguments, because the error may come from parsing them.
    if "--json" in sys.argv:
        with suppress(OSError):  # The error may come from standard output itself.
            click.echo(json.dumps({"error": message}))
    sys.exit(exit_code)
