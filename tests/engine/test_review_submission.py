"""What the runtime does with a submitted verdict: reproductions, suggestions and evidence."""

import pytest

from bot.verification.events import CommandRecorded
from tests.support.fake_model import call_bash, call_tool, reply_text
from tests.support.samples import (
    PAGE_SIZE_REPOSITORY,
    make_config,
    make_reported_finding,
    make_review,
    make_step,
    submit_approval,
    submit_rejection,
)

CHECK_COMMAND = "! grep forbidden *.txt"
WEAKEN_TEST = "sed -i s/100/200/ paging.py; sed -i 's/, 100/, 101/' test_paging.py"


@pytest.fixture
def feature_runner(local_runner):
    local_runner.commit_files(make_config(checks={"tests": CHECK_COMMAND}))
    local_runner.run_git("checkout", "-qb", "feature")
    local_runner.commit_files({"a.txt": "wrong\n", "b.txt": "wrong\n"})
    return local_runner


def make_suggestion(path, suggestion, **fields):
    reproduction = {"reproduce": f"grep -q fixed {path}", "suggestion": suggestion}
    return make_reported_finding(f"Wrong {path}", path, **reproduction | fields)


def list_suggestions(report):
    return [(finding.suggestion, finding.is_suggestion_verified) for finding in report.findings]


def test_suggestions_share_one_check_run_and_leave_findings_open(feature_runner, fake_model):
    findings = [make_suggestion("a.txt", "fixed"), make_suggestion("b.txt", "fixed")]
    opinion = make_reported_finding("Unclear", "a.txt", suggestion="clear")
    fake_model.set_script("review", [submit_rejection(*findings, opinion)])
    report = feature_runner.run_recipe(make_review())
    assert list_suggestions(report) == [("fixed", True), ("fixed", True), ("clear", False)]
    assert [finding.status for finding in report.findings] == ["reproduced"] * 2 + ["opinion"]
    entries = feature_runner.run_state.journal.list_entries(CommandRecorded)
    assert sum(entry.event.record.kind == "check" for entry in entries) == 2
    assert {record.tree for record in report.records} == {report.tree}


def test_suggestion_that_fails_a_check_is_returned_once_and_dropped(feature_runner, fake_model):
    findings = [make_suggestion("a.txt", "fixed"), make_suggestion("b.txt", "fixed, forbidden")]
    fake_model.set_script("review", [submit_rejection(*findings)] * 3)
    report = feature_runner.run_recipe(make_review())
    _, second_call = fake_model.list_calls("review")
    assert "Wrong b.txt: the check `tests` failed" in second_call.latest_input
    assert list_suggestions(report) == [("fixed", True), (None, False)]


def test_findings_count_if_reviewer_ignores_a_returned_suggestion(feature_runner, fake_model):
    fake_model.set_script("review", [submit_rejection(make_suggestion("a.txt", "fixed", line=9))])
    report = feature_runner.run_recipe(make_review())
    assert "a.txt has no line 9" in fake_model.list_calls("review")[1].latest_input
    assert (report.verdict, list_suggestions(report)) == ("CHANGES_REQUESTED", [(None, False)])


def test_script_error_is_returned_and_never_reproduces(feature_runner, fake_model):
    finding = make_suggestion("a.txt", "fixed", reproduce="absent | grep -q fixed")
    fake_model.set_script("review", [submit_approval(finding)] * 2)
    report = feature_runner.run_recipe(make_review())
    assert "missing program or file: absent" in fake_model.list_calls("review")[1].latest_input
    assert (report.verdict, report.findings[0].status) == ("APPROVED", "not-reproduced")


@pytest.mark.parametrize(
    ("test_id", "expected_verdict", "call_count"),
    [("test_paging.Test.test_cap", "APPROVED", 1), ("*", "APPROVED", 2), ("x", "UNVERIFIED", 2)],
)
def test_approval_is_returned_once_with_changed_tests_that_it_does_not_name(
    local_runner, fake_model, test_id, expected_verdict, call_count
):
    local_runner.commit_files(PAGE_SIZE_REPOSITORY)
    fake_model.set_script("code", [call_bash(WEAKEN_TEST), reply_text("Done.")])
    accepted_tests = [{"id": test_id, "reason": "The cap is now 200."}]
    approval = call_tool(
        "submit_verdict", verdict="APPROVED", summary="Sound.", acceptedTests=accepted_tests
    )
    fake_model.set_script("review", [approval] * 3)
    report = local_runner.run_recipe(make_step("code"), make_review())
    later_calls = fake_model.list_calls("review")[1:]
    assert ["test_cap" in call.latest_input for call in later_calls] == [True] * (call_count - 1)
    assert report.verdict == expected_verdict


def test_accepted_test_with_blank_reason_is_rejected(feature_runner, fake_model):
    accepted_tests = [{"id": "*", "reason": " "}]
    arguments = {"verdict": "APPROVED", "summary": "", "acceptedTests": accepted_tests}
    fake_model.set_script("review", [call_tool("submit_verdict", **arguments)])
    assert feature_runner.run_recipe(make_review()).verdict == "UNVERIFIED"
    assert "acceptedTests[0].reason" in fake_model.list_calls("review")[1].latest_input
