"""Builds the shell script that sets up and starts a command, for every backend.

The script exports the variables inside the sandbox. Any user could read them in an argument, and in
the launcher's environment a variable such as LD_PRELOAD would affect the host.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from shlex import quote

from bot.errors import InputError
from bot.sandbox.command import SandboxCommand
from bot.sandbox.limits import ResourceLimits
from bot.sandbox.toolchains import Toolchains

BASH_PATH = "/bin/bash"
SANDBOX_USER = "proofbot"
GITCONFIG = b"""\
[user]
name = Proofbot
email = proofbot@users.noreply.github.com
[safe]
directory = *
"""

_BASE_ENV = frozendict(
    USER=SANDBOX_USER,
    LOGNAME=SANDBOX_USER,
    SHELL=BASH_PATH,
    LANG="C.UTF-8",
    CI="true",
    PAGER="cat",
    GIT_PAGER="cat",
    GIT_EDITOR="true",
    GIT_TERMINAL_PROMPT="0",
    PIP_DISABLE_PIP_VERSION_CHECK="1",
    NPM_CONFIG_UPDATE_NOTIFIER="false",
    # pnpm takes a restored checkout's new timestamps as a reason to install again, offline.
    pnpm_config_verify_deps_before_run="false",
    # HOME and the working tree are separate mounts, so uv would warn that it cannot hard-link.
    UV_LINK_MODE="copy",
)


def build_sandbox_env(
    toolchains: Toolchains, home: str, tmp: str, gitconfig: str
) -> dict[str, str]:
    # The toolchains are read-only, so commands install programs under `home`.
    user_bin_directories = [f"{home}/{prefix}/bin" for prefix in (".local", ".cargo", "go", ".gem")]
    return {
        **_BASE_ENV,
        **toolchains.env,
        "PATH": os.pathsep.join([*toolchains.search_path, *user_bin_directories]),
        "HOME": home,
        "TMPDIR": tmp,
        "NPM_CONFIG_PREFIX": f"{home}/.local",
        "GEM_HOME": f"{home}/.gem",
        "GIT_CONFIG_SYSTEM": gitconfig,
    }


def build_entry_script(
    command: SandboxCommand,
    *,
    script_path: str,
    workdir: str,
    env: Mapping[str, str],
    limits: ResourceLimits,
    preamble: Sequence[str] = (),
) -> bytes:
    """Return a script that runs the `preamble` lines, then the command at `script_path`."""
    home_entries = [f"{env['HOME']}/.local/bin"] if command.prefers_home_programs else []
    env = {**env, "PATH": os.pathsep.join([*command.path_prefix, *home_entries, env["PATH"]])}
    lines = [
        *preamble,
        f"cd -- {quote(str(Path(workdir, command.cwd)))} || exit 126",
        *(format_export(name, value) for name, value in {**env, **command.env}.items()),
        # Discard this shell's stderr, where it would report signals with its own line numbers.
        "exec 3>&2 2>/dev/null",
        f"ulimit -c 0 -f {limits.file_bytes // 1024}",
        # Make the OOM killer choose the command instead of Proofbot.
        "echo 1000 >/proc/self/oom_score_adj",
        # Use a separate process group, so that `kill 0` signals only the command.
        "set -m",
        f"{BASH_PATH} {quote(script_path)} 2>&3 3>&- &",
        "wait $!",
    ]
    return os.fsencode("\n".join(lines))


def format_export(name: str, value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InputError(f"{name!r} is not a valid shell variable name.")
    if "\0" in value:
        raise InputError(f"The value of the variable {name} contains a NUL character.")
    return f"export {name}={quote(value)}"
