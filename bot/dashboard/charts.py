"""Computes chart geometry for the templates to draw. All coordinates are percentages."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bot.bots.status_report import MilestoneSummary

GRID_LINE_COUNT = 4
MAX_LABELS = 5
BAR_WIDTH_RATIO = 0.72
AXIS_STEP_FACTORS = (1, 2, 3, 4, 5, 6, 8, 10)


@dataclass(frozen=True)
class TrendPoint:
    x: float
    y: float
    timestamp: float
    value: float


@dataclass(frozen=True)
class TrendChart:
    """`grid` maps the y coordinate of each grid line to its label."""

    points: list[TrendPoint]
    target_y: float
    grid: dict[float, str]


@dataclass(frozen=True)
class Bar:
    label: str
    formatted_amount: str
    center_x: float
    height: float
    has_axis_label: bool


@dataclass(frozen=True)
class BarChart:
    """`grid` maps the height of each grid line to its label."""

    bars: list[Bar]
    bar_width: float
    grid: dict[float, str]


def build_trend_chart(milestone: MilestoneSummary) -> TrendChart | None:
    """Return a line chart of the measurements of `milestone`, or None if none has a value."""
    samples = [
        (measurement.measured_at, measurement.value)
        for measurement in milestone.measurements
        if measurement.value is not None
    ]
    if not samples:
        return None
    timestamps, values = zip(*samples, strict=True)
    start, end = min(timestamps), max(timestamps)
    low, high = min(*values, milestone.threshold), max(*values, milestone.threshold)
    points = [
        TrendPoint(
            x=_scale_to_percent(timestamp, start, end),
            y=_scale_to_percent(value, high, low),
            timestamp=timestamp,
            value=value,
        )
        for timestamp, value in samples
    ]
    grid_values = (low, low / 2 + high / 2, high)
    grid = {_scale_to_percent(value, high, low): f"{value:.5g}" for value in grid_values}
    return TrendChart(points, _scale_to_percent(milestone.threshold, high, low), grid)


def build_bar_chart(
    amounts: Mapping[str, float], format_amount: Callable[[float], str]
) -> BarChart:
    """Return one bar per entry of `amounts`, which must be non-empty and non-negative."""
    step = _round_up_axis_step(max(*amounts.values(), 0.01 * GRID_LINE_COUNT) / GRID_LINE_COUNT)
    axis_max = step * GRID_LINE_COUNT
    slot_width = 100 / len(amounts)
    label_interval = math.ceil(len(amounts) / MAX_LABELS)
    bars = [
        Bar(
            label=label,
            formatted_amount=format_amount(amount),
            center_x=slot_width * (index + 0.5),
            height=100 * amount / axis_max,
            has_axis_label=index % label_interval == label_interval // 2,
        )
        for index, (label, amount) in enumerate(amounts.items())
    ]
    grid = {
        100 * index / GRID_LINE_COUNT: format_amount(step * index)
        for index in range(GRID_LINE_COUNT + 1)
    }
    return BarChart(bars, slot_width * BAR_WIDTH_RATIO, grid)


def _scale_to_percent(value: float, start: float, end: float) -> float:
    return round(100 * (value - start) / (end - start), 2) if end != start else 50


def _round_up_axis_step(step: float) -> float:
    """Round `step` up to a power of ten times one of AXIS_STEP_FACTORS."""
    magnitude = 10.0 ** math.floor(math.log10(step))
    return next(magnitude * factor for factor in AXIS_STEP_FACTORS if magnitude * factor >= step)
