"""`proofbot doctor`: prints the results of the health checks."""

import os
import textwrap
from pathlib import Path

import click

from bot.onboarding.diagnostics import HealthCheckResult, run_health_checks
lazy from bot.cli.proof import prove_existing_config

STATUS_COLOURS = frozendict(ok="green", warn="yellow", fail="red")


@click.command("doctor")
@click.option(
    "--prove", is_flag=True, help="Also run the checks, and test that they fail on broken source."
)
@click.pass_context
def diagnose_setup(context: click.Context, prove: bool) -> None:
    """Report missing requirements and how to fix them. Exits with 1 if a check fails."""
    has_failure = False
    for result in run_health_checks(Path.cwd(), os.environ):
        has_failure |= _print_result(result)
    if prove:
        has_failure |= _print_result(prove_existing_config(Path.cwd()))
    context.exit(int(has_failure))


def _print_result(result: HealthCheckResult) -> bool:
    """Print `result`, and return whether it is a failure."""
    component, status, detail = result
    status_label = click.style(f"{status:<5}", fg=STATUS_COLOURS[status])
    line = f"{status_label}{component:<11}{textwrap.indent(detail, ' ' * 16).lstrip()}"
    click.echo(line, color=False if os.environ.get("NO_COLOR") else None)
    return status == "fail"
