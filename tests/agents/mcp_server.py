"""An MCP server for the tests, built on the official SDK."""

import os
import time
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes")


@server.tool()
def repeat_text(text: str, times: int = 1) -> str:
    """Repeat the text."""
    return text * times


@server.tool(name="check.path")
def check_path(path: str) -> str:
    return f"{os.environ['GREETING']} {Path(path).exists()}"


@server.tool()
def raise_error() -> str:
    raise ToolError("request rejected")


@server.tool()
def sleep_forever() -> str:
    time.sleep(600)
    return "late"


@server.tool()
def exit_process() -> str:
    os._exit(1)


print("A banner, which is not JSON.", flush=True)
server.run()
