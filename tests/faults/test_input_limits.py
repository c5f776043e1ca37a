"""Validates oversized input under memory and CPU limits, and fuzzes the parsers."""

import json
import os
import resource
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.document.file_source import DirectoryFiles
from bot.errors import InputError
from bot.git.hunks import parse_hunks
from bot.github.slash_commands import parse_slash_commands
from bot.recipe.load import load_plan
from tests.support.samples import CONFIG_PATH, PASSING_REPOSITORY, make_command, make_repeat

MAX_MEMORY_BYTES = 256 * 2**20
MAX_CPU_SEC = 5
RECIPE_PATH = ".github/proofbot/recipes/big.yaml"
# GitHub's limit.
MAX_COMMENT_CHARS = 65_536


def make_recipe_json(*steps):
    return json.dumps({"name": "big", "steps": steps})


def make_nested_sequence(depth):
    child = make_nested_sequence(depth - 1) if depth else make_command("c", "true")
    return {"type": "sequence", "id": f"s{depth}", "steps": [child]}


def build_alias_bomb(leaf):
    rows = (f"a{index + 1}: &a{index + 1} [{f'*a{index},' * 9}]\n" for index in range(12))
    return f"a0: &a0 [{leaf}]\n{''.join(rows)}"


def make_include_chain(count):
    """Return `count` + 1 recipe files, each of which includes the next one twice."""
    include_nodes = [{"type": "include", "id": node_id, "path": "NEXT"} for node_id in "ab"]
    contents = [
        make_recipe_json(*include_nodes).replace("NEXT", f"big{index + 1}")
        for index in range(count)
    ]
    paths = [
        RECIPE_PATH,
        *(RECIPE_PATH.replace("big", f"big{index + 1}") for index in range(count)),
    ]
    return dict(zip(paths, [*contents, make_recipe_json(make_command("c", "true"))], strict=True))


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SEC, MAX_CPU_SEC))


def run_failing_command(cli_process, *arguments):
    """Run a command under resource limits, assert that it exits with 2, and return its output."""
    command = [os.environ["PROOFBOT"], *arguments]
    options = {
        "cwd": cli_process.checkout,
        "env": cli_process.env,
        "preexec_fn": set_resource_limits,
    }
    completed = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert completed.returncode == 2, completed.stderr
    assert "Traceback" not in completed.stderr, completed.stderr
    return completed.stdout + completed.stderr


FILES_BY_EXCEEDED_LIMIT = {
    "too deeply": {RECIPE_PATH: "[" * 500_000},
    "50,000": {RECIPE_PATH: build_alias_bomb("x")},
    "4 MiB": {RECIPE_PATH: build_alias_bomb("x" * 500_000)},
    "500": {
        RECIPE_PATH: make_recipe_json(*(make_command(f"c{index}", "true") for index in range(5000)))
    },
    "16": {RECIPE_PATH: make_recipe_json(make_nested_sequence(20))},
    "500 ": make_include_chain(14),
}


@pytest.mark.parametrize("limit_text", FILES_BY_EXCEEDED_LIMIT)
def test_validate_reports_limit_that_recipe_exceeds(cli_process, limit_text):
    cli_process.commit_files(FILES_BY_EXCEEDED_LIMIT[limit_text])
    assert limit_text in run_failing_command(cli_process, "validate", RECIPE_PATH)


def test_validate_rejects_oversized_file_without_reading_it(cli_process):
    paths = (
        CONFIG_PATH,
        RECIPE_PATH,
        ".github/proofbot/agents/big.md",
        ".github/proofbot/bots/big.yml",
    )
    cli_process.commit_files(PASSING_REPOSITORY | dict.fromkeys(paths, ""))
    for path in paths:
        os.truncate(cli_process.checkout / path, 8 * 2**30)
    lines = run_failing_command(cli_process, "validate").splitlines()
    size_errors = "\n".join(line for line in lines if "1 MiB" in line)
    assert [path for path in paths if path not in size_errors] == []


def join_fragments(*fragments):
    return st.lists(st.sampled_from(fragments) | st.text(max_size=3), max_size=14).map("".join)


@given(
    join_fragments(
        "/proofbot", " ", "\n", "\r", "a=", "'", '"', "\\", "`", ">", "<!", "<![", "<?", "#"
    )
)
def test_parse_slash_commands_handles_arbitrary_comment(body):
    for command in parse_slash_commands(body):
        assert command.name
        assert command.argument_text in body.replace("\r\n", "\n").replace("\r", "\n")
        try:
            inputs, _ = command.parse_arguments()
        except InputError as error:
            assert "quote" in str(error)
        else:
            assert all(f"{name}=" in command.argument_text for name in inputs)


@pytest.mark.parametrize("fragment", ["> ", "[", "<a ", "*a ", "a=1 ", "\n/proofbot a", "<!--"])
def test_parse_slash_commands_handles_longest_repetitive_comment(fragment):
    body = ("/proofbot review " + fragment * MAX_COMMENT_CHARS)[:MAX_COMMENT_CHARS]
    assert parse_slash_commands(body)[0].name == "review"


CONDITION_TEXTS = join_fragments(
    "{{", "}}", "{{c.output}}", "c", ".", "output", ".terminal", " contains ", " "
)


@pytest.fixture(scope="module")
def recipe_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("conditions")


@given(text=CONDITION_TEXTS | CONDITION_TEXTS.map("{{c.output}} contains ".__add__))
def test_load_plan_parses_or_rejects_arbitrary_stop_condition(recipe_directory, text):
    path = recipe_directory / "loop.json"
    path.write_text(make_recipe_json(make_repeat(make_command("c", "true"), stopWhen=text)))
    try:
        [loop] = load_plan(str(path), DirectoryFiles(recipe_directory), from_disk=True).recipe.steps
    except InputError as error:
        assert "loop.json:1" in str(error)
    else:
        expected_text = loop.stop_condition.text_check.expected_text
        assert expected_text
        assert text.strip().endswith(expected_text)


@given(join_fragments("@@ -1 +", "@@ -1,2 +3,4 @@", "9" * 5000, ",", " @@", "\n", "\n+", "٣"))
def test_parse_hunks_yields_every_line_of_any_patch(patch):
    assert [line.text for line in parse_hunks(patch)] == patch.removesuffix("\n").split("\n")
