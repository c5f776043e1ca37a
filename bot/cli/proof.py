"""Runs the proofs of `init` and `doctor --prove` in the foreground."""

import sys
from functools import partial
from pathlib import Path

from bot.cli import foreground
from bot.cli.report import format_usage, print_text
from bot.config.load import load_config
from bot.document.file_source import DirectoryFiles
from bot.engine.configuration.plan import build_proof_plan, build_setup_plan
from bot.engine.report import Report
from bot.errors import InputError
from bot.formatting import escape_control_characters
from bot.git.user_checkout import UserCheckout
from bot.onboarding.diagnostics import HealthCheckResult
from bot.recipe.plan import Plan
from bot.runtime.run_start import LocalRunRequest
from bot.runtime.topic_database import TopicDatabase
from bot.topics.local import start_run_from_plan


def propose_config(checkout: UserCheckout, *, overwrite: bool, unconfined: bool) -> None:
    """Write a proved config into `checkout`, and print the report."""
    database = _open_database()
    files, has_model = DirectoryFiles(checkout.root), database.resources.has_model
    plan = build_setup_plan(files, overwrite=overwrite, has_model=has_model)
    if commit := checkout.find_branch_point():
        print_text(f"Using the default branch at {commit[:7]}, where this branch began.", err=True)
    try:
        report = _run_plan(database, checkout, plan, commit, unconfined=unconfined)
    except InputError as error:
        error.add_note("`proofbot init --no-verify` writes the config without running it.")
        raise
    if report.status == "failed":
        raise InputError(report.error)
    if report.status != "completed":
        print_text(
            "Once the run completes, repeat `proofbot init` for the workflow file.", err=True
        )
        sys.exit(foreground.get_exit_code(report))
    paragraphs = [report.summary, *(f"Note: {note}" for note in report.notes)]
    if report.usage.input_tokens:
        paragraphs.append(f"The repair agent used {format_usage(report.usage)}.")
    print_text(escape_control_characters("\n{}\n".format("\n\n".join(paragraphs))))


def prove_existing_config(directory: Path) -> HealthCheckResult:
    try:
        checkout = UserCheckout(directory)
        plan = build_proof_plan(load_config(DirectoryFiles(checkout.root)))
        report = _run_plan(_open_database(), checkout, plan)
    except InputError as error:
        return HealthCheckResult("proof", "fail", str(error))
    detail = escape_control_characters(report.error or report.waiting_for or report.summary)
    return HealthCheckResult("proof", "ok" if report.status == "completed" else "fail", detail)


def _open_database() -> TopicDatabase:
    """These commands print no JSON, so the checks' output belongs on stdout, before the report."""
    return foreground.open_topic_database(write_output=partial(print, flush=True))


def _run_plan(
    database: TopicDatabase,
    checkout: UserCheckout,
    plan: Plan,
    commit: str | None = None,
    *,
    unconfined: bool = False,
) -> Report:
    request = LocalRunRequest(plan.recipe.name, {}, unconfined=unconfined)
    base = checkout.detect_default_branch() if commit else "HEAD"
    run_record = start_run_from_plan(database, request, plan, checkout, base, commit)
    foreground.run_in_foreground(database, run_record, interactive=False)
    return foreground.load_current_report(database, run_record)
