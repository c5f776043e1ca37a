"""The summary comment, the help text and check run outcomes."""

import itertools
from typing import get_args

import pytest
from hypothesis import given, settings

from bot.engine.report import TERMINAL_STATUSES, ApprovalRequest, NodeExecution, RunStatus
from bot.github.slash_commands import BUILTIN_COMMANDS, parse_slash_commands
from bot.pull_requests.rendering.check_run import (
    build_check_run_outcome,
    build_merge_queue_outcome,
    build_override_outcome,
)
from bot.pull_requests.rendering.findings import render_inline_comment
from bot.pull_requests.rendering.replies import render_help
from bot.pull_requests.rendering.summary import (
    CheckOverride,
    SummaryView,
    render_summary_comment,
)
from bot.verification.results import CiResult, TestCounts
from tests.support.report_samples import (
    HEAD_SHA,
    OLDER_SHA,
    REPOSITORY_URL,
    RenderedMarkdown,
    adversarial_markdown,
    make_command_record,
    make_finding,
    make_report,
)

OVERRIDE = CheckOverride("ann", "Main is red as well", HEAD_SHA)


def render_body(review, **changes):
    return render_summary_comment(
        SummaryView(
            repository_url=REPOSITORY_URL, head_sha=HEAD_SHA, review_report=review, **changes
        )
    )


def render_text(review, **changes):
    return RenderedMarkdown(render_body(review, **changes)).text


def test_summary_orders_verdict_before_reasons_before_evidence():
    failed_record = make_command_record(
        exit_code=1, tests=TestCounts(5, 1, 0, ("test_zero",)), output="assert 100 == 1"
    )
    findings = (
        make_finding(id="f1", title="Wording", severity="minor"),
        make_finding(id="f2", title="Suspicion"),
        make_finding(
            id="f3",
            title="Proven",
            status="reproduced",
            reproduction_script="./try",
            record=failed_record,
        ),
        make_finding(id="f4", title="Fixed", status="fixed"),
    )
    report_fields = {
        "reasons": ("Tests fail.",),
        "records": (failed_record,),
        "failing_on_base": ("tests",),
    }
    text = render_text(make_report(verdict="CHANGES_REQUESTED", findings=findings, **report_fields))
    expected = [
        "Changes requested", "Tests fail.", "pytest -q", "1 failed, 5 passed", "on the base too",
        "test_zero", "assert 100 == 1", "3 findings", "Proven", "./try", "Suspicion", "Wording",
        "Fixed", "/proofbot fix", "/proofbot dismiss f3",
    ]  # fmt: skip
    assert sorted(expected, key=text.index) == expected


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"records": (make_command_record(attempts=2),)}, "flaky"),
        ({"records": (make_command_record(exit_code=127),)}, "could not start"),
        ({"records": (make_command_record(tests=TestCounts(0, 0, 3)),)}, "no test ran, 3 skipped"),
        ({"records": (make_command_record(command="a | grep 'b\\|c'"),)}, "a | grep 'b\\|c'"),
        ({"ci_results": (CiResult("ci", HEAD_SHA, "awaiting-approval"),)}, "awaits approval"),
        ({"commit": OLDER_SHA}, "not of the latest commit"),
        ({"ignored_paths": ("uv.lock",)}, "uv.lock"),
        ({"notes": ("An agent edited a test.",)}, "An agent edited a test."),
        ({"branch": "proofbot/r1"}, "proofbot/r1"),
        ({"is_scripted": True}, "scripted"),
        ({"status": "failed", "error": "The model is down."}, "The model is down."),
        ({"status": "paused", "question": "Two or four?"}, "Two or four?"),
        (
            {"status": "paused", "approval_requests": (ApprovalRequest("c1", "rm -r build"),)},
            "rm -r build",
        ),
        ({"status": "paused", "waiting_for": "The budget is spent."}, "The budget is spent."),
        ({"status": "running", "nodes": (NodeExecution("code", "step", "running"),)}, "⏳ code"),
    ],
)
def test_summary_shows_report_field(changes, expected_text):
    assert expected_text in render_text(make_report(**changes))
    assert expected_text not in render_text(make_report())


def test_summary_omits_record_of_other_tree():
    assert "pytest" not in render_text(make_report(records=(make_command_record(tree=OLDER_SHA),)))


def test_summary_keeps_review_above_later_non_review_run():
    ask_report = make_report(
        recipe="ask", verdict=None, includes_review=False, summary="It is in cart.py."
    )
    text = render_text(make_report(), other_reports=[ask_report])
    assert text.index("Approved") < text.index("It is in cart.py.")


def test_override_applies_only_to_its_commit():
    rejected_report = make_report(verdict="CHANGES_REQUESTED")
    text = render_text(rejected_report, override=OVERRIDE)
    assert "ann" in text
    assert "Main is red as well" in text
    assert "Approved" not in text
    assert "Overridden" not in render_text(
        rejected_report, override=CheckOverride("ann", "Old", OLDER_SHA)
    )
    assert (
        build_check_run_outcome(rejected_report, REPOSITORY_URL, OVERRIDE).conclusion == "success"
    )
    older_report = make_report(verdict="UNVERIFIED", commit=OLDER_SHA)
    assert build_check_run_outcome(older_report, REPOSITORY_URL, OVERRIDE).conclusion != "success"


def test_oversized_summary_keeps_verdict_with_all_finding_titles():
    minor_findings = [
        make_finding(
            id=f"f{index}",
            title=f"Defect {index}.",
            detail=f"```\nDetail {index}. {'é' * 2000}",
            severity="minor",
        )
        for index in range(120)
    ]
    oversized_report = make_report(
        verdict="CHANGES_REQUESTED", findings=(*minor_findings, make_finding(detail="The worst."))
    )
    body, outcome = (
        render_body(oversized_report),
        build_check_run_outcome(oversized_report, REPOSITORY_URL),
    )
    page = RenderedMarkdown(body)
    assert max(len(text.encode()) for text in (body, outcome.summary, outcome.text)) < 65_000
    assert not page.open_tags
    assert all(
        expected_text in page.text
        for expected_text in ("Changes requested", "The worst.", "Shortened")
    )
    assert all(f"Defect {index}." in page.text for index in range(120))
    first_truncated_index = next(
        index for index in range(120) if f"Detail {index}." not in page.text
    )
    assert f"Detail {first_truncated_index}." in outcome.text


@settings(max_examples=40)
@given(adversarial_markdown)
def test_rendering_escapes_every_untrusted_field(text):
    record = make_command_record(
        name=text, command=text, output=text, exit_code=1, tests=TestCounts(0, 1, 0, (text,))
    )
    text_fields = dict.fromkeys(
        ("title", "detail", "path", "suggestion", "reproduction_script", "note"), text
    )
    finding = make_finding(**text_fields, record=record)
    adversarial_report = make_report(
        **dict.fromkeys(("summary", "question", "branch", "recipe"), text),
        **dict.fromkeys(("reasons", "notes", "ignored_paths"), (text,)),
        status="paused",
        approval_requests=(ApprovalRequest("c1", text),),
        records=(record,),
        ci_results=(CiResult(text, HEAD_SHA, "failed", (text,), text),),
        findings=(finding, make_finding(**text_fields, status="dismissed")),
    )
    for body in (
        render_body(adversarial_report, override=CheckOverride("ann", text, HEAD_SHA)),
        render_inline_comment(finding),
    ):
        page = RenderedMarkdown(body)
        assert not page.open_tags
        assert not page.comments
        assert not parse_slash_commands(body)
        assert "img" not in page.tags
        assert "@team" not in page.prose


def test_help_lists_every_command_without_invoking_one():
    body = render_help({"review": "Checks | reviewer"})
    assert all(f"/proofbot {name}" in body for name in {*BUILTIN_COMMANDS, "review"} - {"help"})
    assert not parse_slash_commands(body)


def test_run_outcome_succeeds_only_for_approval():
    verdicts = (None, "APPROVED", "CHANGES_REQUESTED", "UNVERIFIED")
    for status, verdict in itertools.product(get_args(RunStatus), verdicts):
        outcome = build_check_run_outcome(
            make_report(status=status, verdict=verdict), REPOSITORY_URL
        )
        is_approved = verdict == "APPROVED" and status in ("completed", "waiting")
        assert outcome.name == "proofbot"
        assert (outcome.conclusion == "success") == is_approved
        assert outcome.conclusion or status not in (*TERMINAL_STATUSES, "paused")


@pytest.mark.parametrize(
    ("changes", "name", "conclusion"),
    [
        ({"verdict": "CHANGES_REQUESTED"}, "proofbot", "failure"),
        ({"verdict": "UNVERIFIED"}, "proofbot", "action_required"),
        ({"status": "failed"}, "proofbot", "action_required"),
        ({"status": "aborted"}, "proofbot", "cancelled"),
        (
            {"status": "waiting", "ci_results": (CiResult("ci", HEAD_SHA, "pending"),)},
            "proofbot",
            None,
        ),
        ({"recipe": "ask", "includes_review": False, "verdict": None}, "proofbot/ask", "success"),
    ],
)
def test_run_outcome_matches_report(changes, name, conclusion):
    outcome = build_check_run_outcome(make_report(**changes), REPOSITORY_URL)
    assert outcome.name == name
    assert outcome.conclusion == conclusion


def test_merge_queue_outcome_succeeds_only_if_all_pull_requests_passed():
    approved_outcome, rejected_outcome = (
        build_check_run_outcome(make_report(verdict=verdict), REPOSITORY_URL)
        for verdict in ("APPROVED", "CHANGES_REQUESTED")
    )
    passed_outcome = build_merge_queue_outcome(
        {1: approved_outcome, 2: build_override_outcome(OVERRIDE)}
    )
    assert passed_outcome.title == "Carried over: #1 Approved, #2 Overridden by ann"
    blocked_outcomes = [
        build_merge_queue_outcome(outcomes)
        for outcomes in (
            {1: approved_outcome, 2: rejected_outcome},
            {1: approved_outcome, 2: None},
            {},
        )
    ]
    conclusions = [outcome.conclusion for outcome in (passed_outcome, *blocked_outcomes)]
    assert conclusions == ["success", "failure", "action_required", "action_required"]
