"""Replaces a PID namespace on backends without one: `reaper PARENT_FD DIRECTORY PROGRAM...`.

Runs PROGRAM in DIRECTORY, and kills its descendants when it exits or Proofbot exits.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress

from bot.sandbox.process_tree import kill_descendants

_PR_SET_CHILD_SUBREAPER = 36


def main(parent_fd: int, script_directory: str, argv: list[str]) -> int:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        os.write(parent_fd, b".")
        program = subprocess.Popen(argv, cwd=script_directory, env={})
        threading.Thread(
            target=_kill_descendants_on_parent_exit, args=[parent_fd], daemon=True
        ).start()
        # Reap adopted orphans too, because zombies count toward the process limit.
        while (wait_result := os.wait())[0] != program.pid:
            pass
        exit_code = os.waitstatus_to_exitcode(wait_result[1])
        return exit_code if exit_code >= 0 else 128 - exit_code
    finally:
        kill_descendants(os.getpid())
        shutil.rmtree(script_directory, ignore_errors=True)


def _kill_descendants_on_parent_exit(parent_fd: int) -> None:
    with suppress(ConnectionResetError):
        os.read(parent_fd, 1)
    kill_descendants(os.getpid())


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
