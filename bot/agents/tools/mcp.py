"""The tools of an agent's MCP servers, which run in the sandbox."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from subprocess import Popen

from bot.agents.tools.base import Tool
from bot.cancellation import CancellationToken
from bot.digests import compute_short_digest
from bot.recipe.agent import McpServer
from bot.sandbox.command import SandboxCommand
lazy from bot.agents.tools.mcp_client import open_mcp_connection

type ProcessStarter = Callable[[SandboxCommand], AbstractContextManager[Popen[bytes]]]

MAX_TOOL_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 4_000
# The API rejects these at the top level of a tool schema. The server still enforces them.
SCHEMA_COMBINATORS = ("anyOf", "oneOf", "allOf")


@contextmanager
def open_mcp_tools(
    servers: Sequence[McpServer], start_process: ProcessStarter, cancel: CancellationToken
) -> Iterator[list[Tool]]:
    """Start `servers` and yield their tools. The servers stop when the context exits.

    Raises `ProofbotError` if a server fails to start.
    """
    if not servers:
        yield []
        return

    with ExitStack() as stack:
        # Start every server before waiting for any, so that they initialize concurrently.
        server_processes = [
            (server, stack.enter_context(start_process(_build_server_command(server))))
            for server in servers
        ]
        tools = []
        for server, process in server_processes:
            connection = stack.enter_context(open_mcp_connection(server.name, process, cancel))
            tools += [
                Tool(
                    name=_build_tool_name(server.name, tool.name),
                    description=(tool.description or tool.name)[:MAX_DESCRIPTION_CHARS],
                    schema={
                        key: value
                        for key, value in tool.input_schema.items()
                        if key not in SCHEMA_COMBINATORS
                    },
                    access="shell",
                    handler=partial(connection.call_tool, tool.name),
                    mcp_name=f"@{server.name}/{tool.name}",
                )
                for tool in connection.tools
                if _is_tool_enabled(server, tool.name)
            ]
        # A resumed conversation must send an identical tool list, whatever the servers' order.
        yield sorted(tools, key=lambda tool: tool.name)


def _build_server_command(server: McpServer) -> SandboxCommand:
    script = f"exec -- {shlex.join([server.command, *server.args])}"
    return SandboxCommand(script, env=server.env, split_stderr=True)


def _is_tool_enabled(server: McpServer, tool_name: str) -> bool:
    return (
        server.tools is None or tool_name in server.tools
    ) and tool_name not in server.excluded_tools


def _build_tool_name(server_name: str, tool_name: str) -> str:
    """Return a tool name that the API accepts. A sanitized name gets a digest to stay unique."""
    name = f"mcp__{server_name}__{tool_name}"
    sanitized_name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:MAX_TOOL_NAME_CHARS]
    if sanitized_name == name:
        return name
    return f"{sanitized_name[: MAX_TOOL_NAME_CHARS - 9]}_{compute_short_digest(name, 8)}"
