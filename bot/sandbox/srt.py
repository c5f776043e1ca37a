"""The macOS backend: sandbox-runtime's `srt`, which wraps sandbox-exec. It also runs on Linux."""

import json
import os
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.sandbox.backend import Invocation
from bot.sandbox.command import SandboxCommand, SandboxDirectories
from bot.sandbox.entry_script import BASH_PATH
from bot.sandbox.host_path_backend import HostPathBackend, build_reaper_argv
from bot.sandbox.limits import ResourceLimits
from bot.sandbox.mounts import list_system_paths
from bot.sandbox.network_policy import list_loopback_ports
from bot.sandbox.proxy import HttpProxy
from bot.sandbox.relay import serve_connections
from bot.sandbox.toolchains import Toolchains

# srt's default bypasses the proxy for private ranges, which makes allowed hosts there unreachable.
_NO_PROXY_ENV = frozendict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1,::1")
# Yarn 2 and later ignore the variables that srt sets.
_YARN_PROXY_SCRIPT = "export YARN_HTTP_PROXY=$http_proxy YARN_HTTPS_PROXY=$https_proxy"
_DEFAULT_WRITABLE_PATHS = ("/tmp/claude", "/private/tmp/claude")
_MACOS_SYSTEM_PATHS = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/Library/Apple"),
    *("/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app"),
    *("/private/var/select", "/private/var/db/timezone", "/private/var/db/dyld", "/dev"),
)
_NAME_SERVICE_FILES = ("/etc/hosts", "/etc/passwd", "/etc/group")


class SrtBackend(HostPathBackend):
    def __init__(self, executable: str, toolchains: Toolchains, limits: ResourceLimits) -> None:
        super().__init__(toolchains, limits)
        self._executable = executable
        # On Linux, srt runs a filter from its package inside the sandbox.
        package_directory = Path(executable).resolve().parent.parent
        macos_paths = _MACOS_SYSTEM_PATHS if sys.platform == "darwin" else ()
        self._readable_paths = [
            *list_system_paths(),
            *map(Path, (*_NAME_SERVICE_FILES, *macos_paths)),
            *toolchains.readable_paths,
            package_directory / "vendor",
        ]

    @contextmanager
    def prepare_invocation(
        self, directories: SandboxDirectories, command: SandboxCommand, parent_fd: int
    ) -> Iterator[Invocation]:
        proxy = HttpProxy(command.network_policy)
        ports = list_loopback_ports(command.network_policy)
        preamble = [_YARN_PROXY_SCRIPT]
        if sys.platform == "linux":
            preamble += map(_build_port_forward_script, ports)
        listener = socket.create_server(("127.0.0.1", 0))
        with (
            serve_connections(lambda: {listener: proxy}),
            self.stage_scripts(directories, command, _NO_PROXY_ENV, preamble) as script_directory,
        ):
            settings = {
                "filesystem": self._build_filesystem_settings(
                    directories, command, script_directory
                ),
                "network": {
                    "allowedDomains": [],
                    "deniedDomains": [],
                    # If both ports are set, srt does not start its own proxy.
                    **dict.fromkeys(("httpProxyPort", "socksProxyPort"), listener.getsockname()[1]),
                    # macOS shares the host's loopback interface, and allows all ports or none.
                    "allowLocalBinding": bool(ports) or command.opens_shared_ports,
                },
            }
            (script_directory / "settings.json").write_text(json.dumps(settings))
            search_path = os.pathsep.join(self.toolchains.search_path)
            argv = [
                *("/usr/bin/env", f"PATH={search_path}"),
                *(f"HOME={script_directory}", f"TMPDIR={script_directory}"),
                *(self._executable, "--settings", "settings.json"),
                *("--", BASH_PATH, str(script_directory / "entry")),
            ]
            yield Invocation(
                build_reaper_argv(parent_fd, script_directory, argv), network_denials=proxy.denials
            )

    def _build_filesystem_settings(
        self, directories: SandboxDirectories, command: SandboxCommand, script_directory: Path
    ) -> dict[str, object]:
        writable_paths = [
            directories.work,
            directories.home,
            directories.tmp,
            *command.writable_paths,
        ]
        return {
            "denyRead": ["/", *_list_path_variants(self.toolchains.hidden_paths)],
            "allowRead": _list_path_variants(
                [*self._readable_paths, script_directory, *command.readable_paths, *writable_paths]
            ),
            "allowWrite": _list_path_variants(writable_paths),
            "denyWrite": _DEFAULT_WRITABLE_PATHS,
            "allowGitConfig": True,
        }


def _list_path_variants(paths: Iterable[Path]) -> list[str]:
    return sorted({str(variant) for path in paths for variant in (path.absolute(), path.resolve())})


def _build_port_forward_script(port: int) -> str:
    """Return a script that forwards `port` through srt's proxy on 3128, and waits for it."""
    listen_address = f"TCP-LISTEN:{port},bind=127.0.0.1,fork"
    return (
        f"socat {listen_address} PROXY:127.0.0.1:localhost:{port},proxyport=3128 &>/dev/null &\n"
        f"until grep -q ':{port:04X} 0*:0000 0A' /proc/net/tcp; do kill -0 $! || exit 126; done"
    )
