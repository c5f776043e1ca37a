"""Finds the commands with which CI downloads a browser for its tests."""

import re
import shlex
from collections.abc import Iterable, Iterator

from bot.environment.command_kinds import is_reusable_command, strip_launchers
from bot.environment.shell import ShellCommand

BROWSER_INSTALL_PATTERN = re.compile(
    r"(?:(?:pnpm|yarn|bun)(?: run)? )?((?:playwright|cypress|puppeteer browsers) install(?: .*)?)"
)
# They install system packages, which needs root.
ROOT_OPTIONS = ("--with-deps", "--install-deps")


def iter_browser_installs(commands: Iterable[ShellCommand]) -> Iterator[str]:
    """Yield each browser download in `commands`, without its launcher and `ROOT_OPTIONS`."""
    for command in filter(is_reusable_command, commands):
        if match := BROWSER_INSTALL_PATTERN.fullmatch(strip_launchers(command)):
            yield shlex.join(word for word in match[1].split() if word not in ROOT_OPTIONS)
