"""Describes proofs in Markdown that is also readable at a terminal."""

from collections.abc import Iterator, Sequence
from copy import replace

from bot.config.settings import Config
from bot.environment.config_file import OmittedConfig
from bot.formatting import format_count, format_duration
from bot.proof.results import CheckProof, Proof
from bot.proof.search import OmittedLinter, Selection
from bot.verification.change_scope import PLACEHOLDER_COMMAND
from bot.verification.descriptions import describe_failure
from bot.verification.results import CommandRecord

MAX_OUTPUT_LINES = 15
MAX_COMMAND_CHARS = 100
MAX_LISTED_CI_STEPS = 12
NO_TESTS_MESSAGE = "No tests were found."
NO_CHECK_MESSAGE = (
    "The config has no check, so Proofbot cannot approve anything by running it. "
    "Add a test command under `checks`."
)


def format_selection(selection: Selection, omitted_ci_steps: Sequence[str]) -> str:
    sections = []
    if selection.proof:
        sections.append(f"From {', '.join(dict.fromkeys(selection.origins))}:")
        sections.append(format_proof(selection.proof))
    elif not selection.failed_projects:
        sections.append(NO_TESTS_MESSAGE)
    if selection.omitted_linters:
        sections.append("Written as a comment:")
        sections.append(_format_list(list(map(_describe_linter, selection.omitted_linters))))
    for proofs in selection.failed_projects:
        sections.append("Not proved, and written as a comment:")
        sections.append(format_proof(proofs[0]))
    if not selection.proof:
        sections.append(NO_CHECK_MESSAGE)
    if omitted_ci_steps:
        sections.append("CI also does this, which the config omits:")
        sections.append(_format_list(omitted_ci_steps, MAX_LISTED_CI_STEPS))
    return "\n\n".join(sections)


def format_placeholders(config: Config) -> str:
    return "\n\n".join(
        f"`{check.name}` is a placeholder. Changes to its `paths` are not approved until you "
        "give it a test command, or delete it."
        for check in config.checks
        if check.run == PLACEHOLDER_COMMAND
    )


def format_proof(proof: Proof) -> str:
    """Return a list item per step of `proof`, and the output of a step that failed."""
    failed_records = [check.record for check in proof.checks if check.status == "failed"]
    if proof.setup_failure:
        failed_records = [proof.setup_failure]
    excerpts = map(_format_output_excerpt, failed_records)
    return "\n\n".join(filter(None, [_format_list(list(describe_proof(proof))), *excerpts]))


def describe_proof(proof: Proof) -> Iterator[str]:
    if failure := proof.setup_failure:
        yield f"Setup {describe_failure(failure)}: `{_shorten_command(failure.command)}`"
    elif proof.config.setup or proof.config.tools:
        yield f"Setup took {format_duration(proof.setup_sec)}."
    yield from map(_describe_check, proof.checks)
    has_all_results = len(proof.checks) == len(proof.config.checks)
    if has_all_results and not any(check.is_test for check in proof.checks):
        yield "No check runs a known test runner or is named `tests`."


def list_omitted_configs(selection: Selection) -> list[OmittedConfig]:
    return [
        *(
            OmittedConfig(
                f"Omitted: {_describe_linter(linter)}", replace(linter.config, tools=(), env={})
            )
            for linter in selection.omitted_linters
        ),
        *(
            OmittedConfig(f"Not proved: {' '.join(describe_proof(proofs[0]))}", proofs[0].config)
            for proofs in selection.failed_projects
        ),
    ]


def _describe_linter(linter: OmittedLinter) -> str:
    if check_proof := linter.check_proof:
        return _describe_check(check_proof)
    return f"`{linter.config.checks[0].name}` could not be installed."


def _describe_check(check: CheckProof) -> str:
    record, tests = check.record, check.record.tests
    subject, duration = f"`{record.name}`", format_duration(record.seconds)
    match check.status:
        case "proved" if check.is_test:
            count = format_count(tests.passed, "test") if tests else "without test counts"
            skipped = f" ({tests.skipped:,} skipped)" if tests and tests.skipped else ""
            return f"{subject} passes {count}{skipped} in {duration}, and fails on broken source."
        case "proved":
            return f"{subject} passes in {duration}."
        case "failing-tests":
            passed_count = format_count(tests.passed if tests else 0, "test")
            return (
                f"{subject} passes {passed_count} in {duration}, but "
                f"{describe_failure(record, max_names=20)}. Nothing is approved until they pass."
            )
        case "failed":
            return f"{subject} {describe_failure(record)} on the unchanged code."
        case "no-tests":
            return f"{subject} (`{_shorten_command(record.command)}`) executes no test."
        case "ignores-source":
            command = _shorten_command(record.command)
            return f"{subject} (`{command}`) passes even when the source is broken."
        case "inconclusive":
            return (
                f"{subject} passes, but is not proved: with the code broken, its setup, sandbox or "
                "a service failed for another reason."
            )
        case "rewrites-files":
            return f"{subject} rewrites tracked files."


def _format_output_excerpt(record: CommandRecord) -> str:
    lines = record.output.strip().splitlines()[-MAX_OUTPUT_LINES:]
    indented_lines = "\n".join(f"    {line}" for line in lines)
    return indented_lines and f"The output of `{record.name}` ends with:\n\n{indented_lines}"


def _format_list(items: Sequence[str], max_count: int | None = None) -> str:
    lines = [f"- {item}" for item in items[:max_count]]
    if len(items) > len(lines):
        lines.append(f"- and {len(items) - len(lines)} more")
    return "\n".join(lines)


def _shorten_command(command: str) -> str:
    text = " ".join(command.split())
    return text if len(text) <= MAX_COMMAND_CHARS else f"{text[:MAX_COMMAND_CHARS]}…"
