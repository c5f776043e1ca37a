import io
import socket
import subprocess
import sys
import time
import tracemalloc

import pytest

from bot.cancellation import CancellationError, CancellationToken, spawn_thread
from bot.errors import InputError
from bot.sandbox.command import SandboxCommand
from tests.sandbox.backends import restrict_backends
from tests.support.cli_process import wait_until


def test_long_script_receives_stdin_env_and_cwd(run_script, sandbox, sandbox_directories):
    (sandbox_directories.work / "a b").mkdir(parents=True)
    value = "it's $(exit 1)\n`é`"
    script = f'# {"x" * 300_000}\ncat; echo "$VALUE"; pwd >&2; exit 3'
    result = run_script(script, stdin=b"input\n", env={"VALUE": value}, cwd="a b")
    assert result.output == f"input\n{value}\n{sandbox.get_workdir(sandbox_directories)}/a b\n"
    assert (result.exit_code, result.timed_out) == (3, False)


def test_sandbox_directories_persist_after_git_commit(run_script, sandbox_directories):
    result = run_script(
        'touch ~/h "$TMPDIR/t" && git init -q && git commit -q --allow-empty -m x && '
        "git log --format='%an <%ae>'"
    )
    assert result.output == "Proofbot <proofbot@users.noreply.github.com>\n"
    assert (sandbox_directories.home / "h").exists()
    assert (sandbox_directories.tmp / "t").exists()
    assert (sandbox_directories.work / ".git").exists()


def test_stdout_sink_receives_untruncated_output(run_script):
    sink = io.BytesIO()
    data = bytes(range(256)) * 4000
    result = run_script(
        "cat; echo warning >&2", stdin=data, stdout_sink=sink, max_captured_bytes=100
    )
    assert (sink.getvalue(), result.output, result.stderr) == (data, "", "warning\n")


@restrict_backends("bubblewrap")
def test_large_output_is_truncated_in_bounded_memory(run_script):
    tracemalloc.start()
    result = run_script(
        "echo first; head -c 500000000 /dev/zero; echo last", max_captured_bytes=1000
    )
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    head, tail = result.output.split("\n[... 499,999,011 bytes omitted ...]\n")
    assert head.startswith("first")
    assert tail.endswith("last\n")
    assert len(tail) > len(head)
    assert peak_bytes < 5_000_000


def test_script_that_signals_its_process_group_exits_with_143(run_script):
    assert run_script("kill 0").exit_code == 143


def test_sigint_terminates_sandboxed_process(run_script):
    assert run_script("sh -c 'kill -INT $$'").exit_code == 130


def test_missing_cwd_exits_with_126(run_script):
    result = run_script("true", cwd="absent")
    assert result.exit_code == 126
    assert "absent" in result.output


@restrict_backends("bubblewrap")
def test_sandbox_start_failure_exits_with_126(run_script, tmp_path):
    result = run_script("true", readable_paths=[tmp_path / "absent"])
    assert result.exit_code == 126
    assert "could not start" in result.output


@restrict_backends("bubblewrap")
@pytest.mark.parametrize("env", [{"A;B": "x"}, {"A": "x\0y"}])
def test_run_command_rejects_invalid_env_variable(run_script, env):
    with pytest.raises(InputError, match="variable"):
        run_script("true", env=env)


def test_daemon_is_killed_when_command_exits(run_script, daemon):
    result = run_script(daemon.script)
    assert (result.exit_code, daemon.is_alive) == (0, False)


def test_command_timeout_kills_all_descendants(run_script, daemon):
    result = run_script(daemon.script + "sleep 60", timeout_sec=0.7)
    assert (result.exit_code, result.timed_out, daemon.is_alive) == (124, True, False)
    assert "timed out" in result.output


def test_command_cancellation_kills_all_descendants(sandbox, sandbox_directories, daemon):
    cancel = CancellationToken()
    future = spawn_thread(
        lambda: sandbox.run_command(
            sandbox_directories, SandboxCommand(daemon.script + "sleep 60"), cancel
        )
    )
    wait_until(lambda: daemon.is_alive)
    cancel.request_cancellation()
    with pytest.raises(CancellationError):
        future.result()
    assert not daemon.is_alive


def test_descendants_exit_when_proofbot_is_killed(
    open_backend, backend, sandbox_directories, daemon
):
    program = (
        "import sys, pathlib\n"
        "from bot.cancellation import CancellationToken\n"
        "from bot.sandbox.command import SandboxCommand, SandboxDirectories\n"
        "from bot.sandbox.selection import open_sandbox\n"
        f"sandbox = open_sandbox(unconfined={backend == 'unconfined'})\n"
        "directories = SandboxDirectories(pathlib.Path(sys.argv[1]))\n"
        "sandbox.run_command(directories, SandboxCommand(sys.stdin.read()), CancellationToken())"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, sandbox_directories.root], stdin=subprocess.PIPE
    ) as proofbot:
        proofbot.stdin.write(f"{daemon.script}sleep 60".encode())
        proofbot.stdin.close()
        wait_until(lambda: daemon.is_alive)
        proofbot.kill()
    wait_until(lambda: not daemon.is_alive)


@restrict_backends("bubblewrap")
def test_command_is_killed_when_parent_socket_closes(
    sandbox, run_script, sandbox_directories, daemon
):
    run_script("true")
    parent_socket, child_socket = socket.socketpair()
    command = SandboxCommand(daemon.script + "sleep 60")
    with (
        child_socket,
        sandbox.prepare_invocation(
            sandbox_directories, command, child_socket.fileno()
        ) as invocation,
    ):
        fds = [child_socket.fileno(), *invocation.pass_fds]
        with parent_socket:
            process = subprocess.Popen(invocation.argv, env={}, pass_fds=fds)
            wait_until(lambda: daemon.is_alive)
        assert (process.wait(), daemon.is_alive) == (137, False)


def test_started_process_outlives_its_thread_until_context_exits(
    sandbox, sandbox_directories, daemon
):
    process_context = sandbox.start_process(
        sandbox_directories, SandboxCommand(daemon.script + "echo noise >&2; cat")
    )

    def assert_echoes(server):
        server.stdin.write(b"ping\n")
        server.stdin.flush()
        assert server.stdout.readline() == b"ping\n"
        return server

    server = spawn_thread(lambda: assert_echoes(process_context.__enter__())).result()
    time.sleep(0.1)
    assert_echoes(server)
    assert daemon.is_alive
    process_context.__exit__(None, None, None)
    assert not daemon.is_alive
