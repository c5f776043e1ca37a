"""A blocking wrapper for the MCP SDK's client, connected to a sandboxed process."""

import json
import os
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from subprocess import Popen
from typing import IO, Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, MCPError, types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from bot.agents.tools.base import ToolError, ToolResult
from bot.agents.tools.shell import MAX_TOOL_OUTPUT_CHARS
from bot.cancellation import CancellationToken
from bot.errors import ProofbotError
from bot.model.protocol import Json

START_TIMEOUT_SEC = 60
CALL_TIMEOUT_SEC = 300
MAX_MESSAGE_BYTES = 16_000_000
MAX_STDERR_BYTES = 1_000

# The SDK raises RuntimeError for a well-formed response that violates the declared schema.
MCP_ERRORS = (MCPError, ValidationError, RuntimeError, TimeoutError)


@dataclass(frozen=True)
class McpConnection:
    server_name: str
    tools: list[types.Tool]
    client: Client
    portal: BlockingPortal
    cancel: CancellationToken

    def call_tool(self, tool_name: str, arguments: Json) -> ToolResult:
        try:
            result = self.cancel.wait_for_result(
                self.portal.start_task_soon(self._call_tool_async, tool_name, arguments)
            )
        except MCP_ERRORS as error:
            cause = str(error)[:MAX_TOOL_OUTPUT_CHARS] or f"no response in {CALL_TIMEOUT_SEC} s"
            raise ToolError(f"The MCP server {self.server_name} failed: {cause}") from error
        if result.is_error:
            raise ToolError(_format_result(result))
        return ToolResult(_format_result(result))

    async def _call_tool_async(self, tool_name: str, arguments: Json) -> types.CallToolResult:
        with anyio.fail_after(CALL_TIMEOUT_SEC):
            return await self.client.call_tool(tool_name, arguments)


@contextmanager
def open_mcp_connection(
    server_name: str, process: Popen[bytes], cancel: CancellationToken
) -> Iterator[McpConnection]:
    transport = _StdioTransport(process)
    ready: Future[tuple[Client, list[types.Tool]]] = Future()
    with start_blocking_portal() as portal:
        session = portal.start_task_soon(_run_session, transport, ready)
        session.add_done_callback(partial(_propagate_failure, ready))
        try:
            try:
                client, tools = cancel.wait_for_result(ready)
            except MCP_ERRORS as error:
                details = transport.stderr_tail.decode(errors="replace").strip() or str(error)
                cause = details or f"no response in {START_TIMEOUT_SEC} s"
                raise ProofbotError(
                    f"The MCP server {server_name} did not start: {cause}"
                ) from error
            yield McpConnection(server_name, tools, client, portal, cancel)
        finally:
            portal.call(portal.stop, True)


async def _run_session(
    transport: _StdioTransport, ready: Future[tuple[Client, list[types.Tool]]]
) -> None:
    """Connect, set the result of `ready`, and keep the session open until cancelled."""
    with anyio.fail_after(START_TIMEOUT_SEC) as startup_scope:
        async with Client(transport.open_streams()) as client:
            tools = await _list_tools(client)
            startup_scope.deadline = float("inf")
            ready.set_result((client, tools))
            await anyio.sleep_forever()


def _propagate_failure(ready: Future[Any], session: Future[None]) -> None:
    if not ready.done() and not session.cancelled():
        error = session.exception()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        ready.set_exception(error)


async def _list_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    pages = [await client.list_tools()]
    while cursor := pages[-1].next_cursor:
        pages.append(await client.list_tools(cursor=cursor))
    return list({tool.name: tool for page in pages for tool in page.tools}.values())


def _format_result(result: types.CallToolResult) -> str:
    text = "\n".join(map(_format_block, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    if (omitted_chars := len(text) - MAX_TOOL_OUTPUT_CHARS) > 0:
        notice = f"[{omitted_chars} more characters omitted. Request less data.]"
        return f"{text[:MAX_TOOL_OUTPUT_CHARS]}\n{notice}"
    return text or "[no output]"


def _format_block(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"[a link to {uri}]"
        case _:
            return f"[{block.type}, not shown]"


class _StdioTransport:
    """MCP's stdio transport, with one message per line.

    The SDK's transport spawns the process itself, so it cannot use a sandboxed one.
    """

    def __init__(self, process: Popen[bytes]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self.stderr_tail = b""

    @asynccontextmanager
    async def open_streams(self) -> AsyncIterator[Any]:
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        async with to_client, incoming, outgoing, from_client, anyio.create_task_group() as tasks:
            tasks.start_soon(self._capture_stderr)
            tasks.start_soon(self._receive_messages, to_client)
            tasks.start_soon(self._send_messages, from_client)
            yield incoming, outgoing

    async def _capture_stderr(self) -> None:
        while chunk := await _read_chunk(self._stderr):
            self.stderr_tail = (self.stderr_tail + chunk)[-MAX_STDERR_BYTES:]

    async def _receive_messages(self, client: ObjectSendStream[SessionMessage | Exception]) -> None:
        buffer = bytearray()
        async with client:
            while len(buffer) < MAX_MESSAGE_BYTES and (chunk := await _read_chunk(self._stdout)):
                buffer += chunk
                if b"\n" not in chunk:
                    continue
                *lines, buffer = buffer.split(b"\n")
                for line in lines:
                    # Many servers print a banner or a log line among their messages.
                    with suppress(ValidationError, anyio.BrokenResourceError):
                        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await client.send(SessionMessage(message))

    async def _send_messages(self, client: ObjectReceiveStream[SessionMessage]) -> None:
        os.set_blocking(self._stdin.fileno(), False)
        async for session_message in client:
            line = session_message.message.model_dump_json(by_alias=True, exclude_unset=True)
            data = f"{line}\n".encode()
            # If the server has exited, the client detects it from EOF on stdout.
            with suppress(BrokenPipeError):
                while data:
                    await anyio.wait_writable(self._stdin)
                    data = data[os.write(self._stdin.fileno(), data) :]


async def _read_chunk(pipe: IO[bytes]) -> bytes:
    await anyio.wait_readable(pipe)
    return os.read(pipe.fileno(), 65_536)
