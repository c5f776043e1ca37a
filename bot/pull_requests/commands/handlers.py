"""Executes one command from a collaborator's comment."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import get_args

from bot.engine.budget.ledger import Ledger, MonthlySpend
from bot.engine.configuration.plan import SETUP_DESCRIPTION, SETUP_RECIPE
from bot.engine.control import ControlAction, RunControl, build_control_events
from bot.engine.report_builder import build_report
from bot.engine.run import Run, list_runs
from bot.errors import InputError
from bot.github.markdown import format_code_span, truncate_end
from bot.github.models import Comment
from bot.github.slash_commands import SlashCommand, find_closest_command
from bot.journal.dates import format_utc_date
from bot.pull_requests.event_batch import EventBatch, convert_permanent_errors
from bot.pull_requests.events import CheckOverridden
from bot.pull_requests.rendering.replies import (
    render_help,
    render_rejection,
    render_status,
    render_usage,
)
from bot.pull_requests.rendering.summary import CheckOverride
from bot.pull_requests.run_request import StartRequest, require_unchanged_head
from bot.pull_requests.state import PullRequestState
from bot.recipe.catalog import find_recipe, list_recipe_names
from bot.recipe.load import compile_recipe
from bot.verification.events import FindingDismissed
from bot.verification.evidence import collect_evidence

# GitHub's timestamps have a resolution of one second, and its clock differs from the host's.
MAX_CLOCK_SKEW_SEC = 2
# If several runs accept an action, the runs that pass its filter are preferred.
PREFERRED_RUN_FILTERS: Mapping[ControlAction, Callable[[Run], bool]] = frozendict(
    {
        "tell": lambda run: any(request.kind == "question" for request in run.open_input_requests),
        "resume": lambda run: run.status == "paused",
        "pause": lambda run: run.status != "paused",
    }
)


@dataclass(frozen=True)
class CommandHandler:
    """Handles `command`, which is at `command_index` in `comment` on `issue_number`."""

    batch: EventBatch
    ledger: Ledger
    issue_number: int
    comment: Comment
    command_index: int
    command: SlashCommand

    def execute_command(self) -> None:
        """Add the command's events to `batch`, or a reply with the reason for rejecting it."""
        handlers: dict[str, Callable[[], None]] = {
            "help": self._handle_help,
            "status": self._handle_status,
            "usage": self._handle_usage,
            "dismiss": self._handle_dismiss,
            "override": self._handle_override,
            **{action: partial(self._handle_control, action) for action in get_args(ControlAction)},
        }
        try:
            with convert_permanent_errors():
                # Any other name, such as `review`, is a recipe.
                handlers.get(self.command.name, self._handle_recipe_command)()
        except InputError as error:
            self._queue_reply(render_rejection(str(error)))

    @property
    def _deduplication_key(self) -> str:
        return f"{self.comment.key}/{self.command_index}"

    def _queue_reply(self, body: str) -> None:
        marker = f"answer:{self._deduplication_key}"
        self.batch.queue_comment(marker, self.issue_number, body, self.comment)

    def _handle_recipe_command(self) -> None:
        inputs, text = self.command.parse_arguments()
        try:
            with convert_permanent_errors():
                self._start_recipe(inputs, text)
        except InputError as error:
            self.batch.start_errors.append(error)
            raise

    def _start_recipe(self, inputs: Mapping[str, str], text: str) -> None:
        command_name, comment = self.command.name, self.comment
        files = self.batch.issue_context.get_trusted_files(self.batch.journal)
        recipe_names = [*list_recipe_names(files), SETUP_RECIPE]
        if recipe := next((name for name in recipe_names if name.lower() == command_name), None):
            request = StartRequest(
                self._deduplication_key, recipe, comment.author, inputs, text, comment.created_at
            )
            self.batch.enqueue_run(request, "command")
        else:
            unknown_name = format_code_span(truncate_end(command_name, 80))
            closest_name = find_closest_command(command_name, recipe_names)
            suggestion = format_code_span(f"/proofbot {closest_name}")
            self._queue_reply(f"There is no command {unknown_name}. Did you mean {suggestion}?")

    def _handle_control(self, action: ControlAction) -> None:
        runs, text = list_runs(self.batch.journal), self.command.argument_text
        first_argument, *remainder = text.split(maxsplit=1) or [""]
        if named_runs := [run for run in runs if run.id == first_argument.strip("`")]:
            runs, text = named_runs, "".join(remainder)
        if action in ("approve", "deny"):
            text = "".join(text.split()[:1]).strip("`")
        elif action != "tell":
            text = ""
        run = self._select_run(runs, action, text)
        if action == "approve" and not text:
            self._require_no_newer_approval_request(run)
        self.batch.apply_control(run, RunControl(run.id, action, text, self.comment.author))

    def _select_run(self, runs: list[Run], action: ControlAction, text: str) -> Run:
        """Return the target of `action`. Raise InputError if `runs` is empty or ambiguous."""
        if not runs:
            raise InputError(f"Nothing has run here, so there is nothing to {action}.")
        eligible_runs = [
            run
            for run in runs
            if _can_apply_control(run, RunControl(run.id, action, text, self.comment.author))
        ]
        if action == "retry":
            candidates = eligible_runs[-1:]
        else:
            preferred_runs = list(filter(PREFERRED_RUN_FILTERS.get(action), eligible_runs))
            candidates = preferred_runs or eligible_runs
        if len(candidates) > 1:
            choices = ", ".join(f"{run.id} ({run.plan.recipe.name})" for run in candidates)
            raise InputError(f"Specify a run id after `{action}`. It could be {choices}.")
        # If no run accepts the action, applying it to the newest run raises a specific error.
        return (candidates or [run for run in runs if not run.end_entry] or runs)[-1]

    def _require_no_newer_approval_request(self, run: Run) -> None:
        """Raise InputError if `run` has a request that the comment's author cannot have seen."""
        for entry in run.open_input_request_entries:
            if entry.timestamp > self.comment.created_at + MAX_CLOCK_SKEW_SEC:
                raise InputError(
                    f"Approval request {entry.event.id} was opened after this was written. "
                    "Read it, and specify its id after `approve`."
                )

    def _handle_dismiss(self) -> None:
        findings = collect_evidence(self.batch.journal, "", "").findings
        first_argument, *reason = self.command.argument_text.split(maxsplit=1) or [""]
        finding_id = first_argument.strip("`").lower()
        if finding_id not in findings:
            open_ids = ", ".join(finding.id for finding in findings.values() if finding.is_open)
            hint = f"The open findings are {open_ids}." if open_ids else "No finding is open."
            raise InputError(f"Specify a finding id after `dismiss`. {hint}")
        self.batch.add_events(FindingDismissed(finding_id, self.comment.author, "".join(reason)))

    def _handle_override(self) -> None:
        pull = self.batch.issue_context.find_pull_request(self.batch.journal)
        if pull is None:
            raise InputError("Only a pull request has a check to override.")
        author, reason = self.comment.author, self.command.argument_text
        if not reason:
            raise InputError("Specify a reason after `override`. It is shown with your name.")
        # GitHub reports the push time per repository, not per branch. That test is unnecessary
        # if the head already had a check run when the comment was written.
        requested_at = self.comment.created_at
        state = PullRequestState.from_journal(self.batch.journal)
        if pull.is_from_fork or not state.has_check_run_at(pull.head_sha, requested_at + 1):
            request = StartRequest(
                self._deduplication_key, "", author, text=reason, requested_at=requested_at
            )
            require_unchanged_head(pull, request)
        self.batch.add_events(CheckOverridden(CheckOverride(author, reason, pull.head_sha)))

    def _handle_status(self) -> None:
        runs = list_runs(self.batch.journal)
        active_runs = [run for run in runs if not run.end_entry]
        self._queue_reply(render_status([build_report(run) for run in active_runs or runs[-1:]]))

    def _handle_usage(self) -> None:
        month = format_utc_date(time.time())[:7]
        reservations = self.ledger.get_reservations(month).values()
        self._queue_reply(render_usage(MonthlySpend.from_reservations(month, reservations)))

    def _handle_help(self) -> None:
        files = self.batch.issue_context.get_trusted_files(self.batch.journal)
        descriptions = dict.fromkeys(list_recipe_names(files), "")
        for name in descriptions:
            with suppress(InputError):
                plan = compile_recipe(find_recipe(name, files), files)
                descriptions[name] = plan.recipe.description
        self._queue_reply(render_help({SETUP_RECIPE: SETUP_DESCRIPTION} | descriptions))


def _can_apply_control(run: Run, control: RunControl) -> bool:
    if run.cancel_request and not run.end_entry:
        return False
    try:
        build_control_events(run, control)
    except InputError:
        return False
    return True
