"""The agents and recipes that ship with Proofbot, and the examples in the docs."""

import re
from pathlib import Path

import pytest

from bot.document.file_source import DirectoryFiles
from bot.model.scripted import load_model_script
from bot.recipe.catalog import find_recipe, list_agent_names, load_agent
from bot.recipe.inputs import BUILTIN_INPUTS
from bot.recipe.load import validate_recipe

ROOT = Path(__file__).parents[2]
RECIPE_PATHS = sorted([*ROOT.glob("recipes/*.yaml"), *ROOT.glob("docs/examples/*.yaml")])


@pytest.fixture
def files(tmp_path):
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/proofbot.yml").write_text("secrets: [DEPLOY_TOKEN]")
    return DirectoryFiles(tmp_path)


def validate_recipe_file(path, files):
    return validate_recipe(find_recipe(str(path), files, from_disk=True), files)


def extract_last_yaml_block(markdown):
    return re.findall(r"```yaml\n(.*?)```", markdown, re.DOTALL)[-1]


@pytest.mark.parametrize("path", RECIPE_PATHS, ids=lambda path: path.stem)
def test_shipped_recipe_has_no_diagnostics(path, files):
    assert validate_recipe_file(path, files) == []


def test_bundled_read_only_agents_are_explainer_and_workflow_creator(files):
    read_only_agents = [
        name for name in list_agent_names(files) if load_agent(name, files).access == ("read",)
    ]
    assert read_only_agents == ["wf-explainer", "wf-workflow-creator"]


def test_workflow_creator_prompt_matches_recipe_language(files, tmp_path):
    prompt = load_agent("wf-workflow-creator", files).prompt
    aliases = {"repo_dir", "workdir", "worktree_path"}
    names = {*list_agent_names(files), *BUILTIN_INPUTS} - aliases - {"wf-workflow-creator"}
    assert [name for name in names if f"`{name}`" not in prompt] == []
    (tmp_path / "example.yaml").write_text(extract_last_yaml_block(prompt))
    assert validate_recipe_file(tmp_path / "example.yaml", files) == []


def test_model_script_example_in_docs_loads(tmp_path):
    (tmp_path / "script.yaml").write_text(
        extract_last_yaml_block((ROOT / "docs/models.md").read_text())
    )
    assert list(load_model_script(tmp_path / "script.yaml").conversations) == [
        "code",
        "semantic_reviewer",
    ]
