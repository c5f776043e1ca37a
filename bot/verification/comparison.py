"""The record of one command's behaviour on the merge base and on the change."""

from collections.abc import Callable

from msgspec import Struct

from bot.formatting import format_count

# Separates the input from the result in a line of output.
RESULT_SEPARATOR = " -> "


class LineChange(Struct, frozen=True, omit_defaults=True):
    """A line that differs. If both lines start with `input`, `before` and `after` omit it.

    `before` or `after` is None if that side printed no such line.
    """

    before: str | None
    after: str | None
    input: str = ""


class SideResult(Struct, frozen=True, rename="camel"):
    """How the command ended on one side. `is_truncated` means that output was not compared."""

    exit_code: int
    line_count: int
    timed_out: bool = False
    is_truncated: bool = False


class Comparison(Struct, frozen=True, rename="camel"):
    """`base` or `head` is None if setup failed there. `changes` is a sample of `change_count`."""

    title: str
    command: str
    tree: str
    base: SideResult | None
    head: SideResult | None
    change_count: int = 0
    changes: tuple[LineChange, ...] = ()


def describe_comparison(comparison: Comparison) -> str:
    """Return the outcome of `comparison` as a phrase that contains no untrusted text."""
    base, head = comparison.base, comparison.head
    if base is None or head is None:
        side = "the change" if base else "the base" if head else "both sides"
        return f"not compared, because setup failed on {side}"
    lines = format_count(max(base.line_count, head.line_count), "line")
    parts = [
        f"{format_count(comparison.change_count, 'difference')} in {lines}"
        if comparison.change_count
        else f"no difference in {lines}"
    ]
    if base.exit_code or head.exit_code:
        parts.append(f"{describe_exit(base)} before, {describe_exit(head)} now")
    if base.is_truncated or head.is_truncated:
        parts.append("the middle of the output was too long to compare")
    return "; ".join(parts)


def describe_exit(result: SideResult) -> str:
    return "timed out" if result.timed_out else f"exit code {result.exit_code}"


def describe_line_change(change: LineChange, quote_text: Callable[[str], str]) -> str:
    """Return `change` as a phrase, in which `quote_text` has escaped the command's output."""
    before, after = (
        "no line" if text is None else quote_text(text) for text in (change.before, change.after)
    )
    prefix = f"{quote_text(change.input)}: " if change.input else ""
    return f"{prefix}{before} before, {after} now"
