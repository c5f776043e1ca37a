"""Budgets for a run, a day and a month, and their ledger."""

import time

import pytest

from bot.config.settings import BudgetConfig
from bot.engine.budget.ledger import BudgetReserved
from bot.journal.dates import format_utc_date
from bot.model.protocol import ModelUnavailable, Usage
from tests.support.fake_model import ScriptedTurn, reply_text
from tests.support.local_runner import TOKENS_PER_USD
from tests.support.samples import call_send_message, make_command, make_config, make_step


def make_billed_turn(cost_usd):
    arguments = {"severity": "info", "message": "Busy."}
    return ScriptedTurn("", "send_message", arguments, output_tokens=int(cost_usd * TOKENS_PER_USD))


def open_ledger(local_runner):
    return local_runner.topic_database.open_ledger(str(local_runner.checkout))


def get_reservations(local_runner):
    return open_ledger(local_runner).get_reservations(format_utc_date(time.time())[:7])


def test_resume_extends_spent_run_budget_by_its_limit(local_runner, fake_model):
    local_runner.commit_files(make_config(budget={"runUsd": 2}))
    fake_model.set_script("a", [make_billed_turn(1)] * 9)
    report = local_runner.run_recipe(make_step("a"))
    assert "$2 per run" in report.waiting_for
    assert report.nodes[0].usage.cost_usd == 2
    assert local_runner.advance_run().usage.cost_usd == 2
    assert local_runner.apply_control("resume").usage.cost_usd == 4


def test_one_extension_covers_call_that_cost_several_budgets(local_runner, fake_model):
    local_runner.commit_files(make_config(budget={"runUsd": 0.25}))
    fake_model.set_script("a", [make_billed_turn(0.9)])
    assert local_runner.run_recipe(make_step("a")).status == "paused"
    assert local_runner.apply_control("resume").status == "completed"


@pytest.mark.parametrize("period", ["day", "month"])
def test_period_budget_is_shared_by_runs_of_repository(local_runner, fake_model, period):
    local_runner.commit_files(make_config(budget={f"{period}Usd": 1}))
    fake_model.set_script("a", [reply_text("Expensive.", output_tokens=3 * TOKENS_PER_USD)])
    assert local_runner.run_recipe(make_step("a")).status == "completed"
    assert f"$1 per {period}" in local_runner.run_recipe(make_step("b")).waiting_for
    assert len(fake_model.calls) == 1
    assert local_runner.apply_control("resume").status == "completed"
    assert local_runner.run_recipe(make_step("b")).status == "paused", (
        "the extension applies only to the run that received it"
    )
    assert local_runner.run_recipe(make_command("free", "true")).status == "completed"


def test_spend_on_another_day_counts_only_toward_month(local_runner):
    local_runner.commit_files(make_config(budget={"dayUsd": 1, "monthUsd": 10}))
    day = f"{format_utc_date(time.time())[:7]}-00"
    ledger = open_ledger(local_runner)
    ledger.reserve_budget("old", day, lambda _: BudgetReserved(day, 9, 9, "trial"))
    assert local_runner.run_recipe(make_step("a")).status == "completed"
    ledger.reserve_budget("older", day, lambda _: BudgetReserved(day, 1, 1, "trial"))
    assert "per month" in local_runner.run_recipe(make_step("a")).waiting_for


def test_resume_does_not_extend_operator_limit(local_runner, fake_model):
    fake_model.set_script("a", [make_billed_turn(1)] * 3)
    local_runner.start_run(make_step("a"))
    local_runner.advance_run(operator_limit=BudgetConfig(run_usd=1))
    report = local_runner.apply_control("resume", operator_limit=BudgetConfig(run_usd=1))
    assert "operator limit" in report.waiting_for
    assert len(fake_model.calls) == 1


def test_zero_budget_allows_no_model_call(local_runner, fake_model):
    local_runner.commit_files(make_config(budget={"dayUsd": 0}))
    local_runner.run_recipe(make_step("a"))
    assert "$0 per day" in local_runner.apply_control("resume").waiting_for
    assert not fake_model.calls


def test_run_end_releases_reservation_of_killed_process(local_runner, fake_model):
    fake_model.set_script("a", [make_billed_turn(0.5), call_send_message("warning")])
    report, day = local_runner.run_recipe(make_step("a")), format_utc_date(time.time())
    ledger = open_ledger(local_runner)
    ledger.reserve_budget(report.id, day, lambda _: BudgetReserved(day, 1, 0, "trial"))
    local_runner.apply_control("cancel")
    reservation = get_reservations(local_runner)[report.id, day]
    assert reservation.reserved_usd == reservation.spent_usd == report.usage.cost_usd


@pytest.mark.parametrize(("wait", "status"), [(True, "completed"), (False, "waiting")])
def test_rate_limited_attempts_are_billed(local_runner, fake_model, wait, status):
    def raise_rate_limit(_call):
        resume_at = time.time() + (0.05 if wait else 600)
        raise ModelUnavailable("The rate limit to reset.", resume_at, Usage(cost_usd=1))

    fake_model.set_script("a", [raise_rate_limit], [reply_text("Here.", output_tokens=0)])
    report = local_runner.run_recipe(make_step("a"), wait=wait)
    assert (report.status, report.usage.cost_usd) == (status, 1)
    assert [reservation.spent_usd for reservation in get_reservations(local_runner).values()] == [1]
