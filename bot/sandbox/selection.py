"""Selects the sandbox backend for this host, or explains how to install one."""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.cancellation import CancellationToken
from bot.errors import InputError
from bot.sandbox.command import Sandbox, SandboxCommand, SandboxDirectories
from bot.sandbox.limits import ResourceLimits
from bot.sandbox.toolchains import find_toolchains
lazy from bot.sandbox.bubblewrap import BubblewrapBackend
lazy from bot.sandbox.srt import SrtBackend
lazy from bot.sandbox.unconfined import UnconfinedBackend

_INSTALL_BUBBLEWRAP_HINT = (
    "Install bubblewrap 0.8 or later: `sudo apt-get install bubblewrap`, or the same with dnf."
)
_INSTALL_SRT_HINT = (
    "Install sandbox-runtime: `npm install -g @anthropic-ai/sandbox-runtime`. It needs Node.js 26 "
    "and ripgrep (`brew install node ripgrep`), and on Linux also bubblewrap and socat."
)
_APPARMOR_HINT = """\
AppArmor prevents bubblewrap from creating user namespaces, as on Ubuntu 24.04. Allow it:
  echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' |
    sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap
or, for all programs: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"""
_USER_NAMESPACES_HINT = """\
bubblewrap needs user namespaces. In a container, start it with:
  --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
--security-opt systempaths=unconfined
Elsewhere, set the sysctls user.max_user_namespaces above 0 and, where it exists, \
kernel.unprivileged_userns_clone to 1."""
_APPARMOR_SYSCTL_PATH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class SandboxUnavailableError(InputError):
    """There is no working sandbox. The message says how to get one."""

    def __init__(self, cause: str, hint: str) -> None:
        self.diagnosis = f"No sandbox is available: {cause}\n{hint}"
        super().__init__(
            f"{self.diagnosis}\nTo run commands unconfined, with your user's permissions, "
            "pass --no-sandbox."
        )


def open_sandbox(*, unconfined: bool = False, limits: ResourceLimits | None = None) -> Sandbox:
    """Return a thread-safe sandbox, after testing it. Raise SandboxUnavailableError."""
    toolchains = find_toolchains(os.environ, Path.cwd())
    limits = limits or ResourceLimits()
    if unconfined:
        return UnconfinedBackend(toolchains, limits)
    default_backend = "bubblewrap" if sys.platform == "linux" else "sandbox-runtime"
    match os.environ.get("PROOFBOT_SANDBOX") or default_backend:
        case "bubblewrap":
            sandbox: Sandbox = BubblewrapBackend(
                _require_executable("bwrap", _INSTALL_BUBBLEWRAP_HINT), toolchains, limits
            )
            if error_message := _probe_sandbox(sandbox):
                raise SandboxUnavailableError(
                    error_message, get_bubblewrap_hint(error_message, _is_restricted_by_apparmor())
                )
        case "sandbox-runtime":
            sandbox = SrtBackend(_require_executable("srt", _INSTALL_SRT_HINT), toolchains, limits)
            if error_message := _probe_sandbox(sandbox):
                raise SandboxUnavailableError(error_message, _INSTALL_SRT_HINT)
        case backend_name:
            raise InputError(
                f"PROOFBOT_SANDBOX must be bubblewrap or sandbox-runtime, got {backend_name!r}."
            )
    return sandbox


def get_bubblewrap_hint(error_message: str, is_restricted_by_apparmor: bool) -> str:
    if "Unknown option" in error_message:
        return _INSTALL_BUBBLEWRAP_HINT
    if is_restricted_by_apparmor:
        return f"{_APPARMOR_HINT}\n{_USER_NAMESPACES_HINT}"
    return _USER_NAMESPACES_HINT


def _require_executable(program: str, hint: str) -> str:
    if executable := shutil.which(program):
        return str(Path(executable).absolute())
    raise SandboxUnavailableError(f"`{program}` is not installed.", hint)


def _probe_sandbox(sandbox: Sandbox) -> str | None:
    """Run an empty command, and return its error message, or None if it succeeds."""
    with TemporaryDirectory(prefix="proofbot-") as directory:
        result = sandbox.run_command(
            SandboxDirectories(Path(directory)),
            SandboxCommand("", timeout_sec=60),
            CancellationToken(),
        )
    if result.exit_code == 0:
        return None
    return result.output.strip().split("\n[proofbot:")[0] or f"exit code {result.exit_code}"


def _is_restricted_by_apparmor() -> bool:
    return _APPARMOR_SYSCTL_PATH.exists() and _APPARMOR_SYSCTL_PATH.read_text().strip() == "1"
