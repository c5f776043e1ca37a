"""Interrupts, kills and controls a run that a `proofbot` subprocess is advancing."""

import os
import signal

import pytest

from bot.agents.transcript import ToolCompleted
from bot.engine.transcript_view import list_transcript_lines
from tests.support.cli_process import kill_process_group, wait_until
from tests.support.samples import PASSING_REPOSITORY, make_step

# The second command blocks until the test creates the file `release` in the workspace.
MODEL_SCRIPT = """\
a:
  - bash: echo x >> count
  - bash: echo y >> count; touch started; until test -e release; do sleep 0.02; done;
      rm started release
"""


class BlockingRun:
    """A recipe whose run blocks in its second command until the test releases it."""

    def __init__(self, local_runner):
        self._local_runner = local_runner
        local_runner.commit_files(PASSING_REPOSITORY)
        (local_runner.root / "script.yaml").write_text(MODEL_SCRIPT)
        self.arguments = (
            "run",
            local_runner.write_recipe(make_step("a")),
            "--rehearse",
            f"{local_runner.root}/script.yaml",
        )

    def wait_until_blocked(self):
        """Wait for the second command to start, and return the path of its release file."""
        work_directory = self._local_runner.state_directory / "work"
        wait_until(lambda: list(work_directory.glob("*/*/*/started")))
        (self._local_runner.run_record,) = (
            self._local_runner.topic_database.run_index.list_recent_runs(1)
        )
        return next(work_directory.glob("*/*/*/started")).with_name("release")

    def assert_completes_once(self, command):
        """Continue with `command`, and assert that each tool call took effect exactly once."""
        local_runner = self._local_runner
        for stale_marker in (local_runner.state_directory / "work").glob("*/*/*/started"):
            stale_marker.unlink()
        process = local_runner.start_cli(command, local_runner.run_record.id)
        self.wait_until_blocked().touch()
        assert process.wait(60) == 0
        assert local_runner.read_branch_file("count") == "x\ny"
        assert len(local_runner.run_state.journal.list_entries(ToolCompleted)) == 2


@pytest.fixture
def blocking_run(local_runner):
    return BlockingRun(local_runner)


def test_sigint_pauses_run_with_resume_hint(local_runner, blocking_run, capfd):
    process = local_runner.start_cli(*blocking_run.arguments)
    blocking_run.wait_until_blocked()
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 3
    assert f"`proofbot resume {local_runner.run_record.id}`" in capfd.readouterr().err
    assert local_runner.report.status == "paused"
    blocking_run.assert_completes_once("resume")


def test_resume_after_sigkill_discards_partial_command(local_runner, blocking_run):
    process = local_runner.start_cli(*blocking_run.arguments)
    blocking_run.wait_until_blocked()
    kill_process_group(process)
    blocking_run.assert_completes_once("resume")


def test_second_process_controls_run_without_advancing_it(local_runner, blocking_run, invoke_cli):
    process = local_runner.start_cli(*blocking_run.arguments)
    blocking_run.wait_until_blocked()
    run_id = local_runner.run_record.id
    result = invoke_cli("resume", run_id, "--json")
    assert (result.exit_code, result.json["status"]) == (3, "running")
    assert "running step" in invoke_cli("tell", run_id, "Use tabs.").stderr
    assert invoke_cli("cancel", run_id, "--json").json["status"] == "aborted"
    assert process.wait(60) == 1
    blocking_run.assert_completes_once("retry")
    assert any("Use tabs." in line.text for line in list_transcript_lines(local_runner.run_state))


def test_detached_run_completes_in_background(local_runner, blocking_run, invoke_cli):
    start_result = local_runner.run_cli(*blocking_run.arguments, "--detach", "--json")
    show_result = invoke_cli("show", start_result.json["id"], "--json")
    blocking_run.wait_until_blocked().touch()
    assert (start_result.exit_code, show_result.json["status"]) == (0, "running")
    database, topic = local_runner.topic_database, local_runner.run_record.topic
    wait_until(lambda: local_runner.report.verdict and not database.create_lease(topic).is_held)
    assert local_runner.read_branch_file("count") == "x\ny"
