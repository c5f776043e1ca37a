import pytest

from bot.agents.tools.base import ToolError
from bot.agents.tools.shell import MAX_TOOL_OUTPUT_CHARS
from tests.agents.tool_harness import ToolHarness


@pytest.fixture
def harness(tmp_path):
    return ToolHarness(tmp_path)


def test_bash_returns_both_streams_with_exit_code(harness):
    assert (
        harness.invoke_tool("bash", command="echo a; echo b >&2; exit 3") == "a\nb\n[exit code 3]"
    )
    assert harness.invoke_tool("bash", command="true") == "[no output]\n[exit code 0]"


def test_bash_truncates_middle_of_long_output(harness):
    output = harness.invoke_tool("bash", command="seq 500000")
    assert output.startswith("1\n2\n")
    assert output.endswith("500000\n[exit code 0]")
    assert len(output) < MAX_TOOL_OUTPUT_CHARS + 500


def test_bash_timeout_returns_partial_output_with_hint(harness):
    output = harness.invoke_tool("bash", command="echo started; sleep 600", timeoutSec=1)
    assert "started" in output
    assert "timed out after 1 s" in output
    assert "timeoutSec" in output


@pytest.mark.parametrize("arguments", [{}, {"command": "a\0"}, {"command": "ls", "timeoutSec": 0}])
def test_bash_raises_tool_error_for_invalid_arguments(harness, arguments):
    with pytest.raises(ToolError):
        harness.invoke_tool("bash", **arguments)
