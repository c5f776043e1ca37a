"""The `Tool` type, and the rules for approving and blocking tool calls."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from bot.config.settings import PermissionMode
from bot.model.protocol import Json
from bot.recipe.agent import ToolAccess

ACCESS_REQUIRING_APPROVAL = frozendict(
    normal=("read", "write", "shell"),
    reads=("write", "shell"),
    trust=(),
)
COMMAND_SEPARATOR_PATTERN = re.compile(r"[;&|\n(){}`]")
COMMAND_PREFIX_WORDS = "sudo|env|exec|time|command|nohup|if|then|elif|else|while|until|do|!"
COMMAND_PREFIX_PATTERN = re.compile(rf"^(?:(?:\w+=\S*|{COMMAND_PREFIX_WORDS}) )*")
DIRECTORY_PREFIX_PATTERN = re.compile(r"^\S*/")


def needs_approval(tool: Tool, mode: PermissionMode, preapproved: Iterable[str]) -> bool:
    names = {tool.mcp_name, tool.mcp_name.partition("/")[0]} if tool.mcp_name else {tool.access}
    return tool.access in ACCESS_REQUIRING_APPROVAL[mode] and names.isdisjoint(preapproved)


def find_blocking_pattern(script: str, patterns: Iterable[str]) -> str | None:
    """Return the first of `patterns` that matches a command in `script`, or None.

    This only prevents mistakes. A script can obfuscate a command, so the sandbox is the security
    boundary.
    """
    parts = [" ".join(part.split()) for part in (script, *COMMAND_SEPARATOR_PATTERN.split(script))]
    unprefixed_parts = [COMMAND_PREFIX_PATTERN.sub("", part) for part in parts]
    commands = {
        *parts,
        *unprefixed_parts,
        *(DIRECTORY_PREFIX_PATTERN.sub("", part) for part in unprefixed_parts),
    }
    return next(
        (
            pattern
            for pattern in patterns
            if any(fnmatchcase(command, pattern) for command in commands)
        ),
        None,
    )


class ToolError(Exception):
    """A tool call failed. The model receives the message and may retry."""


@dataclass(frozen=True)
class ToolResult:
    """A tool's output. `ends_turn` returns control to the runtime, for which `data` is stored."""

    text: str
    ends_turn: bool = False
    data: Any = None


@dataclass(frozen=True)
class Tool:
    """A tool that the model can call.

    `access` is None for a tool that only communicates with the runtime and never needs approval.
    """

    name: str
    description: str
    schema: Json
    access: ToolAccess | None
    handler: Callable[[Json], ToolResult]
    # An MCP tool's name in `Agent.preapproved`: `@server/tool`.
    mcp_name: str = ""

    @property
    def definition(self) -> Json:
        return {"name": self.name, "description": self.description, "input_schema": self.schema}


def build_typed_tool[A: msgspec.Struct](
    name: str,
    arguments_type: type[A],
    access: ToolAccess | None,
    handler: Callable[[A], ToolResult],
) -> Tool:
    """Build a tool from the docstring (description) and fields (schema) of `arguments_type`."""

    def handle_call(raw_arguments: Json) -> ToolResult:
        try:
            arguments = msgspec.convert(raw_arguments, arguments_type, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"Invalid arguments for {name}: {error}") from error
        return handler(arguments)

    (root,), definitions = msgspec.json.schema_components([arguments_type], ref_template="{name}")
    schema = _inline_schema_references(root, definitions)
    return Tool(name, schema.pop("description"), schema, access, handle_call)


def _inline_schema_references(schema: Any, definitions: Json) -> Any:
    """Replace each `$ref` with its definition, because models follow inline schemas better."""
    if isinstance(schema, list):
        return [_inline_schema_references(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"]] | schema
        del schema["$ref"], schema["title"]
    return {key: _inline_schema_references(value, definitions) for key, value in schema.items()}
