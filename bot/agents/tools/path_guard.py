"""Enforcement of an agent's denied paths for the file tools."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from bot.agents.tools import file_io
from bot.agents.tools.base import ToolError
from bot.agents.tools.shell import CommandExecutor
from bot.config.patterns import compile_path_matcher, expand_braces
from bot.recipe.agent import DeniedPaths, ToolAccess

# Represents the filesystem root, so that one matcher also handles paths outside the workspace.
EXTERNAL_PATH_PREFIX = ":"
RESOLVE_PATH_SCRIPT = f"""{file_io.FIND_ANCESTOR_SCRIPT}
printf '%s\\0%s' "$(pwd -P)" "$(realpath -- "$existing")$missing"
"""


class PathGuard:
    """Checks each path both as written and with symlinks resolved."""

    def __init__(self, execute_command: CommandExecutor, rules: Sequence[DeniedPaths]) -> None:
        self._execute_command = execute_command
        self._rules = [(rule.access, _build_deny_matcher(rule)) for rule in rules]

    def require_access(self, path: str, *required_access: ToolAccess) -> None:
        for access, is_denied in self._rules:
            if access in required_access and any(map(is_denied, self._resolve_path_forms(path))):
                raise ToolError(f"This agent's rules do not allow it to {access} {path}.")

    def build_read_filter(self, directory: str) -> Callable[[str], bool]:
        deny_matchers = [is_denied for access, is_denied in self._rules if access == "read"]
        directory_forms = self._resolve_path_forms(directory or ".") if deny_matchers else set()
        return lambda name: (
            not any(
                is_denied(posixpath.normpath(f"{directory_form}/{name}"))
                for directory_form in directory_forms
                for is_denied in deny_matchers
            )
        )

    def _resolve_path_forms(self, path: str) -> set[str]:
        stdout = file_io.run_script(self._execute_command, RESOLVE_PATH_SCRIPT, [path])
        root, real_path = stdout.decode(errors="replace").split("\0")
        absolute_paths = (
            "/" + posixpath.normpath(path_form).lstrip("/")
            for path_form in (posixpath.join(root, path), real_path)
        )
        return {
            posixpath.relpath(path_form, root)
            if f"{path_form}/".startswith(f"{root}/")
            else EXTERNAL_PATH_PREFIX + path_form
            for path_form in absolute_paths
        }


def _build_deny_matcher(rule: DeniedPaths) -> Callable[[str], bool]:
    """Return a predicate for the paths that `rule` denies.

    An ambiguous pattern gets the interpretation that denies more.
    """
    is_matched = compile_path_matcher(_normalize_globs(rule.match, bare_name_prefix="**/"))
    is_excluded = compile_path_matcher(_normalize_globs(rule.exclude, bare_name_prefix="/"))
    return lambda name: is_matched(name) and not is_excluded(name)


def _normalize_globs(globs: Iterable[str], bare_name_prefix: str) -> Iterable[str]:
    for glob in chain.from_iterable(map(expand_braces, globs)):
        if glob.startswith(("/", "~/")):
            yield f"/{EXTERNAL_PATH_PREFIX}{posixpath.expanduser(glob)}"
        elif posixpath.normpath(glob) == ".":
            yield "**"
        else:
            yield ("/" if "/" in glob.rstrip("/") else bare_name_prefix) + posixpath.normpath(glob)
