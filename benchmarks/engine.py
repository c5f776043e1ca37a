"""Compares the engine's overhead with LangGraph's, using no-op nodes on SQLite."""

import statistics
from collections.abc import Iterator

from benchmarks.harness import PROGRAMS_DIRECTORY, Fixture, Harness
from benchmarks.results import ComparisonRow, ResultRow, ScalingRow
from tests.support.samples import PASSING_REPOSITORY, Json, make_command, make_parallel, make_repeat

MAX_LOOP_ITERATIONS = 100
BRANCH_COUNT = 50


def measure_node_overhead(harness: Harness) -> Iterator[ResultRow]:
    sizes = (100, 10_000)
    totals = []
    with harness.create_fixture() as fixture:
        fixture.cli_process.commit_files(PASSING_REPOSITORY)
        for count, repetitions in zip(sizes, (harness.repetitions, 1), strict=True):
            proofbot_sec, peer_sec = _compare_engines(
                fixture, repetitions, make_loop(count), "loop", count
            )
            label = f"One durable node, in a loop of {count:,}"
            yield ComparisonRow(
                label, "s", proofbot_sec / count, "LangGraph", peer_sec / count, 0.5
            )
            totals.append(proofbot_sec)
        yield ScalingRow("A loop, engine only", "rounds", sizes, totals)

        parallel_node = make_parallel(
            "all", *(make_command(f"node-{index}", "true") for index in range(BRANCH_COUNT))
        )
        proofbot_sec, peer_sec = _compare_engines(
            fixture, harness.repetitions, parallel_node, "fan", BRANCH_COUNT
        )
        yield ComparisonRow(
            f"Fan-out of {BRANCH_COUNT}", "s", proofbot_sec, "LangGraph", peer_sec, 0.5
        )


def make_loop(iteration_count: int) -> Json:
    """Return nested loops that run one node `iteration_count` times, as one loop has a limit."""
    inner = make_repeat(
        make_command("node", "true"),
        max_iterations=MAX_LOOP_ITERATIONS,
        on_max_iterations="continue",
    )
    return make_repeat(
        inner,
        max_iterations=iteration_count // MAX_LOOP_ITERATIONS,
        on_max_iterations="continue",
        id="outer",
    )


def measure_engine_duration(fixture: Fixture, node: Json) -> float:
    program = PROGRAMS_DIRECTORY / "proofbot_engine.py"
    return float(
        fixture.run_program("proofbot", "python", program, fixture.cli_process.write_recipe(node))
    )


def _compare_engines(
    fixture: Fixture, repetitions: int, node: Json, shape: str, count: int
) -> list[float]:
    """Return the median durations of `node` in Proofbot and of `shape` in LangGraph."""
    peer_command = ("langgraph", "python", PROGRAMS_DIRECTORY / "langgraph_engine.py", shape, count)
    pairs = [
        (measure_engine_duration(fixture, node), float(fixture.run_program(*peer_command)))
        for _ in range(repetitions)
    ]
    return [statistics.median(times) for times in zip(*pairs, strict=True)]
