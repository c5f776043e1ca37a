"""Factories whose defaults produce APPROVED, so that a test can vary one value."""

from bot.verification.change_scope import ChangeScope
from bot.verification.events import CommandRecorded, ReviewCompleted
from bot.verification.evidence import fold_events
from bot.verification.finding import Finding
from bot.verification.results import CommandRecord
from bot.verification.verdict import compute_verdict

TREE = "tree"
OLDER_TREE = "older"


def make_scope(**overrides):
    defaults = {"includes_review": True, "paths_to_review": {"key": "app.py"}, "checks": ("tests",)}
    return ChangeScope("commit", TREE, "base", OLDER_TREE, **defaults | overrides)


def make_command_event(
    exit_code=0, *, kind="check", name="tests", tree=TREE, is_baseline=False, **overrides
):
    record = CommandRecord(kind, name, f"run {name}", tree, exit_code, **overrides)
    return CommandRecorded(record, is_baseline)


def make_review_event(*findings, id="first", tree=TREE, **overrides):
    defaults = {"decision": "APPROVED", "covered_changes": ("key",), "findings": findings}
    return ReviewCompleted(id, id, "reviewer", tree, **defaults | overrides)


def make_rejection_event(*findings, **overrides):
    return make_review_event(*findings, decision="CHANGES_REQUESTED", **overrides)


def make_unproven_finding(id="f1", **overrides):
    defaults = {"title": "Wrong", "severity": "blocking", "status": "opinion", "tree": TREE}
    return Finding(id=id, detail="", path="app.py", line=1, **defaults | overrides)


def make_reproduction_event(exit_code, name="f1", **overrides):
    return make_command_event(exit_code, kind="reproduction", name=name, **overrides)


def make_reproduced_finding(id="f1", tree=TREE, **overrides):
    record = make_reproduction_event(1, id, tree=tree).record
    defaults = {"reproduction_script": f"run {id}", "record": record}
    return make_unproven_finding(id, status="reproduced", tree=tree, **defaults | overrides)


def make_evidence(*events):
    return fold_events(((True, event) for event in events), TREE)


def evaluate_events(*events, ci_results=None, **overrides):
    return compute_verdict(make_scope(**overrides), make_evidence(*events), ci_results)
