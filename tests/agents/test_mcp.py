import sys
from copy import replace
from pathlib import Path

import pytest

from bot.agents.tools import mcp_client
from bot.agents.tools.base import ToolError
from bot.agents.tools.mcp import open_mcp_tools
from bot.agents.tools.shell import MAX_TOOL_OUTPUT_CHARS
from bot.cancellation import CancellationError, CancellationToken
from bot.errors import ProofbotError
from bot.recipe.agent import McpServer
from bot.sandbox.command import SandboxDirectories
from tests.agents.tool_harness import get_sandbox

SERVER_SOURCE = Path(__file__).with_name("mcp_server.py").read_text()


def make_notes_server(**options):
    return McpServer(
        "notes", sys.executable, ("-c", SERVER_SOURCE), {"GREETING": "hello"}, **options
    )


@pytest.fixture
def start_process(tmp_path):
    python_directories = [Path(sys.prefix), Path(sys.base_prefix)]
    return lambda command: get_sandbox().start_process(
        SandboxDirectories(tmp_path), replace(command, readable_paths=python_directories)
    )


def test_mcp_tools_call_real_server_in_sandbox(start_process, monkeypatch):
    with open_mcp_tools([make_notes_server()], start_process, CancellationToken()) as tools:
        check_path, exit_process, raise_error, repeat_text, sleep_forever = tools
        assert repeat_text.name == "mcp__notes__repeat_text"
        assert repeat_text.mcp_name == "@notes/repeat_text"
        assert repeat_text.description == "Repeat the text."
        assert repeat_text.access == "shell"
        assert repeat_text.schema["required"] == ["text"]
        assert repeat_text.handler({"text": "é", "times": 2}).text == "éé"

        assert check_path.name.startswith("mcp__notes__check_path_")
        assert check_path.handler({"path": __file__}).text == "hello False"

        long_output = repeat_text.handler({"text": "x" * 200_000}).text
        assert long_output.endswith(
            f"x\n[{200_000 - MAX_TOOL_OUTPUT_CHARS} more characters omitted. Request less data.]"
        )

        with pytest.raises(ToolError, match="request rejected"):
            raise_error.handler({})
        with monkeypatch.context() as patch, pytest.raises(ToolError, match="no response in"):
            patch.setattr(mcp_client, "CALL_TIMEOUT_SEC", 0.1)
            sleep_forever.handler({})
        for tool in (exit_process, raise_error):
            with pytest.raises(ToolError, match="server notes failed"):
                tool.handler({})


def test_mcp_tools_honor_tool_filter_and_cancellation(start_process):
    cancel = CancellationToken()
    server = make_notes_server(
        tools=("sleep_forever", "raise_error", "repeat_text"), excluded_tools=("raise_error",)
    )
    with pytest.raises(CancellationError), open_mcp_tools([server], start_process, cancel) as tools:
        assert [tool.mcp_name for tool in tools] == ["@notes/repeat_text", "@notes/sleep_forever"]
        cancel.request_cancellation()
        tools[1].handler({})


def test_mcp_startup_failure_reports_server_stderr(start_process):
    server = McpServer("missing", "no-such-program")
    expected_error = "server missing did not start: .*no-such-program"
    with (
        pytest.raises(ProofbotError, match=expected_error),
        open_mcp_tools([server], start_process, CancellationToken()),
    ):
        pass


def test_mcp_startup_times_out_for_unresponsive_server(start_process, monkeypatch):
    monkeypatch.setattr(mcp_client, "START_TIMEOUT_SEC", 0.2)
    server = McpServer("unresponsive", "sleep", ("600",))
    expected_error = "server unresponsive did not start: no response"
    with (
        pytest.raises(ProofbotError, match=expected_error),
        open_mcp_tools([server], start_process, CancellationToken()),
    ):
        pass
