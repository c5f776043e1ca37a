"""Exposes a host directory whose path is inside the sandbox's /tmp or home directory.

Commands can write to those directories, and bubblewrap would follow a symbolic link at the mount
point onto the host. So the directory is mounted under /run, with a symbolic link at its own path.
"""

import os
import secrets
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

_REMAP_ROOT = Path("/run/proofbot/host")
_DIRECTORY_OPEN_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_symlink_lock = threading.Lock()


def remap_path(path: Path, controlled_directories: Iterable[Path]) -> Path:
    """Return the mount point for `path`, which is under /run if commands control a parent."""
    if any(map(path.is_relative_to, controlled_directories)):
        return _REMAP_ROOT / path.relative_to("/")
    return path


def create_remap_symlink(path: Path, sandbox_root: Path, host_root: Path) -> None:
    """Link `path` to its mount point, in `host_root`, which is mounted at `sandbox_root`."""
    names = path.relative_to(sandbox_root).parts
    # Link the parent if possible, because `find` and `cp` treat a symbolic link differently.
    names = names[:-1] or names
    # This fails only if a command changes the directories concurrently, which affects only itself.
    with _symlink_lock, ExitStack() as stack, suppress(OSError):
        directory_fd = os.open(host_root, _DIRECTORY_OPEN_FLAGS)
        stack.callback(os.close, directory_fd)
        for depth, name in enumerate(names, 1):
            target = str(remap_path(sandbox_root.joinpath(*names[:depth]), [sandbox_root]))
            if _read_symlink(directory_fd, name) == target:
                return
            if depth == len(names):
                _rename_conflicting_entry(directory_fd, name)
                os.symlink(target, name, dir_fd=directory_fd)
            else:
                directory_fd = _ensure_subdirectory(directory_fd, name)
                stack.callback(os.close, directory_fd)


def _read_symlink(directory_fd: int, name: str) -> str | None:
    with suppress(OSError):
        return os.readlink(name, dir_fd=directory_fd)
    return None


def _ensure_subdirectory(directory_fd: int, name: str) -> int:
    try:
        return os.open(name, _DIRECTORY_OPEN_FLAGS, dir_fd=directory_fd)
    except OSError:
        _rename_conflicting_entry(directory_fd, name)
        os.mkdir(name, dir_fd=directory_fd)
        return os.open(name, _DIRECTORY_OPEN_FLAGS, dir_fd=directory_fd)


def _rename_conflicting_entry(directory_fd: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.rename(
            name, f"moved-{secrets.token_hex(4)}", src_dir_fd=directory_fd, dst_dir_fd=directory_fd
        )
