"""The repair agent of `proofbot init`."""

import re

import pytest
import yaml

from bot.engine.configuration.plan import MAX_PROPOSALS
from bot.engine.configuration.repair import parse_proposal
from bot.errors import InputError
from tests.proof.samples import CONFIG_PATH, TEST_COMMAND, call_propose_config, make_test_file
from tests.support.fake_model import call_bash, reply_text
from tests.support.local_runner import TOKENS_PER_USD

NEEDS_VARIABLE = make_test_file("shop.TOTAL == 3", "os.environ['SHOP_MODE']")


def read_config(runner):
    return yaml.safe_load((runner.checkout / CONFIG_PATH).read_text())


def test_agent_is_not_called_for_proved_config(shop_checkout, fake_model, invoke_cli):
    assert "passes 1 test" in invoke_cli("init").stdout
    assert fake_model.calls == []


def test_only_a_proved_proposal_is_written(shop_checkout, fake_model, invoke_cli):
    shop_checkout.commit_files(NEEDS_VARIABLE)
    working_settings = {"env": {"SHOP_MODE": "test"}, "checks": {"tests": TEST_COMMAND}}
    proposals = [
        call_propose_config(checks={"tests": "true"}),
        call_propose_config(checks={"tests": f"{TEST_COMMAND}.Shop.test_0"}),
        call_propose_config(**working_settings),
    ]
    fake_model.set_script("coder", proposals)
    result = invoke_cli("init")
    assert "KeyError: 'SHOP_MODE'" in fake_model.calls[0].latest_input
    assert re.search(r"latest commit is from \d{4}-", fake_model.calls[0].latest_input)
    assert "send_message" not in fake_model.calls[0].tool_names
    assert "passes even when the source is broken" in fake_model.calls[1].latest_input
    assert "at least 2" in fake_model.calls[2].latest_input
    assert read_config(shop_checkout).items() >= working_settings.items()
    assert "passes 2 tests" in result.stdout


def test_claim_of_success_writes_no_check(local_runner, fake_model, invoke_cli):
    local_runner.commit_files({"README.md": ""})
    fake_model.set_script("coder", [reply_text("checks: {tests: 'true'} works.")])
    assert "No tests were found" in invoke_cli("init").stdout
    assert read_config(local_runner) is None


@pytest.mark.parametrize(
    ("turn", "expected_call_count"),
    [
        (call_propose_config(checks={"tests": "true"}), MAX_PROPOSALS + 1),
        (call_bash("true", output_tokens=6 * TOKENS_PER_USD), 1),
    ],
    ids=["proposals", "budget"],
)
def test_repair_stops_at_its_limit(local_runner, fake_model, invoke_cli, turn, expected_call_count):
    local_runner.commit_files({"README.md": ""})
    fake_model.set_script("coder", [turn] * 20)
    result = invoke_cli("init")
    assert "The repair stopped early" in result.stdout
    assert result.exit_code == 0
    assert len(fake_model.calls) == expected_call_count


@pytest.mark.parametrize(
    "text", ["network: [example.com]", "secrets: [TOKEN]", "checks: {tests: {github: '*'}}", "["]
)
def test_parse_proposal_rejects_other_settings(text):
    with pytest.raises(InputError):
        parse_proposal(text)


def test_parse_proposal_applies_every_check_to_every_change():
    assert parse_proposal("checks: {tests: {run: pytest, paths: nothing}}").checks[0].paths == ()
