"""A bot's long-term memory, with ranked full-text search."""

import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing

from bot.bots.events import MemoryDeleted, MemorySaved
from bot.errors import InputError
from bot.journal.journal import Journal, JournalEntry, compute_blob_digest
from bot.masking import mask_secrets

MAX_ENTRY_CHARS = 2000
MAX_QUERY_WORDS = 50
MIN_PREFIX_CHARS = 5
# Scripts that are written without spaces. Each character is indexed as a word.
UNSPACED_SCRIPT_PATTERN = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")


class BotMemory:
    """The memory entries that result from applying `changes` in order, oldest first."""

    def __init__(self, changes: Iterable[MemorySaved | MemoryDeleted]) -> None:
        self.entries: dict[str, MemorySaved] = {}
        for change in changes:
            self.entries.pop(change.id, None)
            if isinstance(change, MemorySaved):
                self.entries[change.id] = change

    @classmethod
    def from_journal(cls, journal: Journal, *pending: MemorySaved | MemoryDeleted) -> BotMemory:
        """Load the memory in `journal`, plus a worker's `pending` changes not yet imported."""
        entries: list[JournalEntry[MemorySaved | MemoryDeleted]] = journal.list_entries(
            MemorySaved, MemoryDeleted
        )
        return cls([*(entry.event for entry in entries), *pending])

    def search_entries(self, query: str, limit: int) -> list[MemorySaved]:
        """Return up to `limit` entries ranked by BM25, or the newest if `query` is blank."""
        entries = list(self.entries.values())[::-1]
        if not query.strip():
            return entries[:limit]
        words = re.findall(r"\w+", _split_unspaced_scripts(query))[:MAX_QUERY_WORDS]
        # A word's stem can be shorter than its plural's (`walrus`), so also match prefixes.
        prefix_terms = (f'"{word}"*' for word in words if len(word) >= MIN_PREFIX_CHARS)
        match_expression = " OR ".join([*(f'"{word}"' for word in words), *prefix_terms]) or '""'
        # The journal is the only store on all three hosts, so the index is built on demand.
        with closing(sqlite3.connect(":memory:")) as index:
            index.execute("CREATE VIRTUAL TABLE m USING fts5(text, content='', tokenize=porter)")
            rows = enumerate(_split_unspaced_scripts(entry.text) for entry in entries)
            index.executemany("INSERT INTO m(rowid, text) VALUES (?, ?)", rows)
            statement = "SELECT rowid FROM m WHERE m MATCH ? ORDER BY rank, rowid LIMIT ?"
            return [
                entries[row_id] for (row_id,) in index.execute(statement, (match_expression, limit))
            ]

    def build_save_event(self, text: str, author: str) -> MemorySaved:
        """Return the event that saves `text`. Saving the same text again reuses its entry id."""
        text = _validate_entry_text(text)
        existing_id = next(
            (entry.id for entry in self.entries.values() if entry.text == text), None
        )
        entry_id = f"m{compute_blob_digest(text.encode(errors='replace'))[:10]}"
        while entry_id in self.entries and not existing_id:  # that entry was edited
            entry_id = f"m{compute_blob_digest(entry_id.encode())[:10]}"
        return MemorySaved(existing_id or entry_id, text, author)

    def build_update_event(self, entry_id: str, text: str, author: str) -> MemorySaved:
        return MemorySaved(self.build_delete_event(entry_id).id, _validate_entry_text(text), author)

    def build_delete_event(self, entry_id: str) -> MemoryDeleted:
        if entry_id not in self.entries:
            raise InputError(f"The memory has no entry with the id {entry_id[:40]!r}.")
        return MemoryDeleted(entry_id)


def _validate_entry_text(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_ENTRY_CHARS:
        raise InputError(f"A memory entry must have 1 to {MAX_ENTRY_CHARS:,} characters.")
    return mask_secrets(text.strip())


def _split_unspaced_scripts(text: str) -> str:
    return text if text.isascii() else UNSPACED_SCRIPT_PATTERN.sub(r" \g<0> ", text)
