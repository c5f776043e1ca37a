"""The `compare` tool, which shows how a command's output differs between base and change."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct

from bot.agents.tools.base import Tool, ToolResult, build_typed_tool
from bot.agents.tools.shell import validate_command
from bot.formatting import format_count
from bot.verification.comparison import (
    RESULT_SEPARATOR,
    Comparison,
    LineChange,
    describe_comparison,
    describe_exit,
)

COMPARE_TOOL_NAME = "compare"
DEFAULT_TIMEOUT_SEC = 120
MAX_TIMEOUT_SEC = 1800
MAX_TAIL_LINES = 12
MAX_TAIL_CHARS = 1500


class CompareArguments(Struct, frozen=True, rename="camel"):
    """Run one bash command on the merge base and on the change, and return both exit codes and
    the lines of output that differ.

    Each side is a clean checkout after the project's setup, with the same paths, hash seed and time
    zone. Ignored files and /tmp are not copied, so put the script in the command, and build first
    if the project needs it. A reviewer's side is the change under review, and a coder's is its
    current files. Print one `INPUT -> RESULT` line for each case, and catch each case's exception
    and print it as the result. Thousands of cases are fine. Users see the differences.
    """

    command: str
    title: Annotated[str, Meta(description="What the command exercises, in a few words.")] = ""
    timeout_sec: Annotated[
        float, Meta(gt=0, le=MAX_TIMEOUT_SEC, description="Timeout in seconds for each side.")
    ] = DEFAULT_TIMEOUT_SEC


@dataclass(frozen=True)
class ComparisonOutput:
    """A comparison, with the text that the agent receives and the journal's record omits."""

    comparison: Comparison
    changes: list[LineChange]
    base_output: str
    head_output: str


def build_compare_tool(run_comparison: Callable[[CompareArguments], ComparisonOutput]) -> Tool:
    def compare_command(arguments: CompareArguments) -> ToolResult:
        validate_command(arguments.command)
        return ToolResult("\n".join(_format_output(run_comparison(arguments))))

    return build_typed_tool(COMPARE_TOOL_NAME, CompareArguments, "shell", compare_command)


def _format_output(output: ComparisonOutput) -> Iterator[str]:
    comparison = output.comparison
    sides = {
        "base": (comparison.base, output.base_output),
        "change": (comparison.head, output.head_output),
    }
    for name, (result, _) in sides.items():
        yield f"On the {name}: {describe_exit(result) if result else 'setup failed'}."
    yield f"Result: {describe_comparison(comparison)}."
    if output.changes:
        yield "`-` is the base, and `+` is the change:"
        yield from (line for change in output.changes for line in _format_change(change))
    if omitted_count := comparison.change_count - len(output.changes):
        yield (
            f"[{format_count(omitted_count, 'more difference')} omitted. This is a sample of each "
            "kind of difference; use fewer inputs to see the rest.]"
        )
    # Identical output can mean that the script failed on both sides, or tested nothing.
    for name, (result, text) in sides.items():
        if result and (result.exit_code or (name == "change" and not output.changes)):
            tail = "\n".join(text.splitlines()[-MAX_TAIL_LINES:])[-MAX_TAIL_CHARS:]
            yield f"\nThe end of the output on the {name}:\n{tail or '[no output]'}"


def _format_change(change: LineChange) -> Iterator[str]:
    prefix = f"{change.input}{RESULT_SEPARATOR}" if change.input else ""
    for sign, text in (("-", change.before), ("+", change.after)):
        if text is not None:
            yield f"{sign} {prefix}{text}"
