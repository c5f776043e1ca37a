"""The `compare` tool, in the real sandbox."""

import pytest

from bot.cli.report import print_report
from bot.pull_requests.rendering.check_run import build_check_run_outcome
from bot.verification.comparison import LineChange
from tests.support.fake_model import call_bash, call_tool, reply_text
from tests.support.samples import (
    PASSING_REPOSITORY,
    make_config,
    make_review,
    make_step,
    submit_approval,
)

PRINT_VALUE = 'echo "value -> $(cat value.txt)"'


def commit_change(local_runner, base_files=PASSING_REPOSITORY, value="2"):
    local_runner.commit_files(base_files)
    local_runner.run_git("checkout", "-qb", "feature")
    local_runner.commit_files({"value.txt": f"{value}\n"})


def test_reviewer_comparison_reports_only_behaviour_of_the_change(local_runner, fake_model, capsys):
    commit_change(local_runner, value="`@user` <b>")
    unstable_output = "pwd; python3 -c 'print(object(), hash(\"a\"))'; seq 1000"
    comparison = call_tool("compare", command=f"{unstable_output}; {PRINT_VALUE}", title="Value")
    fake_model.set_script(
        "review", [call_bash("echo 9 > value.txt"), comparison, submit_approval()]
    )

    report = local_runner.run_recipe(make_review())
    tool_result = fake_model.list_calls("review")[2].latest_input
    assert tool_result.endswith("- value -> 1\n+ value -> `@user` <b>")
    assert report.comparisons[0].changes == (LineChange("1", "`@user` <b>", "value"),)
    summary = build_check_run_outcome(report, "https://example.com").summary
    assert "- `Value`: 1 difference in 1,003 lines\n" in summary
    assert "  - `value`: `1` before, `` `@user` <b> `` now" in summary
    print_report(report)
    assert "`value`: `1` before" in capsys.readouterr().out


def test_coder_comparison_uses_its_current_files(local_runner, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | make_config(blockedCommands=["curl *"]))
    comparison = call_tool("compare", command=PRINT_VALUE)
    turns = [comparison, call_bash("echo 2 > value.txt"), comparison]
    turns += [call_tool("compare", command="curl --version"), call_bash("echo 3 > value.txt")]
    fake_model.set_script("code", [*turns, reply_text("Done.")])

    report = local_runner.run_recipe(make_step("code"))
    results = [call.latest_input for call in fake_model.list_calls("code")]
    assert "nothing to compare" in results[1]
    assert "+ value -> 2" in results[3]
    assert "blocks commands" in results[4]
    assert (len(report.comparisons), report.active_comparisons) == (1, [])


@pytest.mark.parametrize(
    ("setup", "command", "expected_text"),
    [
        (["grep -qx 2 value.txt"], "true", "setup failed on the base"),
        ([], "grep -qx 1 value.txt || sleep 60", "exit code 0 before, timed out now"),
        ([], "echo Broken script; exit 3", "The end of the output on the change:\nBroken script"),
        ([], "seq 300 | sed s/$/:$(cat value.txt)/", "240 more differences omitted"),
    ],
)
def test_comparison_states_incomplete_results(
    local_runner, fake_model, setup, command, expected_text
):
    commit_change(local_runner, PASSING_REPOSITORY | make_config(setup=setup))
    timeout_sec = 2 if "sleep" in command else 60
    comparison = call_tool("compare", command=command, timeoutSec=timeout_sec)
    fake_model.set_script("review", [comparison, submit_approval()])
    local_runner.run_recipe(make_review())
    assert expected_text in fake_model.list_calls("review")[1].latest_input
