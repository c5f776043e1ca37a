"""Builds the bubblewrap arguments that mount host paths in the sandbox."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from bot.errors import InputError
from bot.sandbox.command import SandboxCommand, SandboxDirectories
from bot.sandbox.path_remap import create_remap_symlink, remap_path
from bot.sandbox.toolchains import SYSTEM_DIRECTORIES, Toolchains

SANDBOX_WORKDIR = Path("/workspace")
SANDBOX_HOME = Path("/home/proofbot")
SANDBOX_TMP = Path("/tmp")
_COMMAND_CONTROLLED_DIRECTORIES = (SANDBOX_HOME, SANDBOX_TMP)

# Programs that use TCMalloc, such as mongod, abort without it.
_CPU_TOPOLOGY_PATH = Path("/sys/devices/system/cpu")
_ETC_PATTERNS = (
    *("alternatives", "ld.so.cache", "localtime", "os-release", "protocols"),
    *("services", "mime.types", "fonts", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/java"),
    *("ca-certificates/extracted", "crypto-policies", "java", "java-*", "maven/m2.conf"),
    *("maven/logging", "php", "R"),
)


class MountKind(Enum):
    """Of two mounts at the same path, the kind with the higher value takes precedence."""

    HIDDEN = 1
    LINK = 2
    READABLE = 3
    WRITABLE = 4


@dataclass(frozen=True)
class Mount:
    path: Path
    kind: MountKind
    link_target: str = ""


def list_system_paths() -> list[Path]:
    etc_paths = (path for pattern in _ETC_PATTERNS for path in Path("/etc").glob(pattern))
    paths = (*map(Path, SYSTEM_DIRECTORIES), _CPU_TOPOLOGY_PATH, *etc_paths)
    return [path for path in paths if os.access(path, os.R_OK)]


class MountLayout:
    """The sandbox's mounts. Those that all commands share are computed once."""

    def __init__(self, toolchains: Toolchains) -> None:
        mounts = [
            *map(_build_system_mount, list_system_paths()),
            *(Mount(path, MountKind.READABLE) for path in toolchains.readable_paths),
            *(Mount(path, MountKind.HIDDEN) for path in toolchains.hidden_paths),
            *(
                Mount(link_path, MountKind.LINK, str(target))
                for link_path, target in toolchains.symlinks.items()
            ),
        ]
        mounts = [mount for mount in mounts if not mount.path.is_relative_to(SANDBOX_WORKDIR)]
        mounts = list(_remove_redundant_mounts(mounts))
        # Copying a small file costs each command less than mounting it.
        self.copied_files = {
            str(mount.path): mount.path.read_bytes()
            for mount in mounts
            if _is_small_config_file(mount)
        }
        self._base_arguments = [
            argument
            for mount in mounts
            if not _is_small_config_file(mount)
            for argument in _build_mount_arguments(mount)
        ]
        self._base_mounts = mounts
        self._remapped_paths = [
            mount.path
            for mount in mounts
            if remap_path(mount.path, _COMMAND_CONTROLLED_DIRECTORIES) != mount.path
        ]

    def prepare_mount_arguments(
        self, directories: SandboxDirectories, command: SandboxCommand
    ) -> list[str]:
        """Return the arguments for `command`, and create the symbolic links to remapped mounts."""
        command_mounts = _list_command_mounts(directories, command, self._base_mounts)
        for path in (*self._remapped_paths, *(mount.path for mount in command_mounts)):
            for sandbox_path, host_path in (
                (SANDBOX_HOME, directories.home),
                (SANDBOX_TMP, directories.tmp),
            ):
                if path.is_relative_to(sandbox_path):
                    create_remap_symlink(path, sandbox_path, host_path)
        writable_mounts = (
            (directories.work, SANDBOX_WORKDIR),
            (directories.home, SANDBOX_HOME),
            (directories.tmp, SANDBOX_TMP),
        )
        return [
            *self._base_arguments,
            *(argument for mount in command_mounts for argument in _build_mount_arguments(mount)),
            *(
                argument
                for host_path, sandbox_path in writable_mounts
                for argument in ("--bind", str(host_path.absolute()), str(sandbox_path))
            ),
        ]


def _build_system_mount(path: Path) -> Mount:
    real_path = path.resolve()
    if real_path != path and real_path.is_relative_to("/usr"):
        return Mount(path, MountKind.LINK, os.path.relpath(real_path, path.parent))
    return Mount(path, MountKind.READABLE)


def _is_small_config_file(mount: Mount) -> bool:
    path = mount.path
    is_in_etc = mount.kind is MountKind.READABLE and path.is_relative_to("/etc")
    return is_in_etc and path.is_file() and path.stat().st_size < 200_000


def _remove_redundant_mounts(mounts: Iterable[Mount]) -> Iterator[Mount]:
    """Yield the `mounts` that change what their enclosing mount exposes, outermost first."""
    enclosing_mounts: list[Mount] = []
    for mount in sorted(mounts, key=lambda mount: (mount.path, mount.kind.value)):
        while enclosing_mounts and not mount.path.is_relative_to(enclosing_mounts[-1].path):
            enclosing_mounts.pop()
        is_exposed = bool(enclosing_mounts) and enclosing_mounts[-1].kind is not MountKind.HIDDEN
        if is_exposed == (mount.kind is MountKind.HIDDEN):
            enclosing_mounts.append(mount)
            yield mount


def _resolve_mount(mount: Mount, base_mounts: Sequence[Mount]) -> Mount:
    """Move `mount` to its real path if `base_mounts` expose a symbolic link in its path.

    bubblewrap cannot mount through a link with an absolute target. The link itself stays visible,
    so commands still reach the mount by its original path.
    """
    real_path = mount.path.resolve()
    if real_path == mount.path:
        return mount
    for link in filter(Path.is_symlink, (mount.path, *mount.path.parents)):
        # `base_mounts` is sorted outermost first, so the last match decides what is visible.
        enclosing_mounts = [base for base in base_mounts if link.is_relative_to(base.path)]
        if enclosing_mounts and enclosing_mounts[-1].kind is not MountKind.HIDDEN:
            return Mount(real_path, mount.kind)
    return mount


def _list_command_mounts(
    directories: SandboxDirectories, command: SandboxCommand, base_mounts: Sequence[Mount]
) -> Sequence[Mount]:
    mounts = [Mount(path.absolute(), MountKind.READABLE) for path in command.readable_paths]
    mounts += [Mount(path.absolute(), MountKind.WRITABLE) for path in command.writable_paths]
    resolved_mounts = [_resolve_mount(mount, base_mounts) for mount in mounts]
    writable_paths = {directories.work, directories.home, directories.tmp, *command.writable_paths}
    for mount in (*mounts, *resolved_mounts):
        if mount.path.is_relative_to(SANDBOX_WORKDIR):
            raise InputError(
                f"Cannot mount {mount.path}: the sandbox reserves {SANDBOX_WORKDIR} for the "
                "working tree. Set PROOFBOT_HOME to a directory outside it."
            )
        if not writable_paths.isdisjoint(mount.path.parents):
            raise ValueError(
                f"Cannot mount {mount.path}: a command could replace it with a symlink."
            )
    return sorted(resolved_mounts, key=lambda mount: (mount.path, mount.kind.value))


def _build_mount_arguments(mount: Mount) -> tuple[str, ...]:
    sandbox_path = str(remap_path(mount.path, _COMMAND_CONTROLLED_DIRECTORIES))
    match mount.kind:
        case MountKind.READABLE:
            return "--ro-bind", str(mount.path), sandbox_path
        case MountKind.WRITABLE:
            return "--bind", str(mount.path), sandbox_path
        case MountKind.LINK:
            return "--symlink", mount.link_target, sandbox_path
        case MountKind.HIDDEN if mount.path.is_dir():
            return "--size", "4096", "--tmpfs", sandbox_path
        case MountKind.HIDDEN:
            return "--dev-bind", os.devnull, sandbox_path
