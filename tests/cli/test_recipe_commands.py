"""`proofbot validate`, `graph`, `recipes` and `schema`."""

import json

import pytest
from click.testing import CliRunner
from jsonschema import Draft7Validator

from bot.cli.main import proofbot

VALID_RECIPE = (
    "name: a\ndescription: Greets. At length.\nsteps: [{type: command, id: a, run: echo}]\n"
)


@pytest.fixture
def invoke_in_checkout(tmp_path, monkeypatch):
    """Return a function that runs a command in a subdirectory of a checkout of `files`."""

    def invoke_command(files, *arguments):
        for path, content in ({".git/HEAD": "", "src/a.py": ""} | files).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(content)
        monkeypatch.chdir(tmp_path / "src")
        return CliRunner().invoke(proofbot, arguments, catch_exceptions=False)

    return invoke_command


def test_validate_without_arguments_checks_every_file(invoke_in_checkout):
    files = {
        ".github/proofbot.yml": "triggers:\n  ciFailure: fixx\n",
        ".github/proofbot/recipes/a.yaml": VALID_RECIPE,
        ".kiro/workflows/a.workflow.yaml": "name: a\n",
        ".kiro/agents/unused.json": "{\n",
    }
    result = invoke_in_checkout(files, "validate")
    assert [line.split(": ")[0] for line in result.stdout.splitlines()] == [
        ".github/proofbot.yml:2",
        ".kiro/agents/unused.json:2",
        *[".kiro/workflows/a.workflow.yaml:1"] * 2,
    ]
    assert (result.exit_code, result.stderr) == (2, "3 errors, 1 warning\n")


def test_validate_exits_0_for_warnings_only(invoke_in_checkout):
    result = invoke_in_checkout({"src/a.yaml": VALID_RECIPE + "extra: 1\n"}, "validate", "a.yaml")
    assert (result.exit_code, result.stdout) == (0, "a.yaml:4: warning: unknown key 'extra'\n")


def test_validate_reports_errors_of_each_named_target(invoke_in_checkout):
    files = {".github/proofbot.yml": "ports: [0]", ".kiro/agents/a.md": "---\ntools: 3\n---\nGo."}
    result = invoke_in_checkout(
        files, "validate", "../.github/proofbot.yml", "../.kiro/agents/a.md", "b.yaml"
    )
    assert result.exit_code == 2
    for expected in ("'ports' must be at least 1", "has no tool '3'", "no recipe 'b.yaml'"):
        assert expected in result.stdout


def test_graph_escapes_mermaid_syntax_in_labels(invoke_in_checkout):
    command = {"type": "command", "id": "end", "run": 'echo "]]\nclick <b>'}
    loop = {"type": "repeat", "id": "loop", "maxIterations": 2, "onMaxIterations": "pause"}
    loop |= {"stopCondition": {"verdict": "APPROVED"}, "steps": [{"type": "verify", "id": "v"}]}
    files = {"src/a.json": json.dumps({"name": "a", "steps": [command, loop]})}
    assert invoke_in_checkout(files, "graph", "a.json").stdout.splitlines() == [
        "flowchart TD",
        '  n0[["end<br>echo #34;#93;#93; click #60;b#62;"]]',
        '  subgraph n1 ["loop#58; at most 2 rounds, then pause"]',
        '    n2{{"v<br>all checks"}}',
        '    n2 -.->|"until the verdict is APPROVED"| n2',
        "  end",
        "  n0 --> n1",
    ]


def test_recipes_command_lists_invalid_recipes(invoke_in_checkout):
    files = {".kiro/workflows/a.workflow.yml": VALID_RECIPE, ".github/proofbot/recipes/b.json": "{"}
    rows = dict(
        line.split(maxsplit=1) for line in invoke_in_checkout(files, "recipes").stdout.splitlines()
    )
    assert rows["a"] == "Greets (.kiro/workflows/a.workflow.yml)"
    assert "cannot be read" in rows["b"]
    assert "review" in rows


@pytest.mark.parametrize("kind", ["recipe", "config", "agent"])
def test_schema_command_prints_valid_json_schema(invoke_in_checkout, kind):
    schema = json.loads(invoke_in_checkout({}, "schema", kind).stdout)
    Draft7Validator.check_schema(schema)
    assert all("description" in field for field in schema["properties"].values())
