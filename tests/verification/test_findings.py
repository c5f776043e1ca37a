"""The lifecycle of a finding."""

import pytest

from bot.verification.events import FindingDismissed
from bot.verification.reproduction import ReportedFinding, resolve_finding_id
from tests.verification.factories import (
    OLDER_TREE,
    make_evidence,
    make_rejection_event,
    make_reproduced_finding,
    make_reproduction_event,
    make_review_event,
    make_unproven_finding,
)

LATER_REVIEW_FIELDS = {"id": "later", "replaced_review_ids": ("first",)}


def get_finding_status(*events):
    return make_evidence(*events).findings["f1"].status


def test_resolve_finding_id_matches_by_id_or_normalized_title():
    def resolve_id(title, path="app.py", **fields):
        return resolve_finding_id(
            ReportedFinding(title, "", path, 9, "minor", **fields), {"f1": make_unproven_finding()}
        )

    assert resolve_id("WRONG!") == resolve_id("Other title", id="f1") == "f1"
    assert (
        len({"f1", resolve_id("Wrong", "other.py"), resolve_id("Other title", id="unknown")}) == 3
    )
    assert resolve_id("Other title") == resolve_id("other  title.")


def test_reproduced_finding_status_follows_latest_reproduction():
    rejection = make_rejection_event(
        make_reproduced_finding(tree=OLDER_TREE, expected_output="boom"), tree=OLDER_TREE
    )
    assert (
        get_finding_status(rejection, make_reproduction_event(0, tree="base", is_baseline=True))
        == "reproduced"
    )
    assert (
        get_finding_status(rejection, make_reproduction_event(1, output="fails in another way"))
        == "reproduced"
    )
    fixed_events = [rejection, make_reproduction_event(0, tree="between")]
    assert get_finding_status(*fixed_events) == "fixed"
    assert (
        get_finding_status(*fixed_events, make_reproduction_event(1, output="unrelated")) == "fixed"
    )
    assert (
        get_finding_status(*fixed_events, make_reproduction_event(1, output="boom")) == "reproduced"
    )


def test_passing_reproduction_on_other_tree_does_not_fix_finding():
    events = [
        make_rejection_event(make_reproduced_finding(tree=OLDER_TREE)),
        make_reproduction_event(1),
        make_reproduction_event(0, tree="branch"),
    ]
    assert get_finding_status(*events) == "reproduced"


def test_later_review_closes_omitted_finding_unless_reproduced():
    later_review = make_review_event(omitted_finding_ids=("f1",), **LATER_REVIEW_FIELDS)
    older_review = make_rejection_event(make_unproven_finding(tree=OLDER_TREE), tree=OLDER_TREE)
    assert get_finding_status(older_review, later_review) == "fixed"
    assert (
        get_finding_status(make_rejection_event(make_unproven_finding()), later_review)
        == "withdrawn"
    )
    assert (
        get_finding_status(make_rejection_event(make_reproduced_finding()), later_review)
        == "reproduced"
    )


def test_withdrawn_finding_keeps_reason():
    events = [
        make_rejection_event(make_reproduced_finding()),
        make_review_event(withdrawal_reasons={"f1": "Intended"}, **LATER_REVIEW_FIELDS),
        make_reproduction_event(1),
    ]
    finding = make_evidence(*events).findings["f1"]
    assert (finding.status, finding.note) == ("withdrawn", "Intended")


def test_dismissed_finding_stays_dismissed_when_reported_again():
    events = [
        make_rejection_event(make_unproven_finding()),
        FindingDismissed("f1", "maintainer"),
        make_rejection_event(make_reproduced_finding(), **LATER_REVIEW_FIELDS),
    ]
    assert get_finding_status(*events, make_reproduction_event(1)) == "dismissed"


@pytest.mark.parametrize("weaker_status", ["opinion", "not-reproduced"])
def test_reworded_finding_keeps_its_reproduction(weaker_status):
    reworded_finding = make_unproven_finding(
        title="Reworded", severity="minor", status=weaker_status, reproduction_script="true"
    )
    finding = make_evidence(
        make_rejection_event(make_reproduced_finding()),
        make_review_event(reworded_finding, id="peer"),
    ).findings["f1"]
    assert finding.title == "Reworded"
    assert finding.status == "reproduced"
    assert finding.reproduction_script == "run f1"
    assert finding.is_blocking


@pytest.mark.parametrize("order", [1, -1])
def test_omitted_finding_stays_open_if_peer_review_reports_it(order):
    reporting_review = make_rejection_event(make_unproven_finding(), **LATER_REVIEW_FIELDS)
    omitting_review = make_review_event(id="peer", omitted_finding_ids=("f1",))
    first_review = make_rejection_event(make_unproven_finding(tree=OLDER_TREE), tree=OLDER_TREE)
    assert (
        get_finding_status(first_review, *[reporting_review, omitting_review][::order]) == "opinion"
    )
