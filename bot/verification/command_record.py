"""Converts the result of a sandboxed command to the record that a journal stores."""

from copy import replace

from bot.masking import mask_secrets
from bot.sandbox.command import EXIT_START_FAILED, CommandResult
from bot.verification.results import CommandRecord
from bot.workspace.failure import SetupFailure

MAX_OUTPUT_CHARS = 6000


def build_command_record(template: CommandRecord, result: CommandResult) -> CommandRecord:
    """Return `template` with the exit status, duration and masked output of `result`."""
    output = mask_secrets(result.output)
    return replace(
        template,
        # Tests often skip or fall back when their service is down, so success is no evidence.
        exit_code=result.exit_code or (EXIT_START_FAILED if result.service_failure else 0),
        summary=mask_secrets(template.summary or result.service_failure),
        seconds=round(result.duration_sec, 3),
        output=f"[…]{output[-MAX_OUTPUT_CHARS:]}" if len(output) > MAX_OUTPUT_CHARS else output,
        timed_out=result.timed_out,
    )


def build_setup_record(failure: SetupFailure, tree: str) -> CommandRecord:
    template = CommandRecord("setup", "setup", failure.command, tree, 0, summary=failure.summary)
    return build_command_record(template, failure.result)
