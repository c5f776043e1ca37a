"""The types of benchmark results, and their Markdown tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

# The factor by which a duration may exceed linear growth, to allow for noise.
TOLERANCE = 1.25


@dataclass(frozen=True)
class ComparisonRow:
    """A comparison with a peer. `target` is the maximum ratio of `value` to `peer_value`."""

    HEADER: ClassVar = ("Work", "Proofbot", "Peer", "Ratio", "Target")

    label: str
    unit: str
    value: float
    peer: str
    peer_value: float
    target: float | None = None

    @property
    def cells(self) -> Sequence[str]:
        ratio = self.value / self.peer_value
        target = _format_target(f"{self.target}", ratio <= self.target) if self.target else ""
        peer_cell = f"{self.peer}: {format_quantity(self.peer_value, self.unit)}"
        return self.label, format_quantity(self.value, self.unit), peer_cell, f"{ratio:.2f}", target


@dataclass(frozen=True)
class CountRow:
    HEADER: ClassVar = ("Count", "Proofbot", "Peer", "Target")

    label: str
    value: str
    peer_value: str = ""
    target: str = ""
    is_met: bool = True

    @property
    def cells(self) -> Sequence[str]:
        return (
            self.label,
            self.value,
            self.peer_value,
            self.target and _format_target(self.target, self.is_met),
        )


@dataclass(frozen=True)
class ScalingRow:
    """The durations of one workload at two input sizes."""

    HEADER: ClassVar = ("Work", "Sizes", "Small", "Large", "Growth", "Target")

    label: str
    unit: str
    sizes: Sequence[int]
    durations_sec: Sequence[float]

    @property
    def cells(self) -> Sequence[str]:
        small_size, large_size = self.sizes
        small_sec, large_sec = self.durations_sec
        target = _format_target(
            f"{large_size / small_size:g}",
            large_sec / small_sec <= large_size / small_size * TOLERANCE,
        )
        times = (format_quantity(duration_sec, "s") for duration_sec in self.durations_sec)
        sizes = f"{small_size:,} and {large_size:,} {self.unit}"
        return self.label, sizes, *times, f"{large_sec / small_sec:.1f}", target


type ResultRow = ComparisonRow | CountRow | ScalingRow


def format_quantity(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value = value * 1000
        unit = "ms"
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()


def format_tables(rows: Sequence[ResultRow]) -> Iterator[str]:
    for row_type in (ComparisonRow, CountRow, ScalingRow):
        if cells := [row.cells for row in rows if isinstance(row, row_type)]:
            lines = [row_type.HEADER, ["---"] * len(row_type.HEADER), *cells]
            yield "\n".join(map(format_table_row, lines)) + "\n"


def format_table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _format_target(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"
