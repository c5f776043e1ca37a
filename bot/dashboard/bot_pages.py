"""Serves the list of bots, and each bot's overview, thread, memory and files."""

from collections.abc import Callable
from typing import cast

from flask import Blueprint, abort, redirect, request, url_for
from werkzeug import Response

from bot.bots.commands import BotCommand, BotVerb
from bot.bots.events import MessageQueued, MessageReceived
from bot.bots.files import BotWorkspace
from bot.bots.inbox import BotCommandInbox
from bot.bots.index import BotRecord, list_bots
from bot.bots.memory import BotMemory
from bot.bots.prompts import format_due_time, format_measurement
from bot.bots.state import Bot
from bot.bots.status_report import build_status_report
from bot.dashboard.auth import get_viewer
from bot.dashboard.charts import build_trend_chart
from bot.dashboard.rendering import render_page
from bot.errors import InputError
from bot.journal.journal import Journal, JournalEntry
from bot.storage.database import Database

MAX_MEMORY_ENTRIES = 50
MAX_THREAD_MESSAGES = 100
REDIRECT_ENDPOINT_BY_VERB = frozendict(
    dict.fromkeys(("pause", "resume", "approve", "deny"), ".show_bot_overview")
    | dict.fromkeys(("remember", "correct", "forget"), ".show_bot_memory")
)

type ScheduleBot = Callable[[BotRecord], None]


def add_bot_pages(blueprint: Blueprint, database: Database, schedule_bot: ScheduleBot) -> None:
    views = _BotViews(database, schedule_bot)
    blueprint.add_url_rule("/bots", view_func=views.show_bot_list)
    blueprint.add_url_rule("/bots/<name>", view_func=views.show_bot_overview)
    blueprint.add_url_rule("/bots/<name>/thread", view_func=views.show_bot_thread)
    blueprint.add_url_rule("/bots/<name>/memory", view_func=views.show_bot_memory)
    blueprint.add_url_rule("/bots/<name>/files", view_func=views.show_bot_files)
    command_rule = f"/bots/<name>/<any({', '.join(REDIRECT_ENDPOINT_BY_VERB)}):verb>"
    blueprint.add_url_rule(command_rule, view_func=views.post_bot_command, methods=["POST"])


class _BotViews:
    """The repository is a query parameter, because a local repository's name is a path."""

    def __init__(self, database: Database, schedule_bot: ScheduleBot) -> None:
        self._database = database
        self._schedule_bot = schedule_bot

    def show_bot_list(self) -> str:
        records = list_bots(self._database)
        repositories = sorted({record.repository for record in records})
        visible_repositories = get_viewer().filter_repositories(repositories)
        rows = [
            (record, build_status_report(self._load_bot(record)))
            for record in records
            if record.repository in visible_repositories
        ]
        return render_page("bots.html", rows=rows)

    def show_bot_overview(self, name: str) -> str:
        record, bot = self._load_visible_bot(name)
        return self._render_tab(
            "overview",
            record,
            bot,
            build_trend_chart=build_trend_chart,
            format_measurement=format_measurement,
            format_due_time=format_due_time,
        )

    def show_bot_thread(self, name: str) -> str:
        record, bot = self._load_visible_bot(name)
        entries: list[JournalEntry[MessageReceived | MessageQueued]]
        entries = bot.journal.list_entries(MessageReceived, MessageQueued)
        messages = [
            (entry.timestamp, entry.event, isinstance(entry.event, MessageReceived))
            for entry in entries
            if _is_visible_message(entry.event)
        ]
        return self._render_tab(
            "thread", record, bot, messages=messages[::-1][:MAX_THREAD_MESSAGES]
        )

    def show_bot_memory(self, name: str) -> str:
        record, bot = self._load_visible_bot(name)
        memory = BotMemory.from_journal(bot.journal)
        query = request.args.get("q", "")
        matches = memory.search_entries(query, MAX_MEMORY_ENTRIES)
        return self._render_tab(
            "memory", record, bot, matches=matches, entry_count=len(memory.entries), query=query
        )

    def show_bot_files(self, name: str) -> str:
        record, bot = self._load_visible_bot(name)
        workspace = BotWorkspace(bot.journal)
        path = request.args.get("path", "")
        try:
            text = workspace.read_file(path) if path else ""
        except InputError as error:
            abort(404, str(error))
        return self._render_tab("files", record, bot, files=workspace.files, path=path, text=text)

    def post_bot_command(self, name: str, verb: str) -> Response:
        record, bot = self._load_visible_bot(name)
        if record.is_local != get_viewer().is_local:
            abort(409, "This bot can be controlled only from the host that runs it.")
        text = " ".join(request.form.get(field, "") for field in ("id", "text"))
        command = BotCommand(cast(BotVerb, verb), text.replace("\r\n", "\n"), get_viewer().login)
        try:
            self._open_inbox(record).post_command(bot.journal, command)
        except InputError as error:
            abort(409, str(error))
        self._schedule_bot(record)
        endpoint = REDIRECT_ENDPOINT_BY_VERB[verb]
        return redirect(url_for(endpoint, name=name, repository=record.repository), 303)

    def _load_visible_bot(self, name: str) -> tuple[BotRecord, Bot]:
        """Return the bot `name`. Abort with 404 if it is missing or the viewer lacks access."""
        repository = request.args.get("repository")
        for record in list_bots(self._database):
            is_match = record.repository == repository and record.name == name
            if is_match and get_viewer().can_view(record.repository):
                return record, self._load_bot(record)
        abort(404, "The bot does not exist, or you do not have access to it.")

    def _load_bot(self, record: BotRecord) -> Bot:
        return Bot(record.name, Journal(self._database.open_store(record.topic)))

    def _open_inbox(self, record: BotRecord) -> BotCommandInbox:
        return BotCommandInbox(self._database, record.topic, record.name)

    def _render_tab(self, tab: str, record: BotRecord, bot: Bot, **context: object) -> str:
        """Render `tab`, or abort with 204 if the client already has the current version."""
        has_pending_command = self._open_inbox(record).has_pending_events(bot.journal)
        version = f"{bot.journal.last_sequence}.{has_pending_command:d}"
        if request.headers.get("Proofbot-Version") == version:
            abort(Response(status=204))
        return render_page(
            f"bot/{tab}.html",
            current_tab=tab,
            version=version,
            bot_record=record,
            report=build_status_report(bot),
            has_pending_command=has_pending_command,
            **context,
        )


def _is_visible_message(message: MessageReceived | MessageQueued) -> bool:
    is_quiet = isinstance(message, MessageReceived) and message.is_quiet
    return bool(message.text) and not is_quiet
