"""Property tests of templates, file checks and the recipe loader."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.document.diagnostics import InvalidDocumentError
from bot.recipe.file_check import evaluate_file_check
from bot.recipe.load import load_plan
from bot.recipe.mermaid import render_flowchart
from bot.recipe.nodes import FileCheck, TemplateReference
from bot.recipe.plan import Plan
from bot.recipe.template import fill_template, parse_template
from tests.support.files import MemoryFiles

deterministic_settings = settings(derandomize=True, database=None, deadline=None, max_examples=150)
BRACE_TEXTS = st.lists(st.sampled_from(["{", "}", "{{", "}}", "x", " ", "\n", "{{x}}"])).map(
    "".join
)
RECIPE_STRINGS = st.sampled_from(
    ["", "a", "{{a.output}}", "w.terminal", "{{x}} contains y", "verify"]
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.just(1.5) | RECIPE_STRINGS,
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(RECIPE_STRINGS, children, max_size=2)
    ),
    max_leaves=4,
)
VALID_FILES_JSON = """{
"r.json": {"name": "r", "inputs": {"x": {"type": "integer", "default": 1, "choices": [1]}},
 "steps": [
  {"type": "step", "id": "a", "agent": "custom", "prompt": "{{x}}", "artifacts": {"p": "p"},
   "completion": {"fileCheck": {"path": "p", "jsonPath": "a", "value": 1}}},
  {"type": "repeat", "id": "l", "maxIterations": 2, "onMaxIterations": "pause",
   "stopWhen": "w.terminal",
   "steps": [{"type": "watch", "id": "w", "handler": "command", "config": {"command": "c"}}]},
  {"type": "parallel", "id": "p", "joinPolicy": "any", "when": {"input": "x", "equals": 1},
   "branches": [{"type": "command", "id": "c", "run": "c", "env": {"A": "b"}, "secrets": ["S"]},
                {"type": "include", "id": "i", "path": "verify", "inputs": {}}]}]},
".github/proofbot.yml": {"secrets": ["S"], "ports": [1], "budget": {"runUsd": 1},
  "checks": {"t": {"run": "t", "cwd": "a", "retries": 1}}, "triggers": {"ciFailure": "fix"}},
".kiro/agents/custom.json": {"prompt": "p", "tools": ["*"], "role": "code-reviewer",
  "mcpServers": {"m": {"command": "m", "args": ["a"]}}, "toolsSettings": {"shell": {}},
  "permissions": {"rules": [{"capability": "shell", "effect": "deny", "match": ["rm"]}]}}}"""


def resolve_only_x(name, offset):
    return (TemplateReference("input", "x"),) if name == "x" else None


def iter_container_keys(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from iter_container_keys(value)


@deterministic_settings
@given(BRACE_TEXTS)
def test_template_without_known_reference_is_unchanged(text):
    assert fill_template(parse_template(text, lambda name, offset: None), repr) == text


@deterministic_settings
@given(st.lists(st.text("ab \n$")), BRACE_TEXTS)
def test_fill_template_does_not_expand_substituted_values(segments, value):
    assert fill_template(
        parse_template("{{ x }}".join(segments), resolve_only_x), lambda _: value
    ) == value.join(segments)


@deterministic_settings
@given(st.lists(st.text("ab-0", min_size=1), min_size=1, max_size=3), JSON_VALUES, JSON_VALUES)
def test_file_check_matches_only_equal_json(keys, actual, expected):
    document = actual
    for key in reversed(keys):
        document = {key: document}
    is_equal = json.dumps(actual, sort_keys=True) == json.dumps(expected, sort_keys=True)
    content, path = json.dumps(document).encode(), ".".join(keys)
    assert evaluate_file_check(FileCheck((), f"$.{path}", [actual]), content)
    assert evaluate_file_check(FileCheck((), path, [expected]), content) == is_equal


@pytest.mark.parametrize(
    ("path", "value", "content", "expected"),
    [
        ("done", True, b'\xef\xbb\xbf{"done": true}', True),
        ("done", True, b'{"done": 1}', False),
        ("done", True, b'{"done": "true"}', False),
        ("n", 1, b'{"n": 1.0}', True),
        ("verdict", ["PASS", "OK"], b'{"verdict": "OK"}', True),
        ("$.runs[1].ok", True, b'{"runs": [0, {"ok": true}]}', True),
        ("runs.2", None, b'{"runs": []}', False),
        ("missing", None, b"{}", False),
        ("$", 3, b"3", True),
        ("done", True, b'{"done": tr', False),
        ("done", True, b"\xff\xfe\xfd", False),
        pytest.param("done", True, b"[" * 100_000, False, id="deep"),
        ("done", True, None, False),
    ],
)
def test_file_check_evaluates_path_against_content(path, value, content, expected):
    assert evaluate_file_check(FileCheck((), path, value), content) is expected


def test_mutation_baseline_is_valid_recipe():
    assert load_plan("r.json", MemoryFiles(json.loads(VALID_FILES_JSON))).includes_review


@settings(deterministic_settings, max_examples=300)
@given(st.randoms(use_true_random=False), JSON_VALUES, st.booleans())
def test_mutated_files_yield_valid_plan_or_document_error(random, value, should_remove):
    files = json.loads(VALID_FILES_JSON)
    container, key = random.choice(list(iter_container_keys(files))[1:])
    container[key] = value
    if should_remove:
        del container[key]
    try:
        plan = load_plan("r.json", MemoryFiles(files))
    except InvalidDocumentError as error:
        assert not all(diagnostic.is_warning for diagnostic in error.diagnostics)
    else:
        assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan
        assert render_flowchart(plan.recipe).startswith("flowchart")
