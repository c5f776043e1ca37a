"""Commands, reports and diffs that exceed a limit of the operating system or of GitHub."""

from tests.support.actions_runner import create_repo_with_pull
from tests.support.fake_model import call_bash, call_tool
from tests.support.local_runner import list_node_outputs
from tests.support.samples import (
    PASSING_REPOSITORY,
    get_bot_comment_text,
    get_check_conclusion,
    make_command,
    make_reported_finding,
    make_step,
    submit_approval,
)


def test_command_of_200_kb_runs_from_recipe_or_agent(local_runner, fake_model):
    long_command = f"printf %s {'x' * 200_000} | wc -c"
    fake_model.set_script("code", [call_bash(long_command)])
    report = local_runner.run_recipe(make_command("count", long_command), make_step("code"))
    assert list_node_outputs(report, "count") == ["200000\n"]
    assert "200000" in fake_model.calls[-1].latest_input


def test_report_over_comment_limit_is_posted_with_verdict(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    long_text = ("```\n" + "é" * 65_537)[:65_537]
    findings = [
        make_reported_finding("Long", detail=long_text),
        make_reported_finding("Outside the diff", line=90, detail=long_text),
    ]
    verdict = call_tool(
        "submit_verdict", verdict="CHANGES_REQUESTED", summary=long_text, findings=findings
    )
    fake_model.set_script("reviewer", [verdict, verdict])
    actions_runner.run_job(pull.make_opened_event())
    [comment] = pull.bot_comments
    assert comment["body"].startswith("<!-- proofbot:verdict -->")
    assert "Changes requested" in get_bot_comment_text(pull)
    assert "Outside the diff" in get_bot_comment_text(pull)
    assert get_check_conclusion(pull.repo, pull.head) == "failure"
    assert len(pull.review_comments) == 1


def test_review_covers_each_of_301_changed_files(actions_runner, fake_github, fake_model):
    files = {f"file{index}.txt": f"line {index}.\n" for index in range(301)}
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY, files)
    fake_model.set_script("reviewer", [submit_approval()])
    assert actions_runner.run_job(pull.make_opened_event())["verdict"] == "APPROVED"
    prompt_text = "".join(call.text for call in fake_model.calls)
    for path, content in files.items():
        assert path in prompt_text
        assert content.strip() in prompt_text
