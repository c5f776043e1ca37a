"""The `bash` tool."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from bot.agents.tools.base import Tool, ToolError, ToolResult, build_typed_tool
from bot.sandbox.command import CommandResult, SandboxCommand

# Runs a command in the sandbox, at the root of the agent's workspace.
type CommandExecutor = Callable[[SandboxCommand], CommandResult]

# The maximum size of one tool result in a conversation.
MAX_TOOL_OUTPUT_CHARS = 30_000
DEFAULT_TIMEOUT_SEC = 600
MAX_TIMEOUT_SEC = 3600
# Lets an agent run a check's command unmodified.
BASH_ENVIRONMENT = frozendict(PROOFBOT_JUNIT="/tmp/junit.xml")


class BashArguments(Struct, rename="camel"):
    """Run a bash command in the workspace root, and return its output and exit code.

    Each call starts a new shell: files persist, but `cd`, variables and background processes do
    not, so start a server and use it in the same call. There is no terminal and no stdin. Long
    output is truncated to its start and end; redirect it to a file under /tmp to search the rest.
    """

    command: str
    timeout_sec: Annotated[
        float, Meta(gt=0, description=f"Timeout in seconds, at most {MAX_TIMEOUT_SEC}.")
    ] = DEFAULT_TIMEOUT_SEC


def validate_command(command: str) -> None:
    if "\0" in command:
        raise ToolError(r"A command cannot contain a NUL character. Use printf '\0' to output one.")


def build_bash_tool(execute_command: CommandExecutor) -> Tool:
    def run_bash(arguments: BashArguments) -> ToolResult:
        validate_command(arguments.command)
        timeout_sec = min(arguments.timeout_sec, MAX_TIMEOUT_SEC)
        result = execute_command(
            SandboxCommand(
                arguments.command,
                env=BASH_ENVIRONMENT,
                timeout_sec=timeout_sec,
                max_captured_bytes=MAX_TOOL_OUTPUT_CHARS,
            )
        )
        output = result.output.rstrip("\n") or "[no output]"
        return ToolResult(f"{output}\n[{_format_exit_status(result, timeout_sec)}]")

    return build_typed_tool("bash", BashArguments, "shell", run_bash)


def _format_exit_status(result: CommandResult, timeout_sec: float) -> str:
    if not result.timed_out:
        return f"exit code {result.exit_code}"
    return (
        f"timed out after {timeout_sec:g} s and was killed. If it hangs, find out why; "
        f"if it is only slow, do less per call or increase timeoutSec, up to {MAX_TIMEOUT_SEC}"
    )
