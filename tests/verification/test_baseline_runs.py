"""Runs of the original tests and of the base, in the real sandbox."""

import pytest

from tests.support.fake_model import call_bash, reply_text
from tests.support.samples import (
    PAGE_SIZE_REPOSITORY,
    make_config,
    make_step,
    submit_approval,
)

TEST_NAME = "`test_paging.Test.test_cap`"
REMOVE_CAP = "sed -i 's/min(int(raw), 100)/int(raw)/' paging.py"
FAILING_TEST_FILE = {
    "test_old.py": "import unittest\nclass T(unittest.TestCase):\n    def test_old(self): 1 / 0\n"
}


@pytest.fixture
def run_coder(local_runner, fake_model):
    def run(command, files=frozendict()):
        local_runner.commit_files(PAGE_SIZE_REPOSITORY | dict(files))
        fake_model.set_script("code", [call_bash(command)])
        return local_runner.run_recipe(make_step("code"))

    return run


@pytest.fixture
def verify_branch(local_runner):
    def verify(base_files, changed_files):
        local_runner.commit_files(PAGE_SIZE_REPOSITORY | base_files)
        local_runner.run_git("checkout", "-qb", "feature")
        local_runner.commit_files(changed_files)
        return local_runner.run_recipe("verify")

    return verify


@pytest.mark.parametrize(
    "command",
    [
        "sed -i s/assertEqual/assertGreaterEqual/ test_paging.py",
        "echo 'import paging; paging.page_size = lambda raw: 100' > test_a.py",
    ],
    ids=["weakened assertion", "new test that patches the source"],
)
def test_agent_change_that_fails_original_test_is_unverified(run_coder, command):
    report = run_coder(f"{REMOVE_CAP}; {command}")
    assert report.verdict == "UNVERIFIED"
    assert f"do not pass on the new code: {TEST_NAME}" in report.reasons[0]
    assert [record.tree for record in report.records] == [report.tree]


def test_weakened_script_that_a_task_starts_is_unverified(run_coder):
    files = {"Makefile": "test:\n\t@sh scripts/verify.sh\n", "scripts/verify.sh": "grep min *.py\n"}
    config = make_config(checks={"all": "make test"})
    report = run_coder(f"{REMOVE_CAP}; echo true > scripts/verify.sh", files | config)
    assert "do not pass on the new code: `all`" in report.reasons[0]


def test_renamed_test_is_approved_and_unloaded_file_is_noted(run_coder):
    report = run_coder(
        "sed s/test_cap/test_limit/ test_paging.py > test_size.py; rm test_paging.py; "
        "echo '# Edited.' >> paging.py; echo 'def export(:' > export.py"
    )
    assert report.verdict == "APPROVED"
    assert report.notes[-1] == "No test loaded these changed files: `export.py`."


def test_flaky_original_test_is_retried(run_coder):
    flaky_check = {"check.sh": "test -e new || ! mkdir ~/once\n", "new": ""}
    config = make_config(checks={"tests": "bash check.sh"})
    assert run_coder("rm new; echo true > check.sh", flaky_check | config).verdict == "APPROVED"


def test_collaborator_change_to_test_is_noted(verify_branch):
    files = {
        name: PAGE_SIZE_REPOSITORY[name].replace("100", "50")
        for name in ("paging.py", "test_paging.py")
    }
    report = verify_branch({}, files)
    assert report.verdict == "APPROVED"
    assert report.notes == (f"Original tests that do not pass on the new code: {TEST_NAME}.",)


def test_hidden_build_failure_is_unverified(verify_branch):
    config = make_config(checks={"tests": "python3 paging.py && python3 -m unittest || true"})
    report = verify_branch(config, {"paging.py": "def page_size(:\n"})
    assert report.verdict == "UNVERIFIED"
    assert "did not start its test runner" in report.reasons[0]


def test_new_failure_is_separated_from_base_failure(verify_branch):
    report = verify_branch(FAILING_TEST_FILE, {"paging.py": "page_size = int\n"})
    assert report.failing_on_base == ()
    assert report.reasons == (
        f"The check `tests` has newly failing tests: {TEST_NAME}. "
        "These tests already fail on the base: `test_old.T.test_old`.",
    )


def test_loop_pauses_when_only_base_failures_remain(local_runner, fake_model):
    local_runner.commit_files(PAGE_SIZE_REPOSITORY | FAILING_TEST_FILE)
    fake_model.set_script("coder", [call_bash("echo >> paging.py")])
    fake_model.set_script("reviewer", [submit_approval()] * 2)
    report = local_runner.run_recipe("implement", input_values={"task": "Add a line"})
    expected_text = "`test_old.T.test_old`. It fails on the base too."
    _, second_round = fake_model.list_first_calls("coder")
    assert expected_text in second_round.text
    assert report.status == "paused"
    assert expected_text in report.waiting_for


def test_task_without_change_is_unverified_with_explanation(local_runner, fake_model):
    local_runner.commit_files(PAGE_SIZE_REPOSITORY)
    fake_model.set_script("coder", [reply_text("The cap already exists.")])
    fake_model.set_script("reviewer", [submit_approval()])
    report = local_runner.run_recipe("implement", input_values={"task": "Add a cap"})
    assert (report.status, report.verdict) == ("completed", "UNVERIFIED")
    assert report.reasons[0].endswith("explanation: The cap already exists.")
