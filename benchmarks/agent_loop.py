"""Compares 50 shell turns of an agent with mini-swe-agent and a bare SDK loop."""

import json
from collections.abc import Callable, Iterator, Sequence

from benchmarks.harness import MODEL, PROGRAMS_DIRECTORY, Fixture, Harness
from benchmarks.measurement import measure_median_durations, measure_peak_memory_mb
from benchmarks.results import ComparisonRow, CountRow, ResultRow
from benchmarks.review import generate_modules
from tests.support.fake_model import ModelCall, call_bash
from tests.support.samples import (
    PASSING_REPOSITORY,
    call_send_message,
    make_parallel,
    make_review,
    make_step,
    submit_approval,
)

TURN_COUNT = 50
# Every fifth turn changes a file, which forces Proofbot to take a snapshot.
SCRIPT = [
    call_bash(f"seq {index}000 {index}300" + ("" if index % 5 else " | tee -a notes.txt"))
    for index in range(1, TURN_COUNT + 1)
]
MIN_CACHE_HIT_RATIO = 0.95
MINI_SWE_AGENT_ENV = {"MSWEA_COST_TRACKING": "ignore_errors", "MSWEA_CONFIGURED": "true"}


def measure_shell_turns(harness: Harness) -> Iterator[ResultRow]:
    with harness.create_fixture(thinking=False) as fixture:
        fixture.cli_process.commit_files(PASSING_REPOSITORY)
        fixture.fake_model.set_script("work", SCRIPT)
        fixture.fake_model.set_script(
            "mini", [*SCRIPT, call_bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")]
        )
        recipe = fixture.cli_process.write_recipe(make_step("work"))
        fixture.run_cli("runs")  # Create the database before timing.

        def run_proofbot() -> None:
            fixture.run_cli("run", recipe)

        def run_mini_swe_agent() -> None:
            options = ("--yolo", "--exit-immediately", "--model", f"anthropic/{MODEL}")
            fixture.run_program(
                "mini-swe-agent", "mini", *options, "--task", "[[mini]] Work.", **MINI_SWE_AGENT_ENV
            )
            fixture.cli_process.run_git("clean", "-fq")

        def run_bare_loop() -> None:
            fixture.run_program(
                "proofbot", "python", PROGRAMS_DIRECTORY / "bare_loop.py", MODEL, "[[work]] Work."
            )
            fixture.cli_process.run_git("clean", "-fq")

        memory_mb, cache_ratios = zip(
            *(
                _measure_resources(fixture, run_agent)
                for run_agent in (run_proofbot, run_mini_swe_agent, run_bare_loop)
            ),
            strict=True,
        )
        times = measure_median_durations(
            harness.repetitions, run_proofbot, run_mini_swe_agent, run_bare_loop
        )
    label = f"{TURN_COUNT} shell turns"
    yield ComparisonRow(f"{label}: time", "s", times[0], "mini-swe-agent", times[1], 0.7)
    yield ComparisonRow(f"{label}: time", "s", times[0], "a bare loop on the SDK", times[2])
    yield ComparisonRow(f"{label}: memory", "MB", memory_mb[0], "mini-swe-agent", memory_mb[1], 0.5)
    yield ComparisonRow(
        f"{label}: memory", "MB", memory_mb[0], "a bare loop on the SDK", memory_mb[2]
    )
    yield _build_cache_row(label, cache_ratios[0], f"mini-swe-agent: {cache_ratios[1]:.1%}")


def measure_prompt_cache(harness: Harness) -> Iterator[ResultRow]:
    with harness.create_fixture() as fixture:
        fixture.cli_process.commit_files(PASSING_REPOSITORY)
        fixture.fake_model.set_script(
            "work", [*SCRIPT[:25], call_send_message("warning", "Go on?"), *SCRIPT[25:]]
        )
        run_id = json.loads(
            fixture.run_cli(
                "run",
                fixture.cli_process.write_recipe(make_step("work")),
                "--json",
                expected_exit_code=3,
            )
        )["id"]
        fixture.run_cli("tell", run_id, "Yes.")
        assert len(fixture.fake_model.calls) > TURN_COUNT
        yield _build_cache_row(
            f"{TURN_COUNT} turns, suspended halfway",
            _compute_cache_hit_ratio(fixture.fake_model.calls),
        )

    with harness.create_fixture() as fixture:
        fixture.cli_process.commit_files(PASSING_REPOSITORY)
        fixture.cli_process.run_git("switch", "-qc", "change")
        fixture.cli_process.commit_files(generate_modules(30))
        fixture.fake_model.set_script("reviewer", [submit_approval()])
        review_steps = (
            make_review(topic, f"Look at {topic}.")
            for topic in ("logic", "security", "tests", "style")
        )
        fixture.run_cli(
            "run", fixture.cli_process.write_recipe(make_parallel("all", *review_steps))
        )
        _, *later_calls = sorted(
            fixture.fake_model.list_first_calls("reviewer"),
            key=lambda call: _compute_cache_hit_ratio([call]),
        )
        yield _build_cache_row(
            "Three parallel reviewers after the first", _compute_cache_hit_ratio(later_calls)
        )


def _measure_resources(fixture: Fixture, run_agent: Callable[[], None]) -> tuple[float, float]:
    """Return the peak memory in MB and the cache hit ratio of `run_agent`."""
    call_count = len(fixture.fake_model.calls)
    memory_mb = measure_peak_memory_mb(run_agent)
    calls = fixture.fake_model.calls[call_count:]
    assert len(calls) == TURN_COUNT + 1, len(calls)
    return memory_mb, _compute_cache_hit_ratio(calls)


def _compute_cache_hit_ratio(calls: Sequence[ModelCall]) -> float:
    kinds = ("cache_read_input_tokens", "cache_creation_input_tokens", "input_tokens")
    totals = [sum(call.usage[kind] for call in calls) for kind in kinds]
    return totals[0] / sum(totals)


def _build_cache_row(label: str, ratio: float, peer_value: str = "") -> ResultRow:
    metric = f"{label}: input read from the cache"
    target = f"{MIN_CACHE_HIT_RATIO:.0%} or more"
    return CountRow(metric, f"{ratio:.1%}", peer_value, target, ratio >= MIN_CACHE_HIT_RATIO)
