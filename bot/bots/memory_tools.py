"""The memory and workspace tools that a bot's coordinator and workers share."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct

from bot.agents.tools.base import Tool, ToolError, ToolResult, build_typed_tool
from bot.agents.untrusted_text import wrap_untrusted_text
from bot.bots.files import BotWorkspace, write_workspace_file
from bot.bots.memory import BotMemory
from bot.errors import InputError
from bot.journal.journal import Journal
from bot.recipe.agent import ToolAccess

MAX_RECALL_RESULTS = 10


class RememberArguments(Struct):
    """Save one durable fact in the bot's memory, as one or two self-contained sentences.

    Save decisions, preferences, causes, and what did or did not work. Do not save temporary state.
    """

    text: str


class RecallArguments(Struct):
    """Search the bot's memory by keywords. Returns the best matches with their ids."""

    query: str


class ForgetArguments(Struct):
    """Delete the memory entry `id`, if it is wrong or outdated."""

    id: str


class ReadNoteArguments(Struct):
    """Read a note or a worker's artifact in the bot's workspace, which is not the repository.

    If `path` is empty, list the files.
    """

    path: str = ""


class WriteNoteArguments(Struct):
    """Write a note in the bot's workspace, for plans and results too long for a memory entry.

    Replaces the note at `path`. An empty `text` deletes it.
    """

    path: str
    text: str


def build_text_tool[A: Struct](
    name: str, arguments_type: type[A], access: ToolAccess | None, handler: Callable[[A], str]
) -> Tool:
    """Build a tool that returns `handler`'s text, and reports InputError as a tool error."""

    def call_handler(arguments: A) -> ToolResult:
        try:
            return ToolResult(handler(arguments))
        except InputError as error:
            raise ToolError(str(error)) from error

    return build_typed_tool(name, arguments_type, access, call_handler)


@dataclass(frozen=True)
class MemoryTools:
    """Tools that append their changes to `journal`, which is the bot's or the calling worker's."""

    journal: Journal
    author: str
    load_memory: Callable[[], BotMemory]
    load_workspace: Callable[[], BotWorkspace]

    def build_tools(self) -> list[Tool]:
        return [
            build_text_tool("remember", RememberArguments, None, self._save_entry),
            build_text_tool("recall", RecallArguments, None, self._search_entries),
            build_text_tool("forget", ForgetArguments, None, self._delete_entry),
            build_text_tool("read_note", ReadNoteArguments, "read", self._read_note),
            build_text_tool("write_note", WriteNoteArguments, "write", self._write_note),
        ]

    def _save_entry(self, arguments: RememberArguments) -> str:
        entry = self.load_memory().build_save_event(arguments.text, self.author)
        self.journal.append_events(entry)
        return f"Remembered as {entry.id}."

    def _search_entries(self, arguments: RecallArguments) -> str:
        entries = self.load_memory().search_entries(arguments.query, MAX_RECALL_RESULTS)
        listing = "\n".join(f"{entry.id} (from {entry.author}): {entry.text}" for entry in entries)
        return (
            wrap_untrusted_text("memory", listing)
            if entries
            else "No entries match. Try other keywords."
        )

    def _delete_entry(self, arguments: ForgetArguments) -> str:
        self.journal.append_events(self.load_memory().build_delete_event(arguments.id))
        return "Deleted."

    def _read_note(self, arguments: ReadNoteArguments) -> str:
        workspace = self.load_workspace()
        if arguments.path:
            return wrap_untrusted_text(arguments.path, workspace.read_file(arguments.path))
        return (
            "\n".join(f"{file.path} ({file.size_bytes} bytes)" for file in workspace.files)
            or "The workspace is empty."
        )

    def _write_note(self, arguments: WriteNoteArguments) -> str:
        write_workspace_file(self.journal, arguments.path, arguments.text, self.author)
        return "Written." if arguments.text else "Deleted."
