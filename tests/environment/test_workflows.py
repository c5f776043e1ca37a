"""Reading of GitHub Actions workflows."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.config.settings import Check, Config
from bot.environment.ci.expressions import PartialContext, is_condition_possible, resolve_text
from bot.environment.detection import detect_projects
from bot.environment.omissions import list_omitted_ci_steps
from bot.environment.tool_versions import list_ci_versions, read_pinned_version
from bot.environment.versions import select_newest_version
from tests.environment.projects import build_files, build_project, build_workflow

WORKFLOW_PATH = ".github/workflows/ci.yml"
CONTEXT = {
    "matrix": {"os": "ubuntu-latest", "python": "3.10", "db": {"name": "pg"}},
    "github": PartialContext(event_name="pull_request"),
}
TEST_JOB = {"runs-on": "ubuntu-latest", "steps": [{"run": "make test"}]}


def list_commands(contents, directory="."):
    return [command.text for command in build_project(contents, directory).ci_commands]


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("py${{ matrix.python }}-${{matrix.db.name}}", "py3.10-pg"),
        ("${{ matrix.missing || 'it''s' }}", "it's"),
        ("${{ matrix['OS'] == 'Ubuntu-latest' && 'a' || 'b' }}", "a"),
        ("${{ format('{0}-x', matrix.python) }}", "3.10-x"),
        ("${{ contains(fromJSON('[\"3.10\"]'), matrix.python) }}", "true"),
        ("${{ secrets.TOKEN }}", None),
        ("${{ secrets.TOKEN || 'default' }}", None),
        ("${{ github.sha }}", None),
        ("${{ ( }}", None),
    ],
)
def test_resolve_text_replaces_known_expressions(text, expected_text):
    assert resolve_text(text, CONTEXT) == expected_text


@pytest.mark.parametrize(
    ("condition", "is_possible"),
    [
        ("matrix.python == 3.10", True),
        ("${{ !startsWith(matrix.os, 'ubuntu') }}", False),
        ("steps.cache.outputs.cache-hit != 'true'", True),
        ("github.actor == 'a' && github.event_name == 'push'", False),
        ("failure()", False),
    ],
)
def test_condition_is_possible_unless_known_to_be_false(condition, is_possible):
    assert is_condition_possible(condition, CONTEXT) == is_possible


@pytest.mark.parametrize(
    ("matrix", "expected_version"),
    [
        ({"v": ["3.9", "3.13", "3.14-dev", "3.13t", "pypy3.11"]}, "3.13"),
        ({"v": ["1.70", "stable", "nightly"]}, "stable"),
        ({"v": [1, 2, 3], "exclude": [{"v": 3}]}, "2"),
        ({"v": [1], "include": [{"v": 2}]}, "1"),
        ({"include": [{"v": 1}, {"v": 3, "os": "macos-15"}, {"v": 2}]}, "2"),
        ({"include": [{"v": 1}, {"v": 2, "experimental": True}]}, "1"),
    ],
)
def test_matrix_selects_newest_stable_linux_combination(matrix, expected_version):
    job = {"strategy": {"matrix": matrix}, "runs-on": "${{ matrix.os || 'ubuntu-latest' }}"}
    assert list_commands(build_workflow("a ${{ matrix.v }}", **job)) == [f"a {expected_version}"]


def test_ci_versions_keep_source_text_of_every_combination():
    workflow = (
        "on: push\njobs: {test: {strategy: {matrix: {go: [1.9, 1.20]}}, steps: "
        "[{uses: actions/setup-go@v6, with: {go-version: '${{ matrix.go }}'}}]}}"
    )
    project = build_project({WORKFLOW_PATH: workflow})
    assert list_ci_versions(project, "actions/setup-go", "go-version") == ["1.20", "1.9"]


@pytest.mark.parametrize(
    "contents",
    [
        {WORKFLOW_PATH: "jobs: {"},
        {WORKFLOW_PATH: {"on": "schedule", "jobs": {"test": TEST_JOB}}},
        {WORKFLOW_PATH: {"on": {"push": {"tags": ["v*"]}}, "jobs": {"test": TEST_JOB}}},
        {WORKFLOW_PATH: {"on": "push", "jobs": {"publish": TEST_JOB}}},
        {".github/workflows/proofbot.yml": {"on": "push", "jobs": {"run": TEST_JOB}}},
        build_workflow("make test", **{"runs-on": "windows-latest"}),
        build_workflow({"run": "make test", "if": "runner.os == 'macOS'"}),
        build_workflow({"run": "make test", "shell": "pwsh"}),
        build_workflow("make test TOKEN=${{ secrets.TOKEN }}"),
        build_workflow(uses=f"./{WORKFLOW_PATH}"),
    ],
)
def test_unusable_step_has_no_commands(contents):
    assert list_commands(contents) == []


def test_reusable_workflow_and_composite_action_are_inlined():
    called_workflow = {
        "on": {"workflow_call": {"inputs": {"name": {"default": "unit"}}}},
        "jobs": {"run": {"steps": [{"uses": "./action", "with": {"goal": "${{ inputs.name }}"}}]}},
    }
    contents = build_workflow(uses="./.github/workflows/called.yml") | {
        ".github/workflows/called.yml": called_workflow,
        "action/action.yml": {"runs": {"steps": [{"run": "make ${{ inputs.goal }}"}]}},
    }
    assert list_commands(contents) == ["make unit"]


def test_project_has_commands_of_its_directory():
    contents = build_workflow(
        "a", {"run": "b", "working-directory": "."}, defaults={"run": {"working-directory": "api"}}
    )
    assert list_commands(contents, "api") == ["a"]


@pytest.mark.parametrize(
    "contents",
    [
        {".tool-versions": "ruby 3.4\ngolang 1.24.1 # pinned\n"},
        {"mise.toml": '[tools]\ngo = ["1.24.1", "1.23"]'},
        {".mise.toml": '[tools]\ngo = {version = "1.24.1"}'},
    ],
)
def test_pinned_version_is_read_from_enclosing_directory(contents):
    assert read_pinned_version(build_project(contents, "api"), "go", "golang") == "1.24.1"


def test_select_newest_version_skips_unstable_and_disallowed_versions():
    versions = ["3.9", "v3.12.x", "3.13", "3.14-dev"]
    assert select_newest_version(versions, lambda version: version != "3.13") == "3.12"


def test_omitted_steps_name_what_config_lacks():
    contents = build_workflow(
        "sudo apt-get install -y libvips\npip install .\necho start\nuv run pytest -q\nmypy src",
        {"uses": "pre-commit/action@v3"},
        services={"search": {"image": "elasticsearch:8"}},
        strategy={"matrix": {"os": ["ubuntu-latest", "macos-15"], "python": ["3.13", "3.14"]}},
        **{"runs-on": "${{ matrix.os }}"},
    )
    config = Config(checks=(Check("tests", "python -m pytest"),))
    assert list_omitted_ci_steps(build_files(contents), config) == [
        "ci.yml, job test: mypy src; pre-commit/action",
        "services: elasticsearch:8",
        "system packages: libvips",
        "other systems: macos-15",
        "other matrix values: python 3.13",
    ]


FRAGMENTS = (
    *"[]()'\"!,*@:$\\= \n0a",
    *("${{", "}}", "matrix.", "env.", "==", "&&", "||", "01", "./", "..", "<<", "fromJSON("),
    *("format(", "contains(", "make test ", "cd ", "export ", "if ", "docker run -p ", "redis"),
)
KEYS = (
    *("a", "if", "uses", "with", "env", "run", "image", "ports", "include", "exclude", "shell"),
    "working-directory",
)
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join)
expressions = texts.map("${{{{ {} }}}}".format)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts | expressions,
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS), children, max_size=3)
    ),
    max_leaves=6,
)
mappings = st.dictionaries(st.sampled_from(KEYS), values, max_size=3)


@settings(max_examples=60)
@given(step=mappings, job=mappings, matrix=values, service=values, script=texts)
def test_detection_accepts_any_workflow(step, job, matrix, service, script):
    job = {"strategy": {"matrix": matrix}, "services": {"a": service}} | job
    workflow = build_workflow(step, script, "go test ./...", **job)
    files = build_files(workflow | {"go.mod": "", "a_test.go": "", "Makefile": script})
    assert detect_projects(files)[0].language == "go"
    assert all(list_omitted_ci_steps(files, Config()))
