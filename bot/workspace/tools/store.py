"""The directory of installed tools, which all repositories and processes share.

An entry gets its name by an atomic rename, so a process that is killed leaves no partial entry.
"""

import os
import platform
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from bot.cancellation import CancellationToken
from bot.config.tool_spec import ToolSpec
from bot.digests import compute_short_digest
from bot.sandbox.command import Sandbox, SandboxDirectories
from bot.sandbox.live_output import LineWriter, discard_line, open_live_output
from bot.workspace.activation import Activation
from bot.workspace.checkout import remove_directory
from bot.workspace.failure import SetupError
from bot.workspace.locking import acquire_file_lock
lazy from bot.sandbox.entry_script import BASH_PATH
lazy from bot.workspace.tools.host_probe import CONDA_COMPILERS, probe_host_tools
lazy from bot.workspace.tools.installation import Installation, Installer, InstallRequest

_DAY_SEC = 24 * 3600
# A version range gets new releases, so it is solved again after this time.
SOLUTION_TTL_SEC = 7 * _DAY_SEC
# How long each directory keeps an unused entry. Only a killed process leaves one in `staging`.
ENTRY_TTL_SEC = frozendict(prefixes=30 * _DAY_SEC, wrappers=30 * _DAY_SEC, staging=_DAY_SEC)


@dataclass(frozen=True)
class ToolStore:
    """`channel` is a conda channel's name, or the absolute path of a local one."""

    directory: Path
    sandbox: Sandbox
    write_output: LineWriter = discard_line
    channel: str = "conda-forge"

    def provide_tools(
        self, specs: Sequence[ToolSpec], cancel: CancellationToken, *, use_host: bool = True
    ) -> Activation:
        """Return the activation of `specs`. If `use_host`, install only those that the host lacks.

        Raise SetupError if one cannot be installed.
        """
        if not specs:
            return Activation()
        with self._open_installer(cancel) as installer:
            host_tools = probe_host_tools(specs, installer.run_command)
        programs: dict[str, str] = {}
        missing_specs = []
        for spec in specs:
            if use_host and host_tools[spec.package].satisfies_spec(spec):
                programs |= host_tools[spec.package].programs
            else:
                missing_specs.append(str(spec))
        installation = Installation()
        if missing_specs:
            constraints = tuple(str(spec) for spec in specs if spec.version_range)
            request = InstallRequest(self.channel, tuple(missing_specs), constraints)
            installation = self._ensure_installation(request, cancel)
            programs |= host_tools[CONDA_COMPILERS].programs | installation.programs
        prefixes = tuple(map(Path, installation.prefixes))
        # A prefix comes first, because its packages need its own copy of a tool that the host has.
        activation = Activation(installation.path_entries, installation.env, prefixes)
        return activation | self.provide_wrappers(programs)

    def provide_wrappers(self, programs: Mapping[str, str]) -> Activation:
        """Return the activation of a directory with a script for each shell command by name."""
        if not programs:
            return Activation()
        directory = self.directory / "wrappers" / compute_short_digest(repr(programs))
        if not _mark_as_used(directory):
            with self._open_staging_directory() as staging_directory:
                for name, command in programs.items():
                    (staging_directory / name).write_text(f'#!{BASH_PATH}\nexec {command} "$@"\n')
                    (staging_directory / name).chmod(0o755)
                with suppress(OSError):  # Another process has created the same directory.
                    staging_directory.rename(directory)
        return Activation((str(directory),), readable_paths=(directory,))

    def _ensure_installation(
        self, request: InstallRequest, cancel: CancellationToken
    ) -> Installation:
        key = compute_short_digest(repr((request, platform.machine(), platform.libc_ver())))
        solution_file = self.directory / "solutions" / f"{key}.json"
        with acquire_file_lock(self.directory / "locks" / key, cancel):
            cached = _load_installation(solution_file)
            if cached and _get_age_sec(solution_file) < SOLUTION_TTL_SEC:
                return cached
            self._evict_unused_entries()
            try:
                with (
                    self._open_installer(cancel) as installer,
                    open_live_output(self.write_output, request.title) as on_output,
                ):
                    installation = installer.install_packages(request, on_output)
            except SetupError:
                if cached:  # An outdated solution is still valid while the channel is unreachable.
                    return cached
                raise
            solution_file.with_suffix(".new").write_bytes(msgspec.json.encode(installation))
            solution_file.with_suffix(".new").replace(solution_file)
            return installation

    @contextmanager
    def _open_installer(self, cancel: CancellationToken) -> Iterator[Installer]:
        with self._open_staging_directory() as staging_directory:
            directories = SandboxDirectories(staging_directory)
            run_command = partial(self.sandbox.run_command, directories, cancel=cancel)
            yield Installer(run_command, directories.work, self.directory / "prefixes")

    @contextmanager
    def _open_staging_directory(self) -> Iterator[Path]:
        for name in (*ENTRY_TTL_SEC, "solutions"):
            (self.directory / name).mkdir(parents=True, exist_ok=True)
        directory = self._generate_staging_path()
        directory.mkdir()
        try:
            yield directory
        finally:
            remove_directory(directory)

    def _generate_staging_path(self) -> Path:
        return self.directory / "staging" / secrets.token_hex(8)

    def _evict_unused_entries(self) -> None:
        for name, ttl_sec in ENTRY_TTL_SEC.items():
            for entry in list((self.directory / name).iterdir()):
                with suppress(FileNotFoundError):  # Another process has removed it.
                    if _get_age_sec(entry) > ttl_sec:
                        remove_directory(entry.rename(self._generate_staging_path()))


def _load_installation(solution_file: Path) -> Installation | None:
    """Return the installation in `solution_file`, or None if it or one of its prefixes is gone."""
    try:
        installation = msgspec.json.decode(solution_file.read_bytes(), type=Installation)
    except FileNotFoundError, msgspec.DecodeError:
        return None
    return installation if all(map(_mark_as_used, map(Path, installation.prefixes))) else None


def _mark_as_used(entry: Path) -> bool:
    """Postpone the eviction of `entry`, and return whether it exists."""
    with suppress(FileNotFoundError):
        os.utime(entry)
        return True
    return False


def _get_age_sec(path: Path) -> float:
    return time.time() - path.stat().st_mtime
