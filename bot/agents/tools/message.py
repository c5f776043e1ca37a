"""The `send_message` tool, with which an agent reports progress, asks or ends its step."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from bot.agents.tools.base import Tool, ToolResult, build_typed_tool
from bot.agents.transcript import ToolCompleted

MESSAGE_TOOL_NAME = "send_message"


class AgentMessage(msgspec.Struct, frozen=True):
    """Send a message to the users of this run. `info` reports progress, and you continue.
    `warning` asks them a question, and you receive the answer. `success` ends your step as
    completed, and `error` ends it as failed."""

    severity: Literal["info", "success", "warning", "error"]
    message: str


def build_message_tool() -> Tool:
    def send_message(message: AgentMessage) -> ToolResult:
        return ToolResult(
            "Sent.", ends_turn=message.severity != "info", data=msgspec.to_builtins(message)
        )

    return build_typed_tool(MESSAGE_TOOL_NAME, AgentMessage, None, send_message)


def parse_agent_messages(results: Iterable[ToolCompleted]) -> list[AgentMessage]:
    return [
        msgspec.convert(result.data, AgentMessage)
        for result in results
        if result.tool_name == MESSAGE_TOOL_NAME and result.data
    ]
