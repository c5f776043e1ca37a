"""Decides by execution which findings describe the defect that upstream fixed."""

import re
import shlex
import subprocess
from collections.abc import Sequence

import msgspec

from benchmarks.review_quality.case import Case
from benchmarks.review_quality.checkout import fetch_commits, override_config, write_config
from benchmarks.trial import NON_SOURCE_PATTERN, Trial
from bot.engine.report import Report
from bot.errors import ProofbotError
from bot.verification.check_execution import JUNIT_VARIABLE
from bot.verification.clean_checkout import REPRODUCTION_TIMEOUT_SEC
from bot.verification.finding import Finding
from bot.verification.results import CommandRecord

DOCUMENTATION_PATTERN = re.compile(r".*\.(md|rst)|(CHANGE|HISTORY|NEWS)\w*(\.txt)?")


class Grade(msgspec.Struct, frozen=True):
    """`caught_ids` are the ids of the true catches among the findings of the run `run_id`."""

    run_id: str
    fix: str
    caught_ids: tuple[str, ...]


def list_reproduced_findings(report: Report) -> list[Finding]:
    # A recipe with a coder may have fixed the finding since.
    return [
        finding
        for finding in report.findings
        if finding.reproduction_script and finding.status in ("reproduced", "fixed")
    ]


def decode_report(json_report: dict[str, object]) -> Report:
    """Return the report. Raise ProofbotError if there is none."""
    if "id" not in json_report:
        raise ProofbotError(json_report["error"] or "Proofbot printed no report.")
    return msgspec.convert(json_report, Report)


def find_catches(trial: Trial, case: Case, config: str, findings: Sequence[Finding]) -> list[str]:
    """Return the id of each finding whose reproduction fails on the head and passes on the fix."""
    fetch_commits(trial, case, case.fix)
    if fixed_commit := apply_fix(trial, case.fix):
        failing_commits = [case.head]
    else:
        # Without the parent, any commit between the head and the fix could be the cause.
        fixed_commit, failing_commits = case.fix, [case.head, f"{case.fix}^"]
    return [
        finding.id
        for finding in findings
        if all(run_reproduction(trial, config, finding, ref).failed for ref in failing_commits)
        and run_reproduction(trial, config, finding, fixed_commit).passed
    ]


def apply_fix(trial: Trial, fix: str) -> str | None:
    """Return a commit of `fix` on top of HEAD, or None if it conflicts in a source file."""
    try:
        trial.run_git("cherry-pick", "--no-commit", "--mainline=1", fix)
    except subprocess.CalledProcessError:
        paths = trial.run_git("diff", "--name-only", "-z", "--diff-filter=U").split("\0")[:-1]
        if not paths:
            raise
        if any(map(_is_source_path, paths)):
            return None
        trial.run_git("--literal-pathspecs", "reset", "--quiet", "HEAD", "--", *paths)
    tree = trial.run_git("write-tree").strip()
    return trial.run_git("commit-tree", tree, "-p", "HEAD", "-m", "Apply the fix").strip()


def run_reproduction(trial: Trial, config: str, finding: Finding, commit: str) -> CommandRecord:
    """Run the reproduction of `finding` on `commit` in the sandbox, as the only check."""
    # A new shell omits a check's `set -e`, and naming the variable disables its test reporters.
    script = f"unset {JUNIT_VARIABLE}; bash -c {shlex.quote(finding.reproduction_script)}"
    checks = {"reproduction": {"run": script, "timeoutSec": REPRODUCTION_TIMEOUT_SEC}}
    # Discard the index, whose skip-worktree entry for the config would fail the reset.
    trial.run_git("read-tree", commit)
    trial.run_git("reset", "--quiet", "--hard", commit)
    trial.run_git("clean", "--quiet", "--force", "-dx")
    write_config(trial, override_config(config, checks=checks))
    report = decode_report(trial.run_recipe("verify", "HEAD")[0])
    record = next((record for record in report.records if record.kind == "check"), None)
    if record is None:
        cause = report.error or " ".join(report.reasons)
        raise ProofbotError(f"Cannot grade on {commit[:7]}: {cause}")
    return record


def _is_source_path(path: str) -> bool:
    return not (NON_SOURCE_PATTERN.search(path) or DOCUMENTATION_PATTERN.fullmatch(path))
