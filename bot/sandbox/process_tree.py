"""Lists and kills the descendants of a process."""

import os
import time
from contextlib import suppress

import psutil


def list_descendants(leader_pid: int) -> list[psutil.Process]:
    """Return the descendants of `leader_pid`, and the orphans that remain in its session."""
    descendants: list[psutil.Process] = []
    with suppress(psutil.NoSuchProcess):
        descendants += psutil.Process(leader_pid).children(recursive=True)
    for pid in set(psutil.pids()) - {0, leader_pid, *(process.pid for process in descendants)}:
        with suppress(OSError, psutil.NoSuchProcess):
            if os.getsid(pid) == leader_pid:
                descendants.append(psutil.Process(pid))
    return descendants


def kill_descendants(leader_pid: int) -> None:
    """Kill the descendants of `leader_pid`, and return when none is alive."""
    while [process for process in list_descendants(leader_pid) if _kill_process(process)]:
        time.sleep(0.002)


def _kill_process(process: psutil.Process) -> bool:
    """Send SIGKILL to `process`, and return whether it was alive."""
    with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
        was_alive = process.status() != psutil.STATUS_ZOMBIE
        process.kill()
        return was_alive
    return False
