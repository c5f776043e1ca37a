"""Sends SIGKILL at seeded random points: 500 times or more under `make faults`, else a few."""

import math
import os
import random
import signal
import threading
from contextlib import suppress

import psutil
import pytest

from tests.faults import flows
from tests.faults.hosts import RestartingActionHost, RestartingAppHost, run_cli_to_completion
from tests.faults.scenario import SIGNATURE_PATTERN, FaultScenario
from tests.support.cli_process import wait_until

pytestmark = pytest.mark.integration

IS_EXHAUSTIVE = "FAULTS" in os.environ
# These apply to each of the four hosts.
SEEDS, KILLS_PER_SEED = (range(5), 25) if IS_EXHAUSTIVE else ([0], 3)
FLOWS = (
    [flows.run_fix_flow, flows.run_pull_request_flow] if IS_EXHAUSTIVE else [flows.run_review_flow]
)
# A process is killed within this many write requests.
INITIAL_KILL_WINDOW = 4


class KillInjector:
    """Kills the child at a write request: before it is served, after it, or after a delay."""

    def __init__(self, scenario, rng):
        self.kill_count = 0
        self._scenario, self._rng = scenario, rng
        self._lock = threading.Lock()
        self._timer = None
        self._descendants = []
        # For each stored model call, the number of calls made when it was first found stored.
        self._call_count_by_digest = {}
        self._kill_window = INITIAL_KILL_WINDOW
        self._schedule_kill()
        scenario.intercept_request = self._intercept_request

    def finish_attempt(self, list_events):
        """Assert that no stored model call was lost, and schedule the next kill."""
        if self._timer:
            self._timer.cancel()
            self._timer.join()
            self._timer = None
        digests = SIGNATURE_PATTERN.findall("".join(list_events()))
        assert set(self._call_count_by_digest) <= set(digests), "a stored model call was lost"
        # Widen the window while nothing new is stored, so that kills do not cluster at one point.
        is_stalled = len(digests) == len(self._call_count_by_digest)
        self._kill_window = self._kill_window + 3 if is_stalled else INITIAL_KILL_WINDOW
        call_count = len(self._scenario.fake_model.request_digests)
        self._call_count_by_digest = dict.fromkeys(digests, call_count) | self._call_count_by_digest
        self._schedule_kill()

    def assert_recovered(self):
        """Assert that no stored model call was repeated, and that no process was leaked."""
        request_digests = self._scenario.fake_model.request_digests
        repeated_digests = [
            digest
            for digest, call_count in self._call_count_by_digest.items()
            if digest in request_digests[call_count:]
        ]
        assert self._call_count_by_digest
        assert not repeated_digests
        wait_until(lambda: not any(map(_is_alive, self._descendants)), 20)

    def _schedule_kill(self):
        should_kill = IS_EXHAUSTIVE or self.kill_count < KILLS_PER_SEED
        self._countdown = self._rng.randint(1, self._kill_window) if should_kill else math.inf
        self._timing = self._rng.choice(["before", "after", "delayed", "delayed"])
        self._delay_sec = self._rng.expovariate(1 / 0.2)
        self._kills_process_group = self._rng.random() < 0.5

    def _intercept_request(self, request):
        with self._lock:
            self._countdown -= request.is_write
            timing = self._timing if request.is_write and self._countdown == 0 else None
        process = self._scenario.process
        if timing == "before":
            self._kill_process(process.pid)
        response = request.forward_request()
        if timing == "after":
            self._kill_process(process.pid)
        if timing == "delayed":
            self._timer = threading.Timer(self._delay_sec, self._kill_process, [process.pid])
            self._timer.start()
        return response

    def _kill_process(self, pid):
        with suppress(psutil.NoSuchProcess, ProcessLookupError):  # It has already exited.
            self._descendants += psutil.Process(pid).children(recursive=True)
            (os.killpg if self._kills_process_group else os.kill)(pid, signal.SIGKILL)
            self.kill_count += 1


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(params=SEEDS)
def run_with_kills(request, tmp_path, record_property):
    """Return a function that repeats `run_flow` in new scenarios until KILLS_PER_SEED kills."""

    def repeat_flow(run_flow):
        rng = random.Random(request.node.name)
        kill_count = 0
        while kill_count < KILLS_PER_SEED:
            with FaultScenario(tmp_path) as scenario:
                injector = KillInjector(scenario, rng)
                run_flow(scenario, injector.finish_attempt, rng.choice(FLOWS))
                injector.assert_recovered()
            kill_count += injector.kill_count
        record_property("kills", kill_count)

    return repeat_flow


def test_cli_applies_effects_exactly_once_despite_kills(run_with_kills):
    def run_flow(scenario, after_attempt, _flow):
        flows.script_flow_replies(scenario.fake_model, required_line_count=2)
        scenario.cli_process.commit_files(flows.REPOSITORY_FILES)
        branch = run_cli_to_completion(scenario, "grow", after_attempt)
        flows.assert_grow_result(scenario.cli_process, branch)

    run_with_kills(run_flow)


def test_action_applies_effects_exactly_once_despite_kills(run_with_kills):
    def run_flow(scenario, after_attempt, flow):
        flow(scenario, RestartingActionHost(scenario, after_attempt).handle_event)

    run_with_kills(run_flow)


def test_sqlite_app_applies_effects_exactly_once_despite_kills(run_with_kills):
    def run_flow(scenario, after_attempt, flow):
        flow(scenario, RestartingAppHost(scenario, after_attempt).handle_event)

    run_with_kills(run_flow)


def test_postgresql_app_applies_effects_exactly_once_despite_kills(run_with_kills, postgres_url):
    def run_flow(scenario, after_attempt, flow):
        flow(scenario, RestartingAppHost(scenario, after_attempt, postgres_url).handle_event)

    run_with_kills(run_flow)
