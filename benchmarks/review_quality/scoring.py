"""The result of one case, and the table and totals of all cases."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from benchmarks.results import format_table_row
from benchmarks.trial import format_cause_cell
from bot.engine.report import Report
from bot.formatting import format_duration

HEADER = ("Case", "Kind", "Verdict", "Caught", "Blocked", "Cost", "Time", "Error")


@dataclass(frozen=True)
class CaseResult:
    """`caught_ids` are the ids of the findings in `report` that are true catches."""

    name: str
    is_regression: bool
    report: Report | None = None
    duration_sec: float = 0
    caught_ids: Collection[str] = ()
    error: str = ""

    @property
    def is_caught(self) -> bool:
        return bool(self.caught_ids) and not self.error

    @property
    def is_blocked(self) -> bool:
        """A regression must be blocked for its defect. A control is blocked unless approved."""
        if not self.is_regression:
            return bool(self.error) or self.report.verdict != "APPROVED"
        return (
            self.is_caught
            and self.report.verdict == "CHANGES_REQUESTED"
            and any(
                finding.is_blocking and finding.id in self.caught_ids
                for finding in self.report.findings
            )
        )

    @property
    def cost_usd(self) -> float:
        return self.report.usage.cost_usd if self.report else 0

    @property
    def cells(self) -> Sequence[str]:
        return (
            self.name,
            "regression" if self.is_regression else "control",
            "error" if self.error else self.report.verdict,
            _format_boolean(self.is_caught) if self.is_regression else "",
            _format_boolean(self.is_blocked),
            f"${self.cost_usd:.2f}",
            format_duration(self.duration_sec),
            format_cause_cell(self.error),
        )


def find_run_error(report: Report) -> str:
    """Return why `report` does not measure the reviewer, or an empty string if it does."""
    if report.status != "completed" or not report.verdict:
        return report.error or report.waiting_for or f"No verdict: the run is {report.status}."
    for record in report.records:
        if record.kind == "setup" or (record.kind == "check" and not record.started):
            return f"Cannot run {record.name}: {record.summary or record.command}"
    return ""


def format_results(results: Sequence[CaseResult]) -> Iterator[str]:
    """Yield the lines of the Markdown table and of the totals."""
    yield from map(format_table_row, [HEADER, ["---"] * len(HEADER)])
    yield from (format_table_row(result.cells) for result in results)
    regressions = [result for result in results if result.is_regression]
    controls = [result for result in results if not result.is_regression]
    yield ""
    yield _format_rate("Regressions caught", [result.is_caught for result in regressions])
    yield _format_rate("Caught and blocked", [result.is_blocked for result in regressions])
    yield _format_rate("Controls blocked", [result.is_blocked for result in controls])
    yield _format_rate("Errors", [bool(result.error) for result in results])
    yield f"Cost: ${sum(result.cost_usd for result in results):.2f}"
    yield f"Time: {format_duration(sum(result.duration_sec for result in results))}"


def _format_rate(label: str, outcomes: Sequence[bool]) -> str:
    percentage = f", {sum(outcomes) / len(outcomes):.0%}" if outcomes else ""
    return f"{label}: {sum(outcomes)} of {len(outcomes)}{percentage}"


def _format_boolean(value: bool) -> str:
    return "Yes" if value else "No"
