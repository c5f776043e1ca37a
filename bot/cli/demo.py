"""`proofbot demo`: runs the `implement` recipe on a sample repository."""

import math
import os
import shlex
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click
import yaml

from bot.cancellation import CancellationError
from bot.cli.foreground import get_exit_code
from bot.cli.progress import JournalPrinter
from bot.cli.report import VERDICT_COLOURS, format_usage, print_text, wrap_text
from bot.engine.events import NodeEnded
from bot.engine.nodes.repeat import RoundEnded
from bot.engine.report import Report
from bot.engine.report_builder import build_report
from bot.engine.run import Run, list_runs
from bot.formatting import escape_control_characters
from bot.git.command import GitRunner
from bot.git.mirror import IDENTITY_ENV
from bot.journal.journal import Journal, JournalEntry
from bot.model.scripted import load_model_script
from bot.runtime.processor import process_topic
from bot.runtime.resources import HostResources
from bot.runtime.run_start import LocalRunRequest
from bot.runtime.signals import cancel_on_signals
from bot.runtime.topic_database import TopicDatabase
from bot.sandbox.selection import SandboxUnavailableError, open_sandbox
from bot.topics.local import create_local_topic, start_run_on_checkout
from bot.verification.events import ReviewCompleted
from bot.verification.results import CommandRecord
from bot.workspace.checkout import remove_directory

DEMO_DIRECTORY = Path(__file__).parents[1] / "demo"
DEMO_TASK = "Splitting a bill of $10.00 three ways loses a cent. Fix bill.py."
SCRIPTED_MODEL_NOTICE = "The model's replies are scripted, and cost nothing."
NO_SANDBOX_NOTICE = "No sandbox is available, so none is used. `proofbot doctor` shows the cause."
DEMO_SUMMARY = (
    "In round 1, both agents reported that the tests passed. Proofbot ran them itself, found a "
    "failure, and started another round. It approves only what it has run."
)
NEXT_STEPS = "Next, in your own repository: `proofbot init`, then `proofbot run review`."
LABEL_WIDTH = 24
# Prefixes of the lines of unittest's output that describe a failure.
FAILURE_LINE_PREFIXES = ("FAIL:", "ERROR:", "AssertionError")

type DemoEntry = JournalEntry[NodeEnded | ReviewCompleted | RoundEnded]


@click.command("demo")
@click.option(
    "--live", "use_live_model", is_flag=True, help="Use the real model. Needs a key; stops at $1."
)
def run_demo(use_live_model: bool) -> None:
    """Run the recipe `implement` on a small sample repository, in a temporary directory.

    The model's replies are scripted, so no account is needed. Everything else is real.
    """
    directory = Path(tempfile.mkdtemp(prefix="proofbot-demo-")).resolve()
    try:
        with cancel_on_signals() as cancel, suppress(CancellationError):
            database, run = _start_demo_run(directory, use_live_model=use_live_model)
            process_topic(create_local_topic(database, run, [DemoPrinter()]), cancel)
            run.journal.load_new_records()
            report = build_report(run)
            _print_demo_result(report)
            sys.exit(get_exit_code(report))
        raise click.Abort
    finally:
        remove_directory(directory)


def _start_demo_run(directory: Path, *, use_live_model: bool) -> tuple[TopicDatabase, Run]:
    unconfined = not use_live_model and not _has_sandbox()
    script = None if use_live_model else load_model_script(DEMO_DIRECTORY / "model_script.yaml")
    request = LocalRunRequest("bundled://implement", {"task": DEMO_TASK}, script, unconfined)
    database = TopicDatabase(HostResources(directory, max_wait_sec=math.inf))
    repository_path = _create_sample_repository(directory / "sample")
    run_record = start_run_on_checkout(database, request, repository_path)
    print_text(click.style(wrap_text(f"Task: {DEMO_TASK}\n"), bold=True))
    print_text(wrap_text("The model is live." if use_live_model else SCRIPTED_MODEL_NOTICE))
    real_components = "The engine" if unconfined else "The engine, the sandbox"
    print_text(wrap_text(f"{real_components}, git and the tests are real."))
    if unconfined:
        print_text(wrap_text(NO_SANDBOX_NOTICE))
    return database, database.load_run(run_record)


def _has_sandbox() -> bool:
    with suppress(SandboxUnavailableError):
        open_sandbox()
        return True
    return False


def _create_sample_repository(root: Path) -> Path:
    # Proofbot's own interpreter is the only one that is available in every sandbox.
    interpreter = shlex.quote(os.path.realpath(sys.executable))
    files = yaml.safe_load((DEMO_DIRECTORY / "repository.yaml").read_bytes())
    for relative_path, content in files.items():
        path = root / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content.replace("python3", interpreter))
    env = {**IDENTITY_ENV, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    git = GitRunner(root, env)
    git.run_command("init", "--initial-branch=main")
    git.run_command("add", "--all")
    git.run_command("commit", "--message=Split a bill")
    return root


def _print_demo_result(report: Report) -> None:
    if report.status != "completed":
        reason = escape_control_characters(report.error or report.waiting_for or "")
        print_text(f"\nThe demo stopped early. {reason}")
        return
    usage = f"Tokens and cost: {format_usage(report.usage)}"
    print_text(wrap_text(f"\n{DEMO_SUMMARY if report.is_scripted else usage}\n\n{NEXT_STEPS}"))


class DemoPrinter(JournalPrinter):
    """Prints each round: the agents' replies, the commands that Proofbot ran, and the verdict."""

    def __init__(self) -> None:
        self._last_printed_sequence = 0

    def publish_state(self, journal: Journal) -> None:
        (run,) = list_runs(journal)
        entries: list[DemoEntry] = journal.list_entries(
            NodeEnded, ReviewCompleted, RoundEnded, after_sequence=self._last_printed_sequence
        )
        for entry in entries:
            for line in _format_entry(run, entry):
                print_text(line)
            self._last_printed_sequence = entry.sequence


def _format_entry(run: Run, entry: DemoEntry) -> Iterator[str]:
    label_suffix = " (scripted)" if run.start_event.model_script else ""
    match entry.event:
        case NodeEnded(node_id="code", outcome=outcome):
            yield click.style(f"\nRound {entry.path.partition('@')[2]}", bold=True)
            yield _format_row(f"coder{label_suffix}", f'"{outcome.output}"')
        case ReviewCompleted(decision=decision, summary=summary):
            approval = "I approve. " if decision == "APPROVED" else ""
            yield _format_row(f"reviewer{label_suffix}", f'"{approval}{summary}"')
        case RoundEnded(snapshot=snapshot, verdict=str(verdict)):
            latest_records = {
                record.name: record
                for record in build_report(run).records
                if record.tree == snapshot.tree
            }
            for record in latest_records.values():
                yield from _format_command_record(record)
            yield _format_row("verdict", verdict, VERDICT_COLOURS[verdict])


def _format_command_record(record: CommandRecord) -> Iterator[str]:
    status, colour = ("✓ passed", "green") if record.passed else ("✗ FAILED", "red")
    yield _format_row(f"Proofbot ran {record.name}", f"{status} (exit {record.exit_code})", colour)
    for line in record.output.splitlines():
        if line.startswith(FAILURE_LINE_PREFIXES):
            yield _format_row("", line.partition(" (")[0])


def _format_row(label: str, text: str, colour: str | None = None) -> str:
    width = max(shutil.get_terminal_size().columns - LABEL_WIDTH, 20)
    lines = textwrap.wrap(escape_control_characters(text), width, max_lines=8)
    body = click.style(f"\n{' ' * LABEL_WIDTH}".join(lines), colour, bold=bool(colour))
    return f"  {escape_control_characters(label):{LABEL_WIDTH - 2}}{body}"
