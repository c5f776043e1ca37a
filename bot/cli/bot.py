"""`proofbot bot`: commands for the persistent bots of this checkout."""

import re
import time
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from bot.bots.channel import Clock
from bot.bots.commands import BotCommand, BotVerb
from bot.bots.definition import BOTS_DIRECTORY
from bot.bots.events import MessageQueued, TurnEnded
from bot.bots.load import BOT_NAME_REQUIREMENTS, find_bot_file, is_bot_name, list_bot_names
from bot.bots.memory import BotMemory
from bot.bots.state import Bot
from bot.bots.status_report import build_status_report
from bot.bots.timers import parse_iso_timestamp
from bot.cancellation import CancellationError, CancellationToken, spawn_thread
from bot.cli import foreground
from bot.cli.bot_report import format_bot_message, format_status_report, format_status_row
from bot.cli.options import json_option, limit_option, text_argument
from bot.cli.report import print_text
from bot.document.diagnostics import format_suggestion, quote_text
from bot.errors import InputError, ProofbotError
from bot.formatting import escape_control_characters
from bot.git.user_checkout import UserCheckout
from bot.runtime.processor import process_topic
from bot.runtime.run_start import require_utf8
from bot.runtime.signals import cancel_on_signals
from bot.topics.local import open_local_bot_host
from bot.topics.local_bots import LocalBotHost

BOT_TEMPLATE_PATH = Path(__file__).with_name("bot.yml")
POLL_INTERVAL_SEC = 0.2
MAX_TIMESTAMP = 2**36
# Each command's help text, and the metavar of its arguments after the bot's name.
HELP_BY_VERB: frozendict[BotVerb, tuple[str, str]] = frozendict(
    {
        "fresh": ("Stop the current turn and clear the context. Other state is kept.", ""),
        "pause": ("Pause the bot's schedules, or one worker.", "[WORKER]"),
        "resume": ("Resume the schedules or a worker, and extend a spent budget.", "[WORKER]"),
        "approve": ("Approve an approval request.", "[ID]"),
        "deny": ("Deny an approval request.", "[ID]"),
        "tell": ("Send an answer or a message to a worker.", "[WORKER] TEXT"),
        "cancel": ("Cancel a worker.", "[WORKER]"),
        "retry": ("Retry a failed worker.", "[WORKER]"),
        "remember": ("Add a memory entry.", "TEXT"),
        "correct": ("Replace the text of a memory entry.", "ID TEXT"),
        "forget": ("Delete a memory entry.", "ID"),
    }
)

bot_name_argument = click.argument("bot_name", metavar="NAME")


@click.group("bot")
def manage_bots() -> None:
    """Send messages to the bots in .github/proofbot/bots/, and run their schedules."""


@manage_bots.command("new")
@bot_name_argument
def create_bot(bot_name: str) -> None:
    """Create the definition file of a new bot."""
    host = _open_host()
    if not is_bot_name(bot_name):
        raise InputError(f"A bot's name must be {BOT_NAME_REQUIREMENTS}.")
    if source := find_bot_file(bot_name, host.get_files()):
        raise InputError(f"{source.path} already exists.")
    relative_path = f"{BOTS_DIRECTORY}/{bot_name}.yml"
    path = Path(host.repository, relative_path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(BOT_TEMPLATE_PATH.read_bytes())
    print_text(
        f"Wrote {relative_path}. Describe the bot there, then run `proofbot bot chat {bot_name}`."
    )


@manage_bots.command("list")
@json_option
def list_bots(as_json: bool) -> None:
    """List this checkout's bots."""
    host = _open_host()
    bot_names = list_bot_names(host.get_files())
    reports = [build_status_report(host.preview_bot(bot_name)) for bot_name in bot_names]
    if as_json:
        return click.echo(msgspec.json.encode(reports))
    for report in reports:
        print_text(escape_control_characters(format_status_row(report)))
    if not reports:
        click.echo("No bots yet. Create one with `proofbot bot new NAME`.", err=True)


@manage_bots.command("show")
@bot_name_argument
@json_option
def show_bot(bot_name: str, as_json: bool) -> None:
    """Show a bot's goals, workers, schedules and spend."""
    report = build_status_report(_open_host(bot_name).preview_bot(bot_name))
    if as_json:
        print_text(msgspec.json.encode(report).decode())
    else:
        print_text(escape_control_characters(format_status_report(report)))


@manage_bots.command("memory")
@bot_name_argument
@click.argument("search_terms", metavar="[WORDS]...", nargs=-1)
@limit_option
@json_option
def search_memory(bot_name: str, search_terms: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Show a bot's newest memory entries, or those that best match WORDS."""
    memory = BotMemory.from_journal(_open_host(bot_name).load_bot(bot_name).journal)
    matches = memory.search_entries(require_utf8("The text", " ".join(search_terms)), limit)
    if as_json:
        return click.echo(msgspec.json.encode(matches))
    for entry in matches:
        print_text(f"{click.style(entry.id, dim=True)}  {escape_control_characters(entry.text)}")
    click.echo(f"{len(matches):,} of {len(memory.entries):,} entries.", err=True)


@manage_bots.command("say")
@bot_name_argument
@text_argument
def send_bot_message(bot_name: str, text_parts: tuple[str, ...]) -> None:
    """Send a message, and print the replies until the bot and its workers are idle.

    Exits with 1 if the turn failed, and with 3 if it is waiting for user input or for budget.
    """
    host = _open_host(bot_name)
    _send_message(host, bot_name, " ".join(text_parts))
    bot = host.load_bot(bot_name)
    if bot.turn_suspension and bot.pending_messages:
        notice = f"Your message is queued. {bot.name} is waiting for: {bot.turn_suspension.reason}"
        print_text(escape_control_characters(notice), err=True)
    raise SystemExit(_get_exit_code(bot))


@manage_bots.command("chat")
@bot_name_argument
def start_chat(bot_name: str) -> None:
    """Chat with a bot interactively. Lines such as `/fresh` and `/approve` are commands."""
    host = _open_host(bot_name)
    with suppress(click.Abort):
        while True:
            line = click.prompt("you", prompt_suffix="> ", err=True).strip()
            try:
                if command := _parse_slash_command(line):
                    _send_command(host, bot_name, command)
                else:
                    _send_message(host, bot_name, line)
            except InputError as error:
                print_text(escape_control_characters(str(error)), err=True)
    click.echo(err=True)


@manage_bots.command("tick")
@click.argument("bot_names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--now", "iso_time", metavar="ISO-TIME", help="Override the current time. UTC by default."
)
def run_due_timers(bot_names: tuple[str, ...], iso_time: str | None) -> None:
    """Run all due work of the named bots, or of every bot. Intended for cron."""
    host = _open_host(*bot_names)
    clock = _build_clock(iso_time)
    errors = []
    for bot_name in bot_names or list_bot_names(host.get_files()):
        try:
            _process_bot_topic(host, bot_name, None, clock)
        except ProofbotError as error:
            errors.append(f"{bot_name}: {error}")
    if errors:
        raise ProofbotError("\n".join(errors))


def _build_click_command(verb: BotVerb, help_text: str, metavar: str) -> click.Command:
    def execute_command(bot_name: str, text_parts: tuple[str, ...] = ()) -> None:
        host = _open_host(bot_name)
        _send_command(host, bot_name, BotCommand(verb, " ".join(text_parts)))
        if host.open_inbox(bot_name).has_pending_events(host.load_bot(bot_name).journal):
            click.echo("Another process is running the bot. The command is queued.", err=True)
        else:
            click.echo("Done.", err=True)

    parameters: list[click.Parameter] = [click.Argument(["bot_name"], metavar="NAME")]
    if metavar:
        is_required = not metavar.endswith("]")
        parameters.append(
            click.Argument(["text_parts"], metavar=metavar, nargs=-1, required=is_required)
        )
    return click.Command(verb, callback=execute_command, params=parameters, help=help_text)


for _verb, (_help_text, _metavar) in HELP_BY_VERB.items():
    manage_bots.add_command(_build_click_command(_verb, _help_text, _metavar))


def _open_host(*required_names: str) -> LocalBotHost:
    """Open this checkout's bot host. Raise `InputError` if a required bot is not defined."""
    database = foreground.open_topic_database(no_wait=True)
    host = open_local_bot_host(database, UserCheckout(Path.cwd()).root)
    defined_names = list_bot_names(host.get_files())
    for bot_name in required_names:
        if bot_name not in defined_names:
            suggestion = format_suggestion(bot_name, defined_names)
            hint = suggestion or ". Create one with `proofbot bot new NAME`."
            raise InputError(f"There is no bot {quote_text(bot_name)} in {BOTS_DIRECTORY}{hint}")
    return host


def _build_clock(iso_time: str | None) -> Clock:
    if iso_time is None:
        return time.time
    try:
        timestamp = parse_iso_timestamp(iso_time, "UTC")
    except ValueError, OverflowError:
        timestamp = -1
    if not 0 <= timestamp < MAX_TIMESTAMP:
        raise InputError(
            f"--now must be a time such as 2027-03-01T09:00:00Z, got {quote_text(iso_time)}."
        )
    return lambda: timestamp


def _parse_slash_command(line: str) -> BotCommand | None:
    first_word, _, arguments = re.sub(r"(?i)^/proofbot\s+", "/", line).partition(" ")
    verb = next((verb for verb in HELP_BY_VERB if first_word == f"/{verb}"), None)
    return BotCommand(verb, arguments) if verb else None


def _send_message(host: LocalBotHost, bot_name: str, text: str) -> None:
    # Validate first, so that no message is queued for a bot that cannot reply.
    host.load_bot_config(host.preview_bot(bot_name))
    host.resources.model.validate_credentials()
    host.resources.model.preload_sdk()
    _send_command(host, bot_name, BotCommand("say", text))


def _send_command(host: LocalBotHost, bot_name: str, command: BotCommand) -> None:
    require_utf8("The text", command.text)
    _process_bot_topic(host, bot_name, command, None)


def _process_bot_topic(
    host: LocalBotHost, bot_name: str, command: BotCommand | None, clock: Clock | None
) -> None:
    """Post `command`, process the topic, and print the bot's new messages from any process.

    If another process holds the lease, only a `say` command waits for it.
    """
    last_sequence = host.load_bot(bot_name).journal.last_sequence
    if command:
        host.open_inbox(bot_name).post_command(host.load_bot(bot_name).journal, command)
    waits_for_lease = command is not None and command.verb == "say"

    def process_with_retries(cancel: CancellationToken) -> None:
        while not process_topic(host.create_topic(bot_name, clock), cancel) and waits_for_lease:
            cancel.sleep_unless_cancelled(POLL_INTERVAL_SEC)

    with cancel_on_signals() as cancel:
        future = spawn_thread(lambda: process_with_retries(cancel))
        is_done = False
        while not is_done:
            is_done = bool(wait([future], POLL_INTERVAL_SEC).done)
            journal = host.load_bot(bot_name).journal
            for entry in journal.list_entries(MessageQueued, after_sequence=last_sequence):
                last_sequence = entry.sequence
                print_text(escape_control_characters(format_bot_message(bot_name, entry.event)))
    try:
        future.result()
    except CancellationError:
        raise ProofbotError(
            "Interrupted. The state is saved: continue with `proofbot bot tick`."
        ) from None


def _get_exit_code(bot: Bot) -> int:
    if bot.turn_suspension or any(worker.status == "paused" for worker in bot.workers):
        return 3
    last_turn = bot.log.find_last_event(TurnEnded)
    return 1 if last_turn and last_turn.error else 0
