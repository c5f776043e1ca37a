"""Loading of a repository's instruction files for agents, such as AGENTS.md."""

from collections.abc import Iterable, Iterator

from bot.document.diagnostics import InvalidDocumentError
from bot.document.file_source import FileSource
from bot.document.reader import decode_text, parse_markdown

MAX_FILE_CHARS = 32_000
MAX_TOTAL_CHARS = 128_000
MAX_FILES = 100

_TRUNCATION_NOTICE = "\n[Truncated. The rest is in the file.]"


def read_excerpt(path: str, files: FileSource) -> str:
    """Read enough of `path` to detect whether it exceeds `MAX_FILE_CHARS` 4-byte characters."""
    return decode_text(
        files.read_file(path, 4 * (MAX_FILE_CHARS + 2)) or b"", errors="replace"
    ).strip()


def truncate_excerpts(texts: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Truncate the (path, text) pairs in `texts` to the size limits, and key them by path.

    Empty texts and duplicates, which symlinks cause, are omitted.
    """
    excerpts: dict[str, str] = {}
    seen_texts = {""}
    remaining_chars = MAX_TOTAL_CHARS
    for path, text in texts:
        if text not in seen_texts:
            seen_texts.add(text)
            max_chars = min(remaining_chars, MAX_FILE_CHARS)
            excerpts[path] = (
                text if len(text) <= max_chars else text[:max_chars] + _TRUNCATION_NOTICE
            )
            remaining_chars -= min(max_chars, len(text))
        if len(excerpts) == MAX_FILES:
            break
    return excerpts


def load_guidance(files: FileSource) -> dict[str, str]:
    return truncate_excerpts(_read_guidance_files(files))


def load_review_guidance(files: FileSource) -> dict[str, str]:
    return truncate_excerpts([("REVIEW.md", read_excerpt("REVIEW.md", files))])


def _read_guidance_files(files: FileSource) -> Iterator[tuple[str, str]]:
    for path in ("AGENTS.md", "CLAUDE.md"):
        yield path, read_excerpt(path, files)
    for path in files.list_files(".kiro/steering"):
        if path.endswith(".md"):
            yield path, _format_steering_file(path, read_excerpt(path, files))


def _format_steering_file(path: str, text: str) -> str:
    """Return the body of a Kiro steering file, prefixed with its inclusion condition.

    The agent evaluates the condition, because the files that it will access are not known yet.
    """
    try:
        front_matter, body = parse_markdown(path, text.encode())
    except InvalidDocumentError:
        # A model can still understand front matter that fails to parse.
        return text
    match front_matter["inclusion"].text:
        case "manual":
            return ""
        case "fileMatch":
            patterns = ", ".join(front_matter["fileMatchPattern"].texts)
            return f"This applies only to files that match: {patterns}\n\n{body}"
        case "auto":
            description = front_matter["description"].text
            return f"This applies only to tasks of this kind: {description}\n\n{body}"
    return body
