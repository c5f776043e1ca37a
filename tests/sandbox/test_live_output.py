import pytest

from bot.masking import register_secret
from bot.sandbox.live_output import MAX_LINE_CHARS, open_live_output

SECRET = "live-output-secret"


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([b"one\r\ntw", b"o\rthree"], ["one", "two", "three"]),
        ([b"\xc3", b"\xa9\n"], ["é"]),
        ([SECRET[:5].encode(), SECRET[5:].encode()], ["***"]),
        ([b"x" * (MAX_LINE_CHARS - 3) + SECRET.encode()], ["x" * (MAX_LINE_CHARS - 3) + "***"]),
        ([b"\x1b[31mred\x1b[0m \x1b[2J"], ["red \\x1b[2J"]),
        ([b"\r::error::one ##[error]two"], ["::error::one ## [error]two"]),
    ],
    ids=["lines", "split-character", "split-secret", "long-line", "control", "workflow-command"],
)
def test_live_output_writes_safe_prefixed_lines(chunks, expected):
    register_secret(SECRET)
    lines = []
    with open_live_output(lines.append, "make") as on_output:
        for chunk in chunks:
            on_output(chunk)
    assert lines == ["  $ make", *(f"  | {line}" for line in expected)]
