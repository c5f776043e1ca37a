"""Converts a reported defect into a finding by running its reproduction."""

import posixpath
import re
from collections.abc import Mapping
from copy import replace
from typing import Annotated

from msgspec import Meta, Struct

from bot.cancellation import CancellationToken
from bot.digests import compute_short_digest
from bot.git.diff import compute_patches
from bot.git.snapshot import Snapshot
from bot.verification.evidence import reproduces_defect
from bot.verification.finding import Finding, Severity
from bot.verification.script_errors import find_load_error, find_script_error
from bot.verification.verifier import Verifier

MAX_TITLE_CHARS = 200


# The field names and descriptions are part of the verdict tool's schema.
class ReportedFinding(Struct, frozen=True):
    title: Annotated[str, Meta(min_length=1, description="The defect, in one short line.")]
    detail: Annotated[
        str,
        Meta(description="Who meets the defect, with which input, and what goes wrong and why."),
    ]
    path: Annotated[str, Meta(description="The file, relative to the repository's root.")]
    line: Annotated[int, Meta(description="The line number in the new version of the file.")]
    severity: Annotated[
        Severity,
        Meta(
            description="blocking: documented or ordinary use reaches the defect, or it loses "
            "data or breaks security. minor: it needs a contrived input or does little harm, "
            "even if you reproduced it."
        ),
    ]
    suggestion: Annotated[
        str | None, Meta(description="Replacement code for that one line, with its indentation.")
    ] = None
    reproduce: Annotated[
        str | None,
        Meta(
            description="A self-contained shell command that asserts the correct behaviour "
            "through the public interface: it exits non-zero while the defect exists, and zero "
            "after any correct fix. It runs at the root of a clean checkout, without any file "
            "that you wrote."
        ),
    ] = None
    expect: Annotated[
        str | None,
        Meta(
            description="Text that the command prints only when it fails for this reason, such "
            "as the wrong value. Source code that a traceback quotes does not count."
        ),
    ] = None
    id: Annotated[str | None, Meta(description="An open finding's id, to keep it open.")] = None


def resolve_finding_id(reported: ReportedFinding, known_findings: Mapping[str, Finding]) -> str:
    """Return the id of the known finding that `reported` matches, or else a new id."""
    if reported.id in known_findings:
        return str(reported.id)
    title = _normalize_title(reported.title)
    for finding in known_findings.values():
        has_same_title = _normalize_title(finding.title) == title
        has_same_script = reported.reproduce and reported.reproduce == finding.reproduction_script
        if finding.path == reported.path and (
            has_same_title or (has_same_script and not finding.is_open)
        ):
            return finding.id
    return "f" + compute_short_digest(f"{reported.path}\0{title}", 6)


def evaluate_finding(
    reported: ReportedFinding,
    known_findings: Mapping[str, Finding],
    verifier: Verifier,
    snapshot: Snapshot,
    cancel: CancellationToken,
) -> Finding:
    """Return the finding for `reported`, after running its reproduction on `snapshot`.

    If that reproduces the defect, run it on the merge base too.
    """
    reported = replace(reported, path=posixpath.normpath(reported.path))
    finding_id = resolve_finding_id(reported, known_findings)
    existing = known_findings.get(finding_id)
    if existing and existing.status == "dismissed":
        return replace(existing, severity=reported.severity)
    script, expected_output = reported.reproduce, reported.expect
    if existing and existing.status == "reproduced" and not script:
        script, expected_output = existing.reproduction_script, existing.expected_output
    finding = Finding(
        id=finding_id,
        title=" ".join(reported.title.split())[:MAX_TITLE_CHARS],
        detail=reported.detail,
        path=reported.path,
        line=reported.line,
        severity=reported.severity,
        status="opinion",
        tree=snapshot.tree,
        suggestion=reported.suggestion,
        reproduction_script=script,
        expected_output=expected_output,
    )
    return _run_reproduction(finding, script, verifier, snapshot, cancel) if script else finding


def _run_reproduction(
    finding: Finding, script: str, verifier: Verifier, snapshot: Snapshot, cancel: CancellationToken
) -> Finding:
    """Return `finding` with the status and the record that its `script` gives."""
    mirror, expected_output = verifier.mirror, finding.expected_output
    run_reproduction = verifier.check_runner.run_reproduction
    record = run_reproduction(snapshot, finding.id, script, expected_output, cancel)
    finding = replace(finding, status="not-reproduced", record=record)
    if not (record and reproduces_defect(record, expected_output)):
        return finding
    base = verifier.build_merge_base_snapshot(snapshot)
    base_record = run_reproduction(
        base, finding.id, script, expected_output, cancel, is_baseline=True
    )
    project_paths = set(mirror.get_files(snapshot.tree).list_files(""))
    if script_error := find_script_error(
        record,
        base_record,
        project_paths,
        lambda: "".join(compute_patches(mirror, base.tree, snapshot.tree, 0).values()),
    ):
        return replace(finding, script_error=script_error.description)
    # A script that needs code which the change adds says nothing about the base.
    fails_on_base = (
        base_record is not None
        and reproduces_defect(base_record, expected_output)
        and (
            find_load_error(base_record.output, project_paths)
            in (None, find_load_error(record.output, project_paths))
        )
    )
    return replace(finding, status="reproduced", fails_on_base=fails_on_base)


def _normalize_title(title: str) -> str:
    return " ".join(re.findall(r"\w+", title.casefold()))
