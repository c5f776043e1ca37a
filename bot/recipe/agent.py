"""An agent's definition, independent of its file format."""

from typing import Literal

from msgspec import Struct

# The tool categories that agent files grant and for which permission modes require approval.
ToolAccess = Literal["read", "write", "shell"]
AgentRole = Literal["worker", "code-reviewer", "aggregator", "pr-submitter", "pr-responder"]


class McpServer(Struct, frozen=True):
    """An MCP server that runs in the sandbox. `tools` lists the enabled tools; None enables all."""

    name: str
    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    tools: tuple[str, ...] | None = None
    excluded_tools: tuple[str, ...] = ()


class DeniedPaths(Struct, frozen=True):
    """Globs of the paths for which the file tools are denied `access`."""

    access: ToolAccess
    match: tuple[str, ...]
    exclude: tuple[str, ...] = ()


class Agent(Struct, frozen=True):
    name: str
    prompt: str
    description: str = ""
    role: AgentRole = "worker"
    access: tuple[ToolAccess, ...] = ()
    # Access types, `@server` names and `@server/tool` names that never require approval.
    preapproved: tuple[str, ...] = ()
    blocked_commands: tuple[str, ...] = ()
    denied_paths: tuple[DeniedPaths, ...] = ()
    resources: dict[str, str] = {}
    mcp_servers: tuple[McpServer, ...] = ()
    model: str | None = None
    effort: str | None = None

    @property
    def is_reviewer(self) -> bool:
        return self.role in ("code-reviewer", "aggregator")
