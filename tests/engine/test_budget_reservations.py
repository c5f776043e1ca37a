"""Each model call reserves its estimated cost before it starts."""

import math
import threading
import time
from concurrent.futures import wait
from contextlib import suppress
from copy import replace

import pytest

from bot.cancellation import CancellationError, CancellationToken, spawn_thread
from bot.config.settings import BudgetConfig
from bot.engine.budget import reservations
from bot.engine.budget.ledger import BudgetReserved, Commitment, GroupLimit, Ledger
from bot.engine.budget.tracker import BudgetTracker, list_billed_usage
from bot.engine.user_input import InputProvided, InputRequested
from bot.errors import PauseSuspension, Suspension
from bot.journal.dates import format_utc_date
from bot.journal.journal import Journal, ScopedLog
from bot.model.parameters import MAX_TOKENS, build_request_body
from bot.model.protocol import CallCancelled, ModelReply, ModelRequest, Usage
from bot.storage.database import Database
from tests.support.cli_process import wait_until

OUTPUT_PRICE = 10e-6
MAX_CALL_USD = MAX_TOKENS * OUTPUT_PRICE
REQUEST = ModelRequest("model", "", [], [{"role": "user", "content": [{"type": "text"}]}])
UNLIMITED_BUDGET = BudgetConfig(math.inf, math.inf, math.inf)


class LongestReplyModel:
    """Bills the longest reply that a request allows, after calling `before_reply`."""

    def __init__(self, before_reply=lambda: time.sleep(0.05)):
        self.before_reply = before_reply
        self.costs_usd = []

    def get_input_price(self, model):
        return 0

    def get_output_price(self, model):
        return OUTPUT_PRICE

    def generate_reply(self, request, cancel):
        cost_usd = build_request_body(request)["max_tokens"] * OUTPUT_PRICE
        self.costs_usd.append(cost_usd)
        self.before_reply()
        return ModelReply([], "end_turn", Usage(cost_usd=cost_usd))


class GroupLimitedLedger(Ledger):
    def reserve_budget(self, run_id, day, compute_reservation):
        limits = (GroupLimit(5, Commitment(0, 0), PauseSuspension),)
        return super().reserve_budget(
            run_id, day, lambda totals: compute_reservation(replace(totals, group_limits=limits))
        )


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(reservations, "LEDGER_POLL_INTERVAL_SEC", 0.01)
    return Database.from_sqlite_file(tmp_path / "state.db")


class BudgetedRun:
    def __init__(self, database, budget, run_id="run", ledger_type=Ledger, operator_limit=None):
        self.log = ScopedLog(Journal(database.open_store(run_id)), run_id)
        self.ledger = ledger_type(database.open_store)
        self.tracker = BudgetTracker(self.log, budget, self.ledger, ("", None), operator_limit)

    def call_model(self, model, cancel=None):
        return self.tracker.request_reply(model, REQUEST, self.log, cancel or CancellationToken())

    def call_concurrently(self, model, call_count):
        with self.tracker.expect_concurrent_calls(call_count):
            futures = [spawn_thread(lambda: self.call_model(model)) for _ in range(call_count)]
            wait(futures)
        self.tracker.release_reservations()
        for future in futures:
            with suppress(Suspension):
                future.result()

    def reserve_for_another_run(self, reserved_usd):
        reservation = BudgetReserved(day := format_utc_date(time.time()), reserved_usd, 0, "")
        self.ledger.reserve_budget("other", day, lambda _: reservation)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": replace(UNLIMITED_BUDGET, run_usd=5)},
        {"budget": replace(UNLIMITED_BUDGET, day_usd=5)},
        {"budget": replace(UNLIMITED_BUDGET, month_usd=5)},
        {"budget": UNLIMITED_BUDGET, "operator_limit": replace(UNLIMITED_BUDGET, run_usd=5)},
        {"budget": UNLIMITED_BUDGET, "ledger_type": GroupLimitedLedger},
    ],
    ids=["run", "day", "month", "operator", "group"],
)
def test_concurrent_calls_exceed_a_budget_by_at_most_one_call(database, options):
    BudgetedRun(database, **options).call_concurrently(model := LongestReplyModel(), 40)
    assert 5 <= sum(model.costs_usd) < 5 + MAX_CALL_USD


def test_concurrent_runs_exceed_the_day_budget_by_at_most_one_call(database):
    model, budget = LongestReplyModel(), replace(UNLIMITED_BUDGET, day_usd=3)
    runs = [BudgetedRun(database, budget, f"run{index}") for index in range(4)]
    for future in [spawn_thread(lambda run=run: run.call_concurrently(model, 3)) for run in runs]:
        future.result(reservations.CONTENTION_TIMEOUT_SEC / 2)
    assert 3 <= sum(model.costs_usd) < 3 + MAX_CALL_USD


def test_default_budget_covers_twenty_calls_at_once(database):
    model = LongestReplyModel(threading.Barrier(20, timeout=30).wait)
    BudgetedRun(database, BudgetConfig()).call_concurrently(model, 20)
    assert sum(model.costs_usd) == pytest.approx(5, abs=0.01)


def test_single_call_keeps_its_full_reply_limit(database):
    BudgetedRun(database, BudgetConfig(run_usd=0.25)).call_model(model := LongestReplyModel())
    assert model.costs_usd == [MAX_CALL_USD]


def test_call_waits_until_another_run_releases_its_reservation(database):
    run, model = BudgetedRun(database, BudgetConfig(day_usd=1)), LongestReplyModel()
    run.reserve_for_another_run(1)
    future = spawn_thread(lambda: run.call_model(model))
    assert not wait([future], 0.1).done
    run.reserve_for_another_run(0)
    wait_until(future.done)
    assert len(model.costs_usd) == 1


def test_waiting_run_releases_its_unused_reservation(database):
    run, model = BudgetedRun(database, BudgetConfig(day_usd=2)), LongestReplyModel()
    run.call_model(model)
    run.reserve_for_another_run(2)
    future = spawn_thread(lambda: run.call_model(model))
    day = format_utc_date(time.time())
    expected = BudgetReserved(day, MAX_CALL_USD, MAX_CALL_USD, "")
    wait_until(lambda: run.ledger.get_reservations(day[:7])["run", day] == expected)
    assert not future.done()
    run.reserve_for_another_run(0)
    future.result()


def test_waiting_call_can_be_cancelled(database):
    run, cancel = BudgetedRun(database, BudgetConfig(day_usd=1)), CancellationToken()
    run.reserve_for_another_run(1)
    threading.Timer(0.05, cancel.request_cancellation).start()
    with pytest.raises(CancellationError):
        run.call_model(LongestReplyModel(), cancel)


def test_unreleased_reservation_pauses_the_run_until_an_extension(database, monkeypatch):
    run, model = BudgetedRun(database, BudgetConfig(day_usd=1)), LongestReplyModel()
    run.reserve_for_another_run(1)
    with monkeypatch.context() as patch, pytest.raises(PauseSuspension, match="per day"):
        patch.setattr(reservations, "CONTENTION_TIMEOUT_SEC", 0)
        run.call_model(model)
    run.log.append_events(InputProvided(run.log.find_last_event(InputRequested).id))
    run.call_model(model)
    assert len(model.costs_usd) == 1


def test_cancelled_call_is_billed(database):
    def cancel_call():
        raise CallCancelled(Usage(cost_usd=0.5))

    run = BudgetedRun(database, BudgetConfig())
    with pytest.raises(CancellationError):
        run.call_model(LongestReplyModel(cancel_call))
    assert [usage.cost_usd for _, usage in list_billed_usage(run.log.journal, "run")] == [0.5]
