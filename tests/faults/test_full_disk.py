"""Fills a real filesystem during a run, in a private mount namespace."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.faults import flows
from tests.faults.scenario import FaultScenario
from tests.support.samples import make_config

pytestmark = pytest.mark.integration

UNSHARE_COMMAND = ["unshare", "--map-root-user", "--mount"]
SHELL_SCRIPT = """
mount -t tmpfs -o size=16m tmpfs "$PROOFBOT_HOME"
"$0" run grow
echo "Exit code: $?."
rm "$PROOFBOT_HOME/filler"
"$0" resume "$("$0" runs --json | cut -d'"' -f4)"
"""
RESIZE_SCRIPT = """
mount -t tmpfs -o size=8m tmpfs "$PROOFBOT_HOME"
"$0" run verify
mount -o remount,size=1g "$PROOFBOT_HOME"
"$0" resume "$("$0" runs --json | cut -d'"' -f4)"
"""
MODEL_CALL_COUNT = 11


@pytest.fixture(autouse=True)
def require_mount_namespace():
    if subprocess.run([*UNSHARE_COMMAND, "true"], check=False).returncode:
        pytest.skip("This user cannot create a mount namespace")


def test_command_on_full_disk_is_repeated_after_resume(cli_process):
    # Setup exits with code 0, so its truncated output would be cached.
    setup, check = "head -c 9M /dev/zero > ~/data || true", "test $(wc -c < ~/data) = 9437184"
    cli_process.commit_files(make_config(setup=[setup], checks={"tests": check}))
    Path(cli_process.env["PROOFBOT_HOME"]).mkdir()
    process = subprocess.run(
        [*UNSHARE_COMMAND, "sh", "-c", RESIZE_SCRIPT, os.environ["PROOFBOT"]],
        cwd=cli_process.checkout,
        env=cli_process.env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "The disk is full" in process.stderr
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("call_count", range(MODEL_CALL_COUNT) if "FAULTS" in os.environ else [3])
def test_run_resumes_to_same_tree_after_full_disk(tmp_path, call_count):
    with FaultScenario(tmp_path) as scenario:
        cli_process = scenario.cli_process
        state_directory = Path(cli_process.env["PROOFBOT_HOME"])
        flows.script_flow_replies(scenario.fake_model, required_line_count=2)
        cli_process.commit_files(flows.REPOSITORY_FILES)
        state_directory.mkdir()

        def fill_disk(request):
            if len(scenario.fake_model.calls) == call_count:
                with suppress(OSError):
                    filler_path = Path(f"/proc/{shell.pid}/root{state_directory}/filler")
                    filler_path.write_bytes(bytes(16 * 2**20))
            return request.forward_request()

        scenario.intercept_request = fill_disk
        command = [*UNSHARE_COMMAND, "sh", "-c", SHELL_SCRIPT, os.environ["PROOFBOT"]]
        stream_options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        shell = subprocess.Popen(
            command, cwd=cli_process.checkout, env=cli_process.env, **stream_options
        )
        output, _ = shell.communicate(timeout=200)
        scenario.log_path.write_text(output)

        assert "Exit code: 1." in output
        assert "disk is full" in output or "No space left" in output
        assert shell.returncode == 0
        flows.assert_grow_result(cli_process, cli_process.run_git("branch", "--list", "proofbot/*"))
