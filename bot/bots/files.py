"""A bot's notes and its workers' artifacts, stored as blobs in a journal."""

from bot.bots.events import FileWritten
from bot.document.file_source import normalize_repository_path
from bot.errors import InputError
from bot.journal.journal import Journal, compute_blob_digest
from bot.masking import mask_secrets

MAX_FILE_BYTES = 200_000
MAX_PATH_CHARS = 200


class BotWorkspace:
    """A read-only view of the files in `journal`.

    The files in `worker_journal` after `after_sequence` take precedence.
    """

    def __init__(
        self, journal: Journal, worker_journal: Journal | None = None, after_sequence: int = 0
    ) -> None:
        writes = [(entry.event, journal) for entry in journal.list_entries(FileWritten)]
        if worker_journal:
            entries = worker_journal.list_entries(FileWritten, after_sequence=after_sequence)
            writes += [(entry.event, worker_journal) for entry in entries]
        self._latest_by_path = {event.path: (event, source) for event, source in writes}

    @property
    def files(self) -> list[FileWritten]:
        return [
            event for _, (event, _) in sorted(self._latest_by_path.items()) if event.blob_digest
        ]

    def read_file(self, path: str) -> str:
        event, journal = self._latest_by_path.get(
            normalize_repository_path(path) or "", (None, None)
        )
        if not (event and event.blob_digest and journal):
            raise InputError(f"The bot's workspace has no file {path[:MAX_PATH_CHARS]!r}.")
        return journal.store.read_blob(event.blob_digest).decode()


def write_workspace_file(
    journal: Journal, path: str, text: str, author: str, *, is_artifact: bool = False
) -> None:
    """Store `text` at `path` in `journal`, or delete the file if `text` is empty.

    Raises InputError if `path` is invalid or `text` exceeds MAX_FILE_BYTES.
    """
    normalized_path = normalize_repository_path(path)
    data = mask_secrets(text).encode(errors="replace")
    if (
        not normalized_path
        or normalized_path == "."
        or len(normalized_path) > MAX_PATH_CHARS
        or not normalized_path.isprintable()
    ):
        raise InputError(
            f"`path` must be a relative path of at most {MAX_PATH_CHARS} characters, "
            "such as plans/speed.md."
        )
    if len(data) > MAX_FILE_BYTES:
        raise InputError(
            f"A workspace file is limited to {MAX_FILE_BYTES:,} bytes, got {len(data):,}."
        )
    event = FileWritten(
        normalized_path, compute_blob_digest(data) if data else "", len(data), author, is_artifact
    )
    journal.append_events(event, blobs=[data] if data else [])
