import pytest

from bot.cancellation import CancellationToken
from bot.sandbox.command import SandboxCommand
from bot.sandbox.limits import MIB
from tests.sandbox.backends import restrict_backends

PYTHON = "/usr/bin/python3 -Sc"
LIMIT_CASES = {
    "memory": (
        {"memory_bytes": 150 * MIB},
        f"{PYTHON} 'import time; x = b\"x\" * 200_000_000; time.sleep(30)'",
    ),
    "processes": ({"process_count": 30}, "for i in {1..40}; do sleep 30 & done; wait"),
    "file size": ({"file_bytes": MIB}, "head -c 2000000 /dev/zero >big"),
    "disk space": (
        {"disk_bytes": MIB},
        "for i in {1..200}; do head -c 500000 /dev/zero >$i; sleep 0.05; done",
    ),
    "output": ({"output_bytes": MIB}, "head -c 2000000 /dev/zero; sleep 30"),
}


@pytest.mark.parametrize("resource_name", LIMIT_CASES)
def test_command_exceeding_resource_limit_fails_with_limit_name(
    open_backend, sandbox_directories, resource_name
):
    limits, script = LIMIT_CASES[resource_name]
    result = open_backend(**limits).run_command(
        sandbox_directories, SandboxCommand(script), CancellationToken()
    )
    assert result.exit_code > 128
    assert not result.timed_out
    assert result.output.endswith(f" {resource_name}.]\n")


@restrict_backends("bubblewrap")
def test_memory_limit_ignores_address_space_and_shared_pages(open_backend, sandbox_directories):
    program = (
        "import mmap, os, time; reserved = mmap.mmap(-1, 1 << 36, mmap.MAP_PRIVATE, 0)\n"
        'shared = b"x" * 60_000_000; os.fork(); os.fork(); time.sleep(0.4)'
    )
    result = open_backend(memory_bytes=150 * MIB).run_command(
        sandbox_directories, SandboxCommand(f"{PYTHON} '{program}'"), CancellationToken()
    )
    assert (result.exit_code, result.output) == (0, "")


@restrict_backends("bubblewrap")
def test_disk_limit_ignores_writes_by_other_processes(open_backend, sandbox_directories, tmp_path):
    with open_backend(disk_bytes=MIB).start_process(
        sandbox_directories, SandboxCommand("read; sleep 0.4")
    ) as server:
        (tmp_path / "other").write_bytes(bytes(8 * MIB))
        server.communicate(b"\n")
    assert server.returncode == 0
