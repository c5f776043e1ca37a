"""Loads python_reporter.py when the process imports a test runner.

A `.pth` file runs this at every startup, so it is short, imports nothing and supports Python 3.7.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    # The `.pth` file defines this.
    HOOK_PATH: str

MODULE_NAMES = {"_pytest.main", "unittest.suite", "nox.sessions", "tox.run", "hatch.cli"}
reporter_globals: dict[str, Any] = {}


def patch_module(module: ModuleType) -> None:
    if not reporter_globals:
        directory = HOOK_PATH.rpartition("/")[0]  # noqa: F821
        reporter_globals.update(__name__=__name__, DIRECTORY=directory, FINDER=RunnerFinder)
        # Coverage tools ignore a file name in angle brackets.
        exec(compile(REPORTER_SOURCE, "<proofbot>", "exec"), reporter_globals)
    reporter_globals["patch_module"](module)


class RunnerFinder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in MODULE_NAMES:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        class PatchingLoader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                super().exec_module(module)
                patch_module(module)

        spec = PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and type(spec.loader) is SourceFileLoader):
            return None
        spec.loader = PatchingLoader(name, spec.origin)
        return spec


# Python may process a site directory twice, and both the user site and a virtual environment.
if __name__ == "proofbot_reporter" and all(
    getattr(finder, "__module__", "") != __name__ for finder in sys.meta_path
):
    # Read now, since the project may mock `open` before it imports a runner.
    with open(HOOK_PATH.replace("_hook.py", "_reporter.py"), "rb") as file:  # noqa: F821, PTH123
        REPORTER_SOURCE = file.read()
    sys.meta_path.insert(0, RunnerFinder)
    for imported_name in MODULE_NAMES & sys.modules.keys():
        patch_module(sys.modules[imported_name])
