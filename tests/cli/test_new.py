import pytest

from bot.topics.recipe_authoring import MAX_SUBMIT_ATTEMPTS
from tests.support.fake_model import call_tool, reply_text
from tests.support.samples import PASSING_REPOSITORY, call_send_message, make_config

RECIPE_PATH = ".github/proofbot/recipes/tidy.yaml"
VALID_RECIPE = """\
name: tidy
inputs: {area: text}
steps:
  - {type: step, id: tidy, agent: wf-coder, prompt: "Tidy {{area}}."}
"""


def call_submit_recipe(recipe_text):
    return call_tool("submit_recipe", recipe=recipe_text)


@pytest.fixture(autouse=True)
def commit_repository(local_runner):
    local_runner.commit_files(PASSING_REPOSITORY | make_config(setup=["false"]))


def test_new_returns_diagnostics_to_agent_until_recipe_is_valid(
    local_runner, fake_model, invoke_cli
):
    drafts = [VALID_RECIPE + "descripton: x", VALID_RECIPE.replace("coder", "codr"), VALID_RECIPE]
    fake_model.set_script(
        "coder", [call_tool("read_file", path="value.txt"), *map(call_submit_recipe, drafts)]
    )
    result = invoke_cli("new", "tidy", "an area")
    assert result.exit_code == 0
    assert "proofbot run tidy area=..." in result.stdout
    assert RECIPE_PATH in result.stdout
    assert (local_runner.checkout / RECIPE_PATH).read_text() == VALID_RECIPE
    assert "tidy an area" in fake_model.calls[0].latest_input
    assert "bash" not in fake_model.calls[0].tool_names
    assert "'description'" in fake_model.calls[2].latest_input
    assert "'wf-coder'" in fake_model.calls[3].latest_input
    assert invoke_cli("usage", "--json").json["byRecipe"]["new"] > 0


@pytest.mark.parametrize("name", ["tidy", "review", "../tidy"])
def test_new_rejects_existing_or_path_like_name(local_runner, fake_model, invoke_cli, name):
    local_runner.commit_files({RECIPE_PATH: "mine"})
    fake_model.set_script(
        "coder", [call_submit_recipe(VALID_RECIPE.replace("name: tidy", f"name: {name}"))] * 9
    )
    result = invoke_cli("new", "tidy", "--json")
    assert (result.exit_code, len(fake_model.calls)) == (1, MAX_SUBMIT_ATTEMPTS)
    assert "Choose another" in result.json["error"]
    assert not local_runner.run_git("status", "--short")


def test_new_fails_without_submitted_recipe(fake_model, invoke_cli):
    fake_model.set_script("coder", [reply_text(VALID_RECIPE)])
    assert "no recipe" in invoke_cli("new", "tidy", "--json").json["error"]


def test_new_writes_recipe_after_question_is_answered(local_runner, fake_model, invoke_cli):
    fake_model.set_script(
        "coder", [call_send_message("warning", "Which area?"), call_submit_recipe(VALID_RECIPE)]
    )
    report = invoke_cli("new", "tidy", "--json").json
    final_report = invoke_cli("tell", report["id"], "Any.", "--json").json
    assert final_report["artifacts"] == {"recipe": str(local_runner.checkout / RECIPE_PATH)}
    assert invoke_cli("validate").exit_code == 0
