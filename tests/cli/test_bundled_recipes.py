"""End-to-end runs of each example, and of each bundled recipe that does not need GitHub."""

import json
from pathlib import Path

import pytest

from tests.support.samples import make_config

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "docs/examples"
FIND_RUN_DIRECTORY_COMMAND = 'dir=$(echo .proofbot/runs/*); test -d "$dir"'
FIX_SCRIPT = [{"bash": "echo 2 > value.txt"}]
APPROVAL_SCRIPT = [{"submit_verdict": {"verdict": "APPROVED", "summary": "Sound.", "findings": []}}]
BASE_SCRIPTS = {"wf-coder": FIX_SCRIPT, "semantic_reviewer": APPROVAL_SCRIPT}
SUCCESS_TURN = {"send_message": {"severity": "success", "message": "Reached."}}


def make_run_file_script(name, content="text"):
    return [{"bash": f"{FIND_RUN_DIRECTORY_COMMAND} && echo '{content}' > $dir/{name}"}]


def make_write_script(path, content="text"):
    return [{"write_file": {"path": path, "content": content}}]


PIPELINE_SCRIPTS = BASE_SCRIPTS | {
    "requirements": make_write_script("documents/requirements.md"),
    "design-draft": make_write_script("documents/design.md"),
    "design-review": {
        "rounds": [
            make_write_script("documents/design-review.json", json.dumps({"verdict": verdict}))
            for verdict in ("CHANGES_REQUESTED", "APPROVED")
        ]
    },
    "plan": make_write_script("documents/plan.md"),
    "code-aggregate": APPROVAL_SCRIPT,
    "validate": make_write_script("documents/validation.json", '{"verdict": "PASS"}'),
}
CHECKLIST_ROUNDS = [
    make_write_script(".proofbot/prd.json", json.dumps({"complete": is_complete}))
    for is_complete in (False, True)
]


@pytest.fixture
def run_scripted(local_runner, invoke_cli):
    checks = {"tests": "grep -qx 2 value.txt"}
    files = {"value.txt": "1\n", "deploy.sh": '#!/bin/sh\necho "shipped $1 $DEPLOY_TOKEN"\n'}
    local_runner.commit_files(files | make_config(checks=checks, secrets=["DEPLOY_TOKEN"]))
    (local_runner.checkout / "deploy.sh").chmod(0o755)
    local_runner.commit_files({})
    local_runner.env["DEPLOY_TOKEN"] = "a-dummy-deploy-token"

    def run_recipe(script, *arguments):
        script_path = local_runner.root / "script.json"
        script_path.write_text(json.dumps(script))
        return invoke_cli("run", *arguments, "--rehearse", script_path, "--json").json

    return run_recipe


@pytest.mark.parametrize(
    ("arguments", "script", "verdict", "node_count"),
    [
        (["verify"], BASE_SCRIPTS, "CHANGES_REQUESTED", 1),
        (["review"], BASE_SCRIPTS, "CHANGES_REQUESTED", 1),
        (["fix"], BASE_SCRIPTS, "APPROVED", 3),
        (["implement", "task=Two"], BASE_SCRIPTS, "APPROVED", 4),
        (["ask", "question=Why?"], {"answer": [{"say": "Because."}]}, None, 1),
        (
            ["investigate", "brief=Why?"],
            {"investigate": make_write_script(".proofbot/report.md")},
            None,
            1,
        ),
        (["goal", "prompt=Two"], {"work": {"rounds": [FIX_SCRIPT, [SUCCESS_TURN]]}}, "APPROVED", 3),
        (["ralph", "goal=Two"], {"iterate": {"rounds": CHECKLIST_ROUNDS}}, None, 3),
        (["feature-pipeline", "task=Two", "run_dir=documents"], PIPELINE_SCRIPTS, "APPROVED", 15),
        (
            ["semantic-review-multi-model", "run_dir=documents"],
            BASE_SCRIPTS
            | {"aggregate": make_write_script("documents/final-report.md") + APPROVAL_SCRIPT},
            "CHANGES_REQUESTED",
            4,
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bundled_recipe_completes_with_scripted_model(
    run_scripted, arguments, script, verdict, node_count
):
    report = run_scripted(script, *arguments)
    assert (report["status"], report["verdict"], len(report["nodes"])) == (
        "completed",
        verdict,
        node_count,
    )


def test_autoresearch_saves_results_when_paused(run_scripted, local_runner):
    stop_script = [{"send_message": {"severity": "warning", "message": "Out of ideas."}}]
    script = {
        "experiment": {"rounds": [FIX_SCRIPT + make_run_file_script("experiments.md"), stop_script]}
    }
    report = run_scripted(script, "autoresearch", "benchmark_path=value.txt")
    assert report["question"] == "Out of ideas."
    assert Path(report["artifacts"]["log"]).is_file()
    assert local_runner.run_git("diff", "--name-only", "main", report["branch"]) == "value.txt"


def test_deploy_example_deploys_fixed_tree(run_scripted):
    report = run_scripted(
        BASE_SCRIPTS | {"wf-planner": []}, EXAMPLES_DIRECTORY / "test-and-deploy.yaml"
    )
    assert (report["verdict"], report["nodes"][-1]["output"]) == ("APPROVED", "shipped  ***\n")


@pytest.mark.parametrize(
    ("flag", "expected_output"), [("true", "shipped staging ***\n"), ("false", "")]
)
def test_feature_example_deploys_only_with_flag(run_scripted, flag, expected_output):
    report = run_scripted(
        BASE_SCRIPTS,
        EXAMPLES_DIRECTORY / "build-and-maybe-deploy.yaml",
        "task=Two",
        f"deploy={flag}",
    )
    assert (report["verdict"], report["nodes"][-1]["output"]) == ("APPROVED", expected_output)
