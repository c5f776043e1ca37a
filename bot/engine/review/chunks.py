"""Splits a diff into chunks that each fit one reviewer's conversation."""

from collections.abc import Iterator, Mapping

from bot.git.hunks import parse_hunks

MAX_CHUNK_CHARS = 200_000

# A change's digest, the segment's index, and the change's segment count.
type PatchSegment = tuple[str, int, int]


def add_line_numbers(patch: str) -> str:
    """Prefix each line of `patch` with its number in the new file, since models miscount lines."""
    return "".join(
        f"{line.text}\n" if line.kind == "metadata" else f"{line.new_number or '':>5} {line.text}\n"
        for line in parse_hunks(patch)
    )


def split_patch(patch: str, max_chars: int = MAX_CHUNK_CHARS) -> list[str]:
    """Split `patch` at line ends where possible. Later segments repeat the file's header line."""
    header = patch.partition("\n")[0]
    first_segment, *continuations = _split_text(patch, max_chars)
    return [first_segment, *(f"{header} (continued)\n{text}" for text in continuations)]


def pack_segments(
    segment_texts: Mapping[PatchSegment, str], max_chars: int = MAX_CHUNK_CHARS
) -> list[list[PatchSegment]]:
    """Group segments into at least one chunk, in order, so that adjacent files stay together."""
    chunks: list[list[PatchSegment]] = [[]]
    chunk_chars = 0
    for segment, text in segment_texts.items():
        if chunk_chars and chunk_chars + len(text) > max_chars:
            chunks.append([])
            chunk_chars = 0
        chunks[-1].append(segment)
        chunk_chars += len(text)
    return chunks


def _split_text(text: str, max_chars: int) -> Iterator[str]:
    start = 0
    while len(text) - start > max_chars:
        end = text.rfind("\n", start, start + max_chars) + 1 or start + max_chars
        yield text[start:end]
        start = end
    yield text[start:]
