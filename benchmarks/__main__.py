"""Usage: python -m benchmarks [NAME]...

Installs Proofbot and its peers, runs the benchmarks, and prints the results as Markdown.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import click
import platformdirs

from benchmarks import (
    agent_loop,
    app,
    cold_install,
    engine,
    environments,
    idle,
    repositories,
    review,
    storage,
)
from benchmarks.harness import Harness
from benchmarks.results import ResultRow, format_table_row, format_tables

BENCHMARKS = frozendict(
    {
        "review": review.measure_small_review,
        "large-review": review.measure_large_review,
        "turns": agent_loop.measure_shell_turns,
        "cache": agent_loop.measure_prompt_cache,
        "engine": engine.measure_node_overhead,
        "start": idle.measure_startup,
        "quiet-day": idle.measure_idle_polling,
        "repository": repositories.measure_large_repository,
        "diff": repositories.measure_large_diff,
        "thread": repositories.measure_long_thread,
        "journal": storage.measure_long_journal,
        "runs": storage.measure_many_runs,
        "app": app.measure_app_load,
    }
)
# The only benchmark that needs the package index.
INSTALL_BENCHMARK = "install"
# Runs a command in a network namespace that has only loopback.
UNSHARE_COMMAND = ("unshare", "--net", "--map-root-user")
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*BENCHMARKS, INSTALL_BENCHMARK]))
@click.option("--repetitions", default=5, type=click.IntRange(1), show_default=True)
@click.option("--python", default=sys.executable, help="3.15 or later: a version or a path.")
@click.option(
    "--home",
    type=click.Path(path_type=Path, resolve_path=True),
    default=platformdirs.user_cache_path("proofbot-benchmarks") / sys.implementation.cache_tag,
    help="The directory for the virtual environments.",
)
@click.option("--isolated", is_flag=True, hidden=True)
def main(names: tuple[str, ...], repetitions: int, python: str, home: Path, isolated: bool) -> None:
    """Run the named benchmarks, or all of them."""
    names = names or (*BENCHMARKS, INSTALL_BENCHMARK)
    harness = Harness(home, repetitions)
    os.environ["PROOFBOT"] = str(home / "proofbot/bin/proofbot")
    if isolated:
        _enable_loopback()
    else:
        environments.install_environments(home, python)
        if INSTALL_BENCHMARK in names:
            _print_results(cold_install.measure_cold_install(harness))
        probe = subprocess.run(f"{' '.join(UNSHARE_COMMAND)} true", shell=True, check=False)
        if probe.returncode == 0:
            os.execvp(UNSHARE_COMMAND[0], [*UNSHARE_COMMAND, *sys.orig_argv, "--isolated"])
        click.echo("Without `unshare`, the peers are not isolated from the network.", err=True)
    _print_results(
        row for name in names if name != INSTALL_BENCHMARK for row in BENCHMARKS[name](harness)
    )


def _print_results(results: Iterable[ResultRow]) -> None:
    """Print each row to stderr as it is measured, then all tables to stdout."""
    rows = []
    for row in results:
        click.echo(format_table_row(row.cells), err=True)
        rows.append(row)
    for table in format_tables(rows):
        click.echo(table)
    click.echo(f"Load average of the last five minutes: {os.getloadavg()[1]:.1f}", err=True)


def _enable_loopback() -> None:
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


main()
