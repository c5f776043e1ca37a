import subprocess
import sys

import msgspec
import pytest

from bot.cancellation import CancellationToken
from bot.errors import InputError
from bot.model.protocol import ModelError, ModelRequest, Usage
from bot.model.scripted import ModelScript, ScriptedModel, load_model_script

SCRIPT = """\
code:
  - say: 1.10
    bash: true
    read_file: {path: a.txt}
  - say: Finished.
wf-coder:
  rounds:
    - [say: first]
    - [say: later]
"""


@pytest.fixture
def load_script(tmp_path):
    def write_and_load(text):
        (tmp_path / "script.yaml").write_bytes(text.encode())
        return load_model_script(tmp_path / "script.yaml")

    return write_and_load


def generate_reply(
    script, step, agent="wf-coder", turn_index=0, round_index=0, tools=("bash", "read_file")
):
    messages = [{"role": "user"}] + [{"role": "assistant"}, {"role": "user"}] * turn_index
    tool_definitions = [{"name": name} for name in tools]
    request = ModelRequest(
        "any",
        "",
        tool_definitions,
        messages,
        step_id=step,
        agent_name=agent,
        round_index=round_index,
    )
    return ScriptedModel(script).generate_reply(request, CancellationToken())


def test_scripted_reply_contains_text_with_tool_calls_at_no_cost(load_script):
    reply = generate_reply(load_script(SCRIPT), "code")
    text, *calls = reply.content
    assert text == {"type": "text", "text": "1.10"}
    assert [(call["name"], call["input"]) for call in calls] == [
        ("bash", {"command": "true"}),
        ("read_file", {"path": "a.txt"}),
    ]
    assert calls[0]["id"] != calls[1]["id"]
    assert reply.stop_reason == "tool_use"
    assert reply.usage == Usage()


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({"step": "code", "turn_index": 1, "round_index": 3}, "Finished."),
        ({"step": "code", "turn_index": 2}, "Done."),
        ({"step": "other"}, "first"),
        ({"step": "other", "round_index": 1}, "later"),
        ({"step": "other", "round_index": 7}, "later"),
    ],
)
def test_scripted_reply_depends_only_on_request(load_script, arguments, expected_text):
    reply = generate_reply(load_script(SCRIPT), **arguments)
    assert reply.content[0]["text"] == expected_text
    assert reply.stop_reason == "end_turn"


def test_scripted_model_error_names_missing_entry_or_tool(load_script):
    with pytest.raises(ModelError, match=r"'plan'.*'wf-planner'"):
        generate_reply(load_script(SCRIPT), "plan", agent="wf-planner")
    with pytest.raises(ModelError, match=r"'read_file'.*did you mean 'read_files'"):
        generate_reply(load_script(SCRIPT), "code", tools=("bash", "read_files"))


def test_model_script_round_trips_with_bom_and_crlf(load_script):
    script = load_script("\ufeff" + SCRIPT.replace("\n", "\r\n"))
    assert msgspec.json.decode(msgspec.json.encode(script), type=ModelScript) == load_script(SCRIPT)


def test_load_model_script_reports_line_of_each_error(load_script):
    with pytest.raises(InputError) as error_info:
        load_script("a: hello\nb:\n  - hello\n  - says: hello\n  - say: [x]\nc: {rounds: []}\n")
    assert [diagnostic.line for diagnostic in error_info.value.diagnostics] == [1, 3, 4, 5, 6]
    assert "did you mean 'say'?" in str(error_info.value)


def test_load_model_script_rejects_empty_or_missing_file(load_script, tmp_path):
    with pytest.raises(InputError, match=r"script\.yaml:1: "):
        load_script("")
    with pytest.raises(InputError, match="does not exist"):
        load_model_script(tmp_path / "absent.yaml")


def test_model_sdk_is_not_imported_until_needed():
    program = (
        "import sys, bot.model.scripted, bot.model.claude, bot.agents.tools.mcp\n"
        "bot.model.claude.ClaudeModel({'ANTHROPIC_API_KEY': 'dummy'}).validate_credentials()\n"
        "print(sorted({'anthropic', 'genai_prices', 'mcp', 'pydantic'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
