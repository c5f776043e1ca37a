import pytest

from bot.errors import InputError
from bot.recipe.inputs import bind_inputs, parse_assignments
from bot.recipe.load import load_plan
from tests.support.files import MemoryFiles


def make_recipe(**inputs):
    document = {"name": "r", "inputs": inputs, "steps": [{"type": "verify", "id": "v"}]}
    return load_plan("r.json", MemoryFiles({"r.json": document})).recipe


@pytest.mark.parametrize(
    ("declaration", "arguments", "expected"),
    [
        ("where (default: north-9), if anywhere", {}, "north-9"),
        ("a call (default: f(x))", {}, "f(x)"),
        ("notes (default: )", {}, ""),
        ("integer", {"x": " many "}, " many "),
        ({"type": "boolean", "default": False}, {}, "false"),
        ({"type": "boolean"}, {"x": "Yes"}, "true"),
        ({"type": "integer", "choices": [7, 8]}, {"x": "+07"}, "7"),
        ({"default": "a"}, {"x": ""}, ""),
    ],
)
def test_bind_inputs_returns_default_or_normalized_argument(declaration, arguments, expected):
    assert bind_inputs(make_recipe(x=declaration), arguments, {})["x"] == expected


def test_only_exact_prompt_description_sets_prompt_type():
    inputs = make_recipe(a="prompt", b="a prompt for the model").inputs
    assert inputs["a"].type == "prompt"
    assert inputs["b"].type == "string"


def test_bind_inputs_prefers_argument_then_builtin_then_default():
    recipe = make_recipe(branch="(default: a)", base_branch="(default: b)", pr_url="text")
    builtin_values = {"branch": "builtin", "run_id": "r1", "workdir": "/w"}
    bound_inputs = bind_inputs(recipe, {"workdir": "argument"}, builtin_values)
    expected = {"branch": "builtin", "base_branch": "b", "pr_url": "", "workdir": "argument"}
    assert bound_inputs.items() >= (expected | {"run_id": "r1"}).items()


def test_declared_origin_input_ignores_builtin_value():
    builtin_values = {"origin": "issue"}
    assert bind_inputs(make_recipe(), {}, builtin_values)["origin"] == "issue"
    assert (
        bind_inputs(make_recipe(origin="remote (default: up)"), {}, builtin_values)["origin"]
        == "up"
    )


def test_bind_inputs_reports_all_errors_together():
    recipe = make_recipe(goal="prompt", n={"type": "integer"}, to={"choices": ["staging", "live"]})
    with pytest.raises(InputError) as error_info:
        bind_inputs(recipe, {"gaol": "x", "n": "1.5", "to": "stage"}, {})
    assert str(error_info.value).splitlines() == [
        "the recipe 'r' has no input 'gaol'; did you mean 'goal'?",
        "the input 'goal' ('prompt') is missing; pass it as goal=VALUE",
        "the input 'n' must be an integer, but is '1.5'",
        "the input 'to' must be one of 'staging', 'live', but is 'stage'; did you mean 'staging'?",
    ]


def test_input_default_must_match_type():
    with pytest.raises(InputError, match=r"r\.json:\d+: the input 'x' must be true or false"):
        make_recipe(x={"type": "boolean", "default": "maybe"})


def test_parse_assignments_splits_at_first_equals_sign():
    assert parse_assignments(["a=b=c d", "e="]) == {"a": "b=c d", "e": ""}


@pytest.mark.parametrize("assignments", [["word"], ["=x"], ["a=1", "a=2"]])
def test_parse_assignments_rejects_malformed_or_duplicate_names(assignments):
    with pytest.raises(InputError):
        parse_assignments(assignments)
