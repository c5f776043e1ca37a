"""A run has the same result regardless of where its process crashes."""

import itertools
import random
from collections import Counter

import pytest

from bot.agents.transcript import ModelReplied
from bot.engine.nodes.parallel import JoinConflicted
from bot.storage.database import DatabaseStore
from tests.support.fake_model import call_bash, reply_text
from tests.support.local_runner import get_node_statuses
from tests.support.samples import (
    PASSING_REPOSITORY,
    call_send_message,
    call_write_file,
    make_command,
    make_parallel,
    make_repeat,
    make_step,
)


class SimulatedCrash(BaseException):
    pass


class CrashInjector:
    """Fails every write from a simulated crash until the next restart, as a kill would."""

    def __init__(self, monkeypatch):
        self.should_crash = lambda: False
        self.has_crashed = False
        self.crash_count = 0
        append_records = DatabaseStore.append_records

        def append_or_crash(*arguments):
            self.has_crashed = self.has_crashed or self.should_crash()
            if self.has_crashed:
                raise SimulatedCrash
            append_records(*arguments)

        monkeypatch.setattr(DatabaseStore, "append_records", append_or_crash)

    def finish_run(self, local_runner):
        """Restart the run after each crash, and return its final report."""
        while not local_runner.run_state.end_entry:
            self.has_crashed = False
            try:
                if local_runner.advance_run().question:
                    local_runner.post_control("tell", "Yes.")
            except SimulatedCrash:
                self.crash_count += 1
        return local_runner.report


class RecipeGenerator:
    """Generates random recipes whose result does not depend on the timing of branches."""

    def __init__(self, seed, fake_model):
        self.random = random.Random(seed)
        self._model = fake_model
        self._node_ids = (f"n{index}" for index in itertools.count())

    def generate_nodes(self, depth=2):
        return [self._generate_node(depth) for _ in range(2)]

    def _generate_node(self, depth):
        node_id = next(self._node_ids)
        kinds = ["sequence", "parallel", "repeat"] if depth else ["step", "step", "command"]
        match self.random.choice(kinds + ["step"] * (depth == 1)):
            case "sequence":
                return {"type": "sequence", "id": node_id, "steps": self.generate_nodes(depth - 1)}
            case "parallel":
                failing_node = make_command(f"{node_id}x", "touch lost; false")
                branches = self.generate_nodes(depth - 1)
                return make_parallel("allSettled", *branches, failing_node) | {"id": node_id}
            case "repeat":
                steps = self.generate_nodes(0)
                return make_repeat(
                    *steps, max_iterations=2, on_max_iterations="continue", id=node_id
                )
            case "command":
                condition = self.random.choice([{}, {"when": {"containsText": "odd"}}])
                return make_command(node_id, f"echo x >> {node_id}; cat n*", **condition)
        extra_turn = self.random.choice(
            [call_send_message("info"), call_send_message("warning"), call_bash("git add -A")]
        )
        final_turn = reply_text(self.random.choice(["odd", "even"]))
        self._model.set_script(node_id, [call_bash(f"echo x >> {node_id}"), extra_turn, final_turn])
        return make_step(node_id)


def summarize_report(report):
    outcomes = {
        node.path: (node.status, node.output) for node in report.nodes if node.type != "parallel"
    }
    return report.status, report.verdict, report.tree, outcomes, report.usage.output_tokens


@pytest.mark.parametrize("seed", range(4))
def test_run_with_random_crashes_matches_uninterrupted_run(
    local_runner, fake_model, monkeypatch, seed
):
    generator, injector = RecipeGenerator(seed, fake_model), CrashInjector(monkeypatch)
    recipe = local_runner.write_recipe(*generator.generate_nodes())
    local_runner.commit_files(PASSING_REPOSITORY)
    local_runner.start_run(recipe)
    expected_report = injector.finish_run(local_runner)
    expected_reply_count = len(fake_model.calls)

    local_runner.start_run(recipe)
    injector.should_crash = lambda: generator.random.random() < 0.1
    report = injector.finish_run(local_runner)

    assert injector.crash_count > 0
    assert summarize_report(report) == summarize_report(expected_report)
    assert len(local_runner.run_state.journal.list_entries(ModelReplied)) == expected_reply_count
    assert max(Counter(node.path for node in report.nodes).values()) == 1


def test_crash_after_merge_conflict_reruns_no_branch(local_runner, fake_model, monkeypatch):
    fake_model.set_script("a", [call_write_file("value.txt", "A")])
    fake_model.set_script("b", [call_write_file("value.txt", "B")])
    local_runner.start_run(make_parallel("all", make_step("a"), make_step("b")))
    injector = CrashInjector(monkeypatch)
    injector.should_crash = lambda: (
        not injector.crash_count and local_runner.run_state.journal.find_last_entry(JoinConflicted)
    )
    assert get_node_statuses(injector.finish_run(local_runner))["fan"] == "failed"
    assert injector.crash_count == 1
    assert len(fake_model.calls) == 4
