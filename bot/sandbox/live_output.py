"""Shows a command's untrusted output while it runs, as lines that are safe to print."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bot.formatting import escape_control_characters
from bot.masking import mask_secrets

# Receives one line, without its line terminator.
type LineWriter = Callable[[str], None]

MAX_LINE_CHARS = 2000
# Far above MAX_LINE_CHARS, so that a secret is whole when it is masked.
_MAX_BUFFERED_BYTES = 1 << 16
_COLOR_SEQUENCE = re.compile(r"\x1b\[[0-9;]*m")


def discard_line(line: str) -> None:
    """The `LineWriter` of a host that shows no output."""


@contextmanager
def open_live_output(write_line: LineWriter, title: str) -> Iterator[Callable[[bytes], None]]:
    """Write `title`, and yield a callback for `SandboxCommand.on_output`."""
    partial_line = b""

    def write_text(prefix: str, text: str) -> None:
        if text.strip():
            write_line(f"  {prefix} {_sanitize_line(text)}")

    def write_chunk(chunk: bytes) -> None:
        nonlocal partial_line
        *lines, last_line = re.split(rb"[\r\n]", partial_line + chunk)
        partial_line = last_line[:_MAX_BUFFERED_BYTES]
        for line in lines:
            # With the prefix, GitHub's runner does not read `::name::` as a workflow command.
            write_text("|", line.decode(errors="replace"))

    for title_line in title.splitlines():
        write_text("$", title_line)
    try:
        yield write_chunk
    finally:
        write_chunk(b"\n")


def _sanitize_line(text: str) -> str:
    line = escape_control_characters(mask_secrets(_COLOR_SEQUENCE.sub("", text)))
    # The runner accepts this older form of a workflow command anywhere in a line.
    return line[:MAX_LINE_CHARS].replace("##[", "## [").rstrip()
