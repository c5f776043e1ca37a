"""Finds the tools that the host already has, as a sandboxed command sees them."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bot.config.tool_spec import ToolSpec
from bot.sandbox.command import CommandResult, SandboxCommand
from bot.workspace.sandbox_scripts import SCRIPTS_DIRECTORY, build_script

PROBE_TIMEOUT_SEC = 60
# Stands for the host's compilers, under the names that conda-forge's packages call.
CONDA_COMPILERS = "conda-compilers"


@dataclass
class HostTool:
    """`version` is empty if the host lacks the tool. `programs` has a shell command by name."""

    version: str = ""
    programs: dict[str, str] = field(default_factory=dict)

    def satisfies_spec(self, spec: ToolSpec) -> bool:
        return bool(self.version) and spec.matches_version(self.version)


def probe_host_tools(
    specs: Sequence[ToolSpec], run_command: Callable[[SandboxCommand], CommandResult]
) -> dict[str, HostTool]:
    """Return the host's tool for each package of `specs`, and for `CONDA_COMPILERS`."""
    python_match = re.search(r"(?m)^python=+(\d+\.\d+)", "\n".join(map(str, specs)))
    script = build_script(
        SCRIPTS_DIRECTORY / "probe_host_tools.sh",
        packages=sorted({CONDA_COMPILERS, *(spec.package for spec in specs)}),
        python_name=f"python{python_match[1] if python_match else 3}",
    )
    command = SandboxCommand(script, timeout_sec=PROBE_TIMEOUT_SEC, split_stderr=True)
    host_tools: dict[str, HostTool] = defaultdict(HostTool)
    for line in run_command(command).output.splitlines():
        if match := re.fullmatch(r"(\S+) program ([\w.+-]+) (.+)", line):
            host_tools[match[1]].programs[match[2]] = match[3]
        elif match := re.match(r"(\S+) version .*?(\d+(?:\.\d+)+)", line):
            host_tools[match[1]].version = match[2]
    return host_tools
