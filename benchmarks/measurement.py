"""Measures the wall time and peak memory of workloads that run in subprocesses."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import psutil

from benchmarks.results import ScalingRow

type Workload = Callable[[], object]


def measure_duration(workload: Workload) -> float:
    started_at = time.perf_counter()
    workload()
    return time.perf_counter() - started_at


def measure_median_durations(repetitions: int, *workloads: Workload) -> list[float]:
    """Return each workload's median seconds. They are interleaved to spread noise evenly."""
    rounds = [[measure_duration(workload) for workload in workloads] for _ in range(repetitions)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def measure_scaling(
    unit: str, sizes: Sequence[int], measure_size: Callable[[int], Mapping[str, float]]
) -> Iterator[ScalingRow]:
    """Yield a row per workload. `measure_size` returns the seconds by label for one input size."""
    small, large = map(measure_size, sizes)
    for label in small:
        yield ScalingRow(label, unit, sizes, (small[label], large[label]))


def measure_peak_memory_mb(workload: Workload) -> float:
    """Return the peak total RSS of the processes that `workload` starts.

    Sampling slows the workload down, so this run must not be timed.
    """
    peak_bytes = 0
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(workload)
        while wait([future], 0.005).not_done:
            # Exclude the git processes of the fake GitHub server.
            children = psutil.Process().children()
            peak_bytes = max(peak_bytes, sum(_get_tree_rss(child, "git") for child in children))
        future.result()
    return peak_bytes / 1e6


def _get_tree_rss(process: psutil.Process, excluded_name: str) -> int:
    """Return the RSS of `process` and its descendants. A shared page counts once for each."""
    total = 0
    with suppress(psutil.Error):
        if (name := process.name()) == excluded_name:
            return 0
        total = process.memory_info().rss
        for child in process.children(recursive=True):
            with suppress(psutil.Error):
                # Between vfork and exec, a child reports its parent's memory as its own.
                total += child.memory_info().rss if child.name() != name else 0
    return total
