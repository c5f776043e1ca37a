"""The tools that an agent file grants, and those that need no approval."""

import re
from copy import replace
from fnmatch import fnmatchcase

from bot.document.diagnostics import DiagnosticCollector, quote_text
from bot.document.value import DocumentValue
from bot.recipe.agent import DeniedPaths, McpServer, ToolAccess

# Kiro's tool names, in lowercase and without underscores.
_TOOL_NAMES_BY_ACCESS: frozendict[ToolAccess, tuple[str, ...]] = frozendict(
    {
        "read": (
            *("read", "fsread", "readfile", "readfiles", "readmultiplefiles", "readcode", "code"),
            *("listdirectory", "filesearch", "grepsearch", "grep", "glob"),
        ),
        "write": (
            *("write", "fswrite", "fsappend", "writefile", "strreplace", "editcode", "deletefile"),
        ),
        "shell": (
            "shell",
            "bash",
            "executebash",
            "executecmd",
            "executepwsh",
            "controlbashprocess",
        ),
    }
)


def resolve_tool_access(name: str) -> list[ToolAccess]:
    """Return the access types of `name`, a Kiro built-in tool name or a pattern of such names."""
    pattern = "*" if name == "@builtin" else name.removeprefix("@builtin/")
    pattern = pattern.lower().replace("_", "")
    return [
        access
        for access, names in _TOOL_NAMES_BY_ACCESS.items()
        if any(fnmatchcase(tool_name, pattern) for tool_name in names)
    ]


class AgentToolPolicy:
    """An agent's tool access. Only `tools` grants access; other keys restrict or preapprove it."""

    def __init__(self, root: DocumentValue, diagnostics: DiagnosticCollector) -> None:
        self._diagnostics = diagnostics
        self._declared_servers = _parse_mcp_servers(root["mcpServers"], diagnostics)
        self.access: set[ToolAccess] = set()
        self.servers: dict[str, McpServer] = {}
        self.preapproved: list[str] = []
        self.blocked_commands: list[str] = []
        self.denied_paths: list[DeniedPaths] = []
        if not root["tools"]:
            diagnostics.add_warning(
                root, "the agent has no tools; add 'tools', such as [read, write, shell]"
            )
        for name, location in _parse_tool_names(root["tools"]):
            self._grant_tool(name, location)
        for name, location in _parse_tool_names(root["excludedTools"]):
            self.exclude_tool(name, location)
        for name, _ in _parse_tool_names(root["allowedTools"]):
            self.preapprove_tool(name)
        for name, server in root["mcpServers"].entries.items():
            for tool in server["autoApprove"].texts:
                self.preapprove_tool(f"@{name}/{tool}")

    def exclude_tool(self, name: str, location: DocumentValue) -> None:
        self.access -= set(resolve_tool_access(name))
        servers, tool = self._match_mcp_servers(name)
        for server in (
            self.servers[server_name] for server_name in servers if server_name in self.servers
        ):
            if tool is None:
                del self.servers[server.name]
            elif _is_pattern(tool):
                self.reject_restriction(
                    location, f"the pattern {quote_text(name)}", "name each tool in full"
                )
            else:
                excluded = (*server.excluded_tools, tool)
                self.servers[server.name] = replace(server, excluded_tools=excluded)

    def preapprove_tool(self, name: str) -> None:
        servers, tool = self._match_mcp_servers(name)
        self.preapproved += resolve_tool_access(name)
        self.preapproved += (
            f"@{server_name}/{tool}" if tool else f"@{server_name}" for server_name in servers
        )

    def reject_restriction(self, location: DocumentValue, restriction: str, hint: str) -> None:
        message = f"Proofbot cannot enforce {restriction}, so it rejects this agent; {hint}"
        self._diagnostics.add_error(location, message)

    def warn_unsupported_feature(self, location: DocumentValue, feature: str) -> None:
        self._diagnostics.add_warning(
            location, f"Proofbot does not support {feature}; this setting is ignored"
        )

    def _grant_tool(self, name: str, location: DocumentValue) -> None:
        access = resolve_tool_access(name)
        servers, tool = self._match_mcp_servers(name)
        self.access.update(access)
        if not (access or servers) or _is_pattern(tool or ""):
            message = f"Proofbot has no tool {quote_text(name)}; the agent runs without it"
            valid_names = [
                *_TOOL_NAMES_BY_ACCESS,
                *(f"@{server}" for server in self._declared_servers),
            ]
            self._diagnostics.add_warning(location, message, (name, valid_names))
            return
        for server_name in servers:
            server = self.servers.get(server_name) or replace(
                self._declared_servers[server_name], tools=()
            )
            tools = None if tool is None or server.tools is None else (*server.tools, tool)
            self.servers[server_name] = replace(server, tools=tools)

    def _match_mcp_servers(self, name: str) -> tuple[list[str], str | None]:
        """Return the MCP servers that `name` matches, and its tool name, or None for all tools."""
        if name in ("*", "@mcp"):
            return list(self._declared_servers), None
        pattern, _, tool = name.partition("/")
        servers = [
            server_name
            for server_name in self._declared_servers
            if fnmatchcase(f"@{server_name}", pattern)
        ]
        return servers, None if tool in ("", "*") else tool


def _parse_tool_names(value: DocumentValue) -> list[tuple[str, DocumentValue]]:
    """Return each name in `value`, a list or a comma-separated string, with its location."""
    names = [
        (name.strip(), element) for element in value.elements for name in element.text.split(",")
    ]
    return [(name, location) for name, location in names if name]


def _is_pattern(name: str) -> bool:
    return bool(re.search(r"[*?\[]", name))


def _parse_mcp_servers(
    server_values: DocumentValue, diagnostics: DiagnosticCollector
) -> dict[str, McpServer]:
    servers = {}
    for name, value in server_values.entries.items():
        if value["disabled"].get_or_default(False):
            continue
        if not value["command"]:
            message = (
                f"the MCP server {quote_text(name)} has no 'command'; "
                "remote servers are not supported"
            )
            diagnostics.add_warning(value.key_location, message)
            continue
        env = value["env"].entries
        for setting in (setting for setting in env.values() if "${" in setting.text):
            diagnostics.add_warning(
                setting, "${…} is not expanded, because MCP servers receive no secrets"
            )
        servers[name] = McpServer(
            name,
            value["command"].text,
            value["args"].texts,
            {variable: setting.text for variable, setting in env.items()},
            excluded_tools=value["disabledTools"].texts,
        )
    return servers
