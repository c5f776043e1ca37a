"""The verdict as a pure function of a scope and its evidence."""

from copy import replace

import hypothesis
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import to_builtins

from bot.verification.base_failures import FailureComparison
from bot.verification.changed_tests import ChangedTest, TestChangeKind
from bot.verification.checked_trees import BaseMerge
from bot.verification.events import CommandRecorded, FindingDismissed, ReviewCompleted
from bot.verification.evidence import fold_events
from bot.verification.results import CiResult, TestCounts
from bot.verification.verdict import compute_verdict
from tests.verification.factories import (
    OLDER_TREE,
    TREE,
    evaluate_events,
    make_command_event,
    make_evidence,
    make_rejection_event,
    make_reproduced_finding,
    make_reproduction_event,
    make_review_event,
    make_scope,
    make_unproven_finding,
)

SKIPPED_CHECKS_SCOPE = {"checks": (), "skipped_checks": ("web",)}
CI_SCOPE = {"ci_checks": ("build",)}
MERGE_TREE = "merge"
CHANGED_TEST = ChangedTest("tests", "test_cap", TestChangeKind.FAILS)


def test_verdict_is_approved_with_passing_checks_and_no_objection():
    verdict = evaluate_events(
        make_command_event(), make_review_event(make_unproven_finding(severity="minor"))
    )
    assert (verdict.name, verdict.reasons, verdict.notes) == ("APPROVED", (), ())


@pytest.mark.parametrize(
    ("events", "expected_reason"),
    [
        ([make_command_event(1), make_review_event()], "failed with exit code 1"),
        (
            [make_command_event(124, timed_out=True, seconds=5), make_review_event()],
            "timed out after 5 s",
        ),
        (
            [make_command_event(0, tests=TestCounts(1, 1, 0, ("a.b",))), make_review_event()],
            "failing tests: `a.b`",
        ),
        (
            [make_command_event(127, tests=TestCounts(1, 1, 0, ("a.b",))), make_review_event()],
            "failing tests",
        ),
        (
            [make_command_event(1), make_command_event(1, tree=OLDER_TREE), make_review_event()],
            "fails on the base too",
        ),
        (
            [make_command_event(), make_review_event(make_reproduced_finding())],
            "Finding `f1` is reproduced on this tree",
        ),
        ([make_command_event(), make_rejection_event()], "requests changes"),
        ([make_command_event(127), make_rejection_event()], "requests changes"),
        (
            [make_command_event(), make_rejection_event(), make_review_event(id="peer")],
            "requests changes",
        ),
        (
            [
                make_command_event(1),
                make_rejection_event(),
                make_review_event(id="aggregator", merged_review_ids=("first",)),
            ],
            "exit code 1",
        ),
    ],
)
def test_failure_or_objection_requests_changes(events, expected_reason):
    verdict = evaluate_events(*events, protected_paths=("conftest.py",))
    assert verdict.name == "CHANGES_REQUESTED"
    assert expected_reason in verdict.reasons[0].text


@pytest.mark.parametrize(
    ("events", "scope_fields", "expected_reason"),
    [
        ([make_review_event()], {"checks": ()}, "There is no check"),
        (
            [make_review_event(), make_command_event(tree=OLDER_TREE)],
            {},
            "has not run on this tree",
        ),
        (
            [make_review_event(), make_command_event(1, kind="setup", name="setup")],
            {},
            "Setup failed",
        ),
        ([make_review_event(), make_command_event(126)], {}, "could not start"),
        ([make_review_event(), make_command_event(127)], {}, "could not start"),
        (
            [make_review_event(), make_command_event(tests=TestCounts(0, 0, 4))],
            {},
            "executed no test",
        ),
        (
            [
                make_command_event(),
                make_review_event(),
                make_review_event(id="other", decision=None),
            ],
            {},
            "submitted no verdict",
        ),
        (
            [make_command_event(), make_review_event(tree=OLDER_TREE)],
            {},
            "reviewed a different tree",
        ),
        (
            [make_command_event(), make_review_event(covered_changes=())],
            {},
            "No reviewer has seen `app.py`",
        ),
        (
            [make_command_event(), make_review_event()],
            {"protected_paths": ("conftest.py",)},
            "changed `conftest.py`",
        ),
        (
            [
                make_command_event(),
                make_review_event(make_reproduced_finding()),
                make_reproduction_event(127),
            ],
            {},
            "could not start",
        ),
        (
            [make_command_event(), make_review_event(make_reproduced_finding(tree=OLDER_TREE))],
            {},
            "has not run on this tree",
        ),
        ([], SKIPPED_CHECKS_SCOPE | {"includes_review": False}, "have no review"),
        ([], SKIPPED_CHECKS_SCOPE | {"paths_to_review": {}}, "have no review"),
        (
            [
                make_review_event(),
                make_command_event(tests=TestCounts(2, 0, 1)),
                make_command_event(tree=OLDER_TREE, tests=TestCounts(2, 1, 0)),
            ],
            {"trusted_tree": OLDER_TREE},
            "executed 2 tests, down from 3",
        ),
    ],
)
def test_missing_evidence_is_unverified(events, scope_fields, expected_reason):
    verdict = evaluate_events(*events, **scope_fields)
    assert verdict.name == "UNVERIFIED"
    assert [expected_reason in reason.text for reason in verdict.reasons] == [True]


@pytest.mark.parametrize(
    ("path", "cause"),
    [("vendor", "Access denied."), (".gitmodules", "The change leaves a submodule empty.")],
    ids=["failed fetch", "disabled submodule"],
)
def test_missing_content_reason_names_path_with_cause(path, cause):
    events = [make_command_event(missing_content={path: cause}), make_review_event()]
    (reason,) = evaluate_events(*events, unfetched_paths=(path,)).reasons
    assert reason.text.endswith(f"The checkout is incomplete (affected paths: `{path}`). {cause}")


def test_reviewers_decide_when_every_check_is_skipped():
    verdict = evaluate_events(make_review_event(), **SKIPPED_CHECKS_SCOPE)
    assert verdict.name == "APPROVED"
    assert "the reviewers decide" in verdict.notes[0]


def test_aggregator_decision_replaces_merged_reviews():
    aggregation = make_review_event(id="aggregator", merged_review_ids=("first",))
    verdict = evaluate_events(make_command_event(), make_rejection_event(), aggregation)
    assert verdict.name == "APPROVED"


def test_dismissing_last_blocking_finding_ends_objection():
    events = [
        make_command_event(),
        make_rejection_event(make_unproven_finding("f1"), make_reproduced_finding("f2")),
        FindingDismissed("f1", "maintainer"),
    ]
    assert evaluate_events(*events).name == "CHANGES_REQUESTED"
    assert evaluate_events(*events, FindingDismissed("f2", "maintainer")).name == "APPROVED"


@pytest.mark.parametrize(
    ("commit", "state", "expected_verdict"),
    [
        ("commit", "passed", "APPROVED"),
        ("commit", "failed", "CHANGES_REQUESTED"),
        ("commit", "awaiting-approval", "UNVERIFIED"),
        ("commit", "overdue", "UNVERIFIED"),
        ("another", "passed", "UNVERIFIED"),
    ],
)
def test_ci_result_counts_only_for_its_commit(commit, state, expected_verdict):
    events = [make_command_event(), make_review_event()]
    ci_results = [CiResult("build", commit, state)]
    assert evaluate_events(*events, ci_results=ci_results, **CI_SCOPE).name == expected_verdict
    assert evaluate_events(*events, **CI_SCOPE).name == "APPROVED"


def test_record_of_another_run_is_not_evidence():
    evidence = fold_events([(False, make_command_event()), (False, make_review_event())], TREE)
    assert compute_verdict(make_scope(), evidence).name == "UNVERIFIED"


@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_review_of_another_tree_is_ignored(order):
    replaced_ids = ("first",) if order == 1 else ()
    other_run_event = (
        False,
        make_rejection_event(id="other", tree=OLDER_TREE, replaced_review_ids=replaced_ids),
    )
    for review, expected_verdict in (
        (make_review_event(), "APPROVED"),
        (make_rejection_event(), "CHANGES_REQUESTED"),
    ):
        events = [(True, make_command_event()), *[(True, review), other_run_event][::order]]
        assert compute_verdict(make_scope(), fold_events(events, TREE)).name == expected_verdict


TREES = st.sampled_from([TREE, TREE, OLDER_TREE, MERGE_TREE])
NAMES = st.sampled_from(["tests", "lint"])
REVIEW_IDS = st.lists(st.sampled_from("abc"), max_size=2).map(tuple)
COMMAND_EVENTS = st.builds(
    make_command_event,
    st.sampled_from([0, 0, 0, 1, 127]),
    kind=st.sampled_from(["check", "check", "check", "reproduction", "setup"]),
    name=NAMES,
    tree=TREES,
    is_baseline=st.booleans(),
    timed_out=st.sampled_from([False, False, False, True]),
    tests=st.sampled_from(
        [None, None, TestCounts(2, 0, 0), TestCounts(0, 0, 1), TestCounts(1, 1, 0)]
    ),
)
REVIEW_EVENTS = st.builds(
    make_review_event,
    id=st.sampled_from("abc"),
    tree=TREES,
    decision=st.sampled_from(["APPROVED", "APPROVED", "CHANGES_REQUESTED", None]),
    findings=st.lists(
        st.builds(make_reproduced_finding, NAMES) | st.builds(make_unproven_finding, NAMES),
        max_size=1,
    ).map(tuple),
    replaced_review_ids=REVIEW_IDS,
    merged_review_ids=REVIEW_IDS,
    accepted_tests=st.dictionaries(st.sampled_from(["test_*", "other"]), st.just("Intended.")),
)
EVENTS = st.lists(
    st.tuples(
        st.booleans(),
        COMMAND_EVENTS | REVIEW_EVENTS | st.builds(FindingDismissed, NAMES, st.just("someone")),
    )
    | st.tuples(st.just(True), st.builds(make_command_event, name=NAMES)),
    max_size=10,
)


SCOPES = st.builds(
    make_scope,
    checks=st.sets(NAMES, min_size=1).map(tuple),
    includes_review=st.booleans(),
    base_merge=st.sampled_from([None, None, BaseMerge("head", "base", MERGE_TREE)]),
    trusted_tree=st.sampled_from([None, OLDER_TREE]),
    changed_tests=st.sampled_from([(), (), (CHANGED_TEST,)]),
    failure_comparisons=st.dictionaries(NAMES, st.builds(FailureComparison)),
    missing_change=st.sampled_from(["", "", "", "No file was changed."]),
)


@settings(max_examples=400)
@given(EVENTS, SCOPES, st.booleans())
def test_verdict_is_never_approved_without_complete_evidence(events, scope, starts_passing):
    checked_tree = MERGE_TREE if scope.base_merge else TREE
    if starts_passing:
        passes = [make_command_event(name=name, tree=checked_tree) for name in scope.checks]
        events = [*((True, event) for event in (*passes, make_review_event())), *events]
    verdict = compute_verdict(scope, fold_events(events, TREE))
    hypothesis.event(verdict.name)
    records = [
        event.record
        for is_current_run, event in events
        if is_current_run and isinstance(event, CommandRecorded)
    ]
    latest_records = {
        record.name: record
        for record in records
        if (record.kind, record.tree) == ("check", checked_tree)
    }
    passing_names = {
        record.name
        for record in latest_records.values()
        if record.exit_code == 0
        and not record.timed_out
        and record.tests in (None, TestCounts(2, 0, 0))
    }
    is_accepted = any(
        event.tree == TREE and "test_*" in event.accepted_tests
        for _, event in events
        if isinstance(event, ReviewCompleted)
    )
    if verdict.name == "APPROVED":
        assert {*scope.checks} <= passing_names
        assert is_accepted or not scope.changed_tests
        assert not scope.missing_change


@pytest.mark.parametrize(
    ("review_tree", "expected_verdict"), [(TREE, "APPROVED"), (OLDER_TREE, "UNVERIFIED")]
)
def test_changed_test_is_accepted_for_one_tree(review_tree, expected_verdict):
    review = make_review_event(tree=review_tree, accepted_tests={"test_*": "The cap is gone."})
    scope_fields = {"trusted_tree": OLDER_TREE, "changed_tests": (CHANGED_TEST,)}
    verdict = evaluate_events(make_command_event(), review, includes_review=False, **scope_fields)
    assert verdict.name == expected_verdict
    assert ("The cap is gone." in str(verdict.notes)) == (expected_verdict == "APPROVED")


def test_review_of_empty_change_adds_note():
    unchanged_scope = replace(make_scope(paths_to_review={}), base_tree=TREE)
    [note] = compute_verdict(
        unchanged_scope, make_evidence(make_command_event(), make_review_event())
    ).notes
    assert "no change to review" in note


def test_counts_without_failures_omit_failing_names_in_json():
    assert to_builtins(TestCounts(6, 0, 0)) == {"passed": 6, "failed": 0, "skipped": 0}
