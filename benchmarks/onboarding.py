"""Usage: python -m benchmarks.onboarding DIRECTORY [NAME]...

Measures how many repositories Proofbot approves with the unedited output of `proofbot init`.
"""

import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.results import format_table_row
from benchmarks.trial import NON_SOURCE_PATTERN, Trial, create_environment, format_cause_cell
from bot.formatting import format_duration

HEADER = ("Repository", "Verdict", "Tests", "`init`", "`verify`", "Broken source", "Cause")
# Deliberately independent of the fault injection that `init` itself uses.
SOURCE_PATTERN = re.compile(r".*\.(py|[cm]?[jt]sx?|go|rs|java|kt|rb|c|cc|cpp)")


@dataclass(frozen=True)
class RepositoryResult:
    name: str
    verdict: str
    test_count: int
    init_sec: float
    verify_sec: float = 0
    broken_verdict: str = ""
    cause: str = ""

    @property
    def is_success(self):
        return self.verdict == "APPROVED" and self.test_count > 0

    @property
    def cells(self):
        durations = map(format_duration, (self.init_sec, self.verify_sec))
        cause = format_cause_cell(self.cause)
        test_count = f"{self.test_count:,}"
        return self.name, self.verdict, test_count, *durations, self.broken_verdict, cause


class OnboardingTrial(Trial):
    def measure_repository(self):
        name = self.checkout.name
        init_sec = self.run_init()
        self.commit_changes()
        report, verify_sec = self._run_verify()
        if not report.get("verdict"):
            return RepositoryResult(name, "error", 0, init_sec, cause=report["error"] or "")
        counts = [record["tests"] for record in report["receipts"] if record["tests"]]
        test_count = sum(count["passed"] + count["failed"] for count in counts)
        broken_verdict = self._verify_broken_source() if report["verdict"] == "APPROVED" else ""
        cause = " ".join(report["reasons"])
        return RepositoryResult(
            name, report["verdict"], test_count, init_sec, verify_sec, broken_verdict, cause
        )

    def _verify_broken_source(self):
        for name in self.run_git("ls-files", "-z").split("\0"):
            path = self.checkout / name
            is_source = SOURCE_PATTERN.fullmatch(name) and not NON_SOURCE_PATTERN.search(name)
            if is_source and not path.is_symlink():
                path.write_bytes(b"syntax ) error (\n" + path.read_bytes())
        self.commit_changes()
        return self._run_verify()[0].get("verdict") or "error"

    def _run_verify(self):
        return self.run_recipe("verify", "HEAD")


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1)
@click.option("--jobs", default=1, type=click.IntRange(1), help="Repositories at a time.")
@click.option("--repair", is_flag=True, help="Pass ANTHROPIC_* on, which enables the repair agent.")
@click.option(
    "--output-directory",
    type=click.Path(file_okay=False, path_type=Path, resolve_path=True),
    help="Keeps the copies, their logs and Proofbot's state. The default is a new temporary one.",
)
def main(directory, names, jobs, repair, output_directory):
    """Run `init` and `verify` on a copy of each git checkout in DIRECTORY, or of those named."""
    output_directory = output_directory or Path(tempfile.mkdtemp(prefix="proofbot-onboarding-"))
    env = create_environment(output_directory, has_model=repair)

    def measure_copy(name):
        checkout = shutil.copytree(directory / name, output_directory / name, symlinks=True)
        trial = OnboardingTrial(checkout, env, output_directory / f"{name}.log")
        result = trial.measure_repository()
        click.echo(format_table_row(result.cells), err=True)
        return result

    names = names or sorted(path.parent.name for path in directory.glob("*/.git"))
    with ThreadPoolExecutor(jobs) as executor:
        results = list(executor.map(measure_copy, names))
    rows = [HEADER, ["---"] * len(HEADER), *(result.cells for result in results)]
    click.echo("\n".join(map(format_table_row, rows)))
    success_count = sum(result.is_success for result in results)
    false_approval_count = sum(result.broken_verdict == "APPROVED" for result in results)
    click.echo(f"\nApproved with test counts: {success_count} of {len(results)}.")
    click.echo(f"False approvals: {false_approval_count}. Logs: {output_directory}")


if __name__ == "__main__":
    main()
