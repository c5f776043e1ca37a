"""Installs conda packages. The download and the packages' scripts run only in the sandbox."""

import os
import re
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Struct

from bot.config.environment_keys import is_reserved_variable
from bot.config.tool_spec import ToolSpec
from bot.sandbox.command import CommandResult, NetworkPolicy, SandboxCommand
from bot.sandbox.interpreter import build_python_command
from bot.workspace.failure import SetupError, SetupFailure
from bot.workspace.sandbox_scripts import SCRIPTS_DIRECTORY, build_script
from bot.workspace.tools.prefix_metadata import read_declared_env, read_package_programs

DOWNLOAD_TIMEOUT_SEC = 1800
_LIBRARY_PACKAGE_PATTERN = re.compile(r"lib(?!tool$).+|.+-devel")
# With CONDA_PREFIX or conda's GEM_HOME, package managers would install into the read-only prefix.
_IGNORED_VARIABLE_PATTERN = re.compile(r"_|SHLVL|OLDPWD|GEM_HOME|CONDA_PREFIX|.*_BACKUP.*")


class InstallRequest(Struct, frozen=True):
    """`constraints` are versions that apply only if `specs` depend on their packages."""

    channel: str
    specs: tuple[str, ...]
    constraints: tuple[str, ...]

    @property
    def has_libraries(self) -> bool:
        """Whether `specs` name a library. Other tools' dependencies stay hidden from compilers."""
        packages = (ToolSpec.from_text(spec).package for spec in self.specs)
        return any(map(_LIBRARY_PACKAGE_PATTERN.fullmatch, packages))

    @property
    def title(self) -> str:
        return f"install {' '.join(self.specs)}"


class Installation(Struct, frozen=True):
    """The installed `prefixes`, and what they add to a command's environment."""

    prefixes: tuple[str, ...] = ()
    path_entries: tuple[str, ...] = ()
    env: dict[str, str] = {}
    # The shell command of each program in an isolated prefix, which is not on PATH.
    programs: dict[str, str] = {}


type _PrefixName = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]+\Z")]


class _DownloadResult(Struct, frozen=True):
    shared_prefix: _PrefixName | None = None
    # A prefix for each spec whose dependencies conflict with the other tools.
    isolated_prefixes: dict[str, _PrefixName] = {}
    unsolvable_spec: str = ""


@dataclass(frozen=True)
class Installer:
    """`run_command` runs in `work_directory`, which is on the file system of `prefix_root`."""

    run_command: Callable[[SandboxCommand], CommandResult]
    work_directory: Path
    prefix_root: Path

    def install_packages(
        self, request: InstallRequest, on_output: Callable[[bytes], None]
    ) -> Installation:
        """Install `request`, or raise SetupError."""
        download = self._download_prefixes(request, on_output)
        # Activation scripts can write `work_directory`, so the prefixes leave it before they run.
        isolated_prefixes = {
            spec: self._store_prefix(name) for spec, name in download.isolated_prefixes.items()
        }
        installation = Installation()
        if download.shared_prefix:
            installation = self._activate_prefix(
                request, self._store_prefix(download.shared_prefix)
            )
        for spec, prefix in isolated_prefixes.items():
            programs = read_package_programs(prefix, ToolSpec.from_text(spec).package)
            installation = replace(
                installation,
                prefixes=(*installation.prefixes, str(prefix)),
                programs=installation.programs | programs,
            )
        return installation

    def _store_prefix(self, name: str) -> Path:
        prefix = self.prefix_root / name
        try:
            (self.work_directory / name).rename(prefix)
        except OSError:
            if not prefix.is_dir():  # Another request can have the same solution.
                raise
        return prefix

    def _download_prefixes(
        self, request: InstallRequest, on_output: Callable[[bytes], None]
    ) -> _DownloadResult:
        module_spec = find_spec("rattler")
        assert module_spec and module_spec.origin
        package_directory = Path(module_spec.origin).resolve().parent
        local_channels = [Path(request.channel)] if request.channel.startswith("/") else []
        store = {
            "store": str(self.prefix_root),
            "existing_names": [prefix.name for prefix in self.prefix_root.iterdir()],
        }
        command = SandboxCommand(
            build_python_command(Path(__file__).with_name("download.py"), package_directory.parent),
            stdin=msgspec.json.encode(msgspec.structs.asdict(request) | store),
            timeout_sec=DOWNLOAD_TIMEOUT_SEC,
            network_policy=NetworkPolicy(allow_public=True),
            readable_paths=[package_directory, *local_channels],
            on_output=on_output,
        )
        result = self.run_command(command)
        try:
            content = (self.work_directory / "result.json").read_bytes()
            download = msgspec.json.decode(content, type=_DownloadResult)
        except FileNotFoundError, msgspec.DecodeError:
            raise _build_install_error(request, result) from None
        if result.exit_code:
            raise _build_install_error(request, result, download.unsolvable_spec)
        return download

    def _activate_prefix(self, request: InstallRequest, prefix: Path) -> Installation:
        command = SandboxCommand(
            build_script(
                SCRIPTS_DIRECTORY / "activate_prefix.sh",
                prefix=str(prefix),
                has_libraries="yes" if request.has_libraries else "",
            ),
            readable_paths=[prefix],
            max_captured_bytes=2**20,
            split_stderr=True,
        )
        result = self.run_command(command)
        before, _, after = result.output.partition("\0\0")
        old_env, new_env = _parse_env_listing(before), _parse_env_listing(after)
        if result.exit_code or "PATH" not in new_env:
            raise _build_install_error(request, replace(result, output=result.stderr))
        old_entries = old_env["PATH"].split(os.pathsep)
        return Installation(
            (str(prefix),),
            tuple(entry for entry in new_env["PATH"].split(os.pathsep) if entry not in old_entries),
            {
                name: value
                for name, value in (read_declared_env(prefix) | new_env).items()
                if value != old_env.get(name) and not _is_ignored_variable(name)
            },
        )


def _is_ignored_variable(name: str) -> bool:
    return is_reserved_variable(name) or bool(_IGNORED_VARIABLE_PATTERN.fullmatch(name))


def _parse_env_listing(listing: str) -> dict[str, str]:
    return dict(re.findall(r"(?a)(?:^|\0)([A-Za-z_]\w*)=([^\0]*)", listing))


def _build_install_error(
    request: InstallRequest, result: CommandResult, unsolvable_spec: str = ""
) -> SetupError:
    names = ", ".join(f"`{spec}`" for spec in request.specs)
    summary = (
        f"The tool `{unsolvable_spec}` has no installable version on conda-forge"
        if unsolvable_spec
        else f"The installation of {names} from conda-forge failed"
    )
    failed_result = replace(result, exit_code=result.exit_code or 1)
    return SetupError(SetupFailure(request.title, failed_result, summary))
