"""Reports the results of pytest and unittest, by the protocol in library.sh.

python_hook.py runs this in the project's interpreters, so it must support Python 3.7. The patches
are removed while tests run.
"""
# ruff: noqa: PTH108, PTH207 (the project's tests may mock pathlib)
# ruff: noqa: F821 (the hook defines two globals)

from __future__ import annotations

import os
import sys

# Bound now, since the project's tests may mock the attributes of `os`.
from os import O_APPEND, O_WRONLY, close, getpid, unlink, write
from os import open as open_descriptor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # python_hook.py defines these.
    DIRECTORY: str
    FINDER: Any

IGNORE_VARIABLE = "PROOFBOT_IGNORE_TESTS"
# An expected failure counts as skipped, as in pytest's JUnit report. Whether an unexpected success
# fails the run depends on the runner, so its exit code decides.
UNITTEST_STATUSES = {
    "addSuccess": "passed",
    "addUnexpectedSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}
# The owner, attribute name, original value and replacement of each patch.
patches: list[tuple[object, str, object, object]] = []


def get_reporter_path(name: str) -> str:
    return f"{DIRECTORY}/{name}"


class Run:
    """One invocation of a runner. It records nothing if another runner started this process."""

    def __enter__(self) -> Run:
        self._pid = getpid()
        self._path = open_report()
        self._marker_path = get_reporter_path(f"running/{self._pid}")
        self._environment = {name: os.environ.get(name) for name in ("PATH", IGNORE_VARIABLE)}
        os.environ[IGNORE_VARIABLE] = "1"
        if "PATH" in os.environ:
            os.environ["PATH"] = os.environ["PATH"].replace(get_reporter_path("bin:"), "")
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not FINDER]
        for owner, name, original, replacement in patches:
            replace_attribute(owner, name, replacement, original)
        return self

    def __exit__(self, *_: object) -> None:
        for owner, name, original, replacement in patches:
            replace_attribute(owner, name, original, replacement)
        sys.meta_path.insert(0, FINDER)
        for name, value in self._environment.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        self._access_files(lambda: unlink(self._marker_path))

    def record_result(self, status: str, name: str) -> None:
        def append_line() -> None:
            descriptor = open_descriptor(self._path, O_WRONLY | O_APPEND)
            write(descriptor, f"{status}\t{' '.join(name.split())}\n".encode(errors="replace"))
            close(descriptor)

        self._access_files(append_line)

    def _access_files(self, operation: Callable[[], None]) -> None:
        """Skip `operation` in a process that a test forked. Its failure must not fail a test."""
        if self._path and getpid() == self._pid:
            try:
                operation()
            except OSError:
                return


def open_report() -> bytes:
    """Return the path of a new report, or nothing if this runner must not report."""
    import subprocess

    command = ["/bin/bash", get_reporter_path("open_report.sh")]
    try:
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    except Exception:  # noqa: BLE001 (the project may have patched `subprocess` to raise anything)
        return b""


def replace_attribute(owner: object, name: str, expected: object, value: object) -> None:
    """Keep the attribute if it is not `expected`, which means that the project has patched it."""
    if getattr(owner, name) is expected:
        setattr(owner, name, value)


def patch_function(owner: object, name: str, wrapper: Callable[..., object]) -> None:
    """Make the function call `wrapper(original, ...)`, except while a runner is active."""
    original = getattr(owner, name, None)

    def replacement(*arguments: object, **keywords: object) -> object:
        if os.environ.get(IGNORE_VARIABLE):
            return original(*arguments, **keywords)  # type: ignore[misc]
        return wrapper(original, *arguments, **keywords)

    if original:
        patches.append((owner, name, original, replacement))
        setattr(owner, name, replacement)


def run_pytest_session(wrap_session: Any, config: Any, session_function: Any) -> object:
    listing_options = ("collectonly", "setuponly", "setupplan")
    if session_function.__name__ != "_main" or any(map(vars(config.option).get, listing_options)):
        return wrap_session(config, session_function)
    hookimpl = sys.modules["_pytest.config"].hookimpl
    failed_ids = set()

    class Plugin:
        # Other plugins change a report's outcome, for example to retry the test.
        @hookimpl(trylast=True)  # type: ignore[untyped-decorator]
        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.nodeid in failed_ids:
                return
            if report.failed and not hasattr(report, "wasxfail"):
                failed_ids.add(report.nodeid)
                run.record_result("failed", report.nodeid)
            elif type(report).__name__.lower() != "subtestreport" and (
                report.skipped or (report.passed and getattr(report, "when", "") == "call")
            ):
                run.record_result(report.outcome, report.nodeid)

        def pytest_collectreport(self, report: Any) -> None:
            self.pytest_runtest_logreport(report)

    with Run() as run:
        config.pluginmanager.register(Plugin(), "proofbot-reporter")
        return wrap_session(config, session_function)


def run_unittest_suite(
    run_suite: Any, suite: object, result: Any, *arguments: object, **keywords: object
) -> object:
    """Observe `result`, which also receives the events of Django's parallel workers."""

    def observe_method(name: str, method: Any) -> Callable[..., object]:
        def observer(test: Any, *details: object, **options: object) -> object:
            # The last argument of `addSubTest` is None if the subtest passed.
            if name != "addSubTest" or (details and details[-1] is not None):
                run.record_result(UNITTEST_STATUSES[name], str(getattr(test, "id", test.__str__)()))
            return method(test, *details, **options)

        return observer

    attributes = getattr(result, "__dict__", {})
    names = [name for name in UNITTEST_STATUSES if hasattr(result, name)]
    overridden = {name: attributes[name] for name in names if name in attributes}
    with Run() as run:
        attributes.update({name: observe_method(name, getattr(result, name)) for name in names})
        try:
            return run_suite(suite, result, *arguments, **keywords)
        finally:
            for name in names:
                attributes.pop(name, None)
            attributes.update(overridden)


def instrument_new_virtualenvs(event: str, arguments: tuple[Any, ...]) -> None:
    """Copy the `.pth` file to the environments that nox, tox or Hatch create during the check."""
    if event != "subprocess.Popen" or os.environ.get(IGNORE_VARIABLE):
        return
    from contextlib import suppress
    from glob import escape, glob
    from shutil import copy

    virtualenv = (arguments[3] or os.environ).get("VIRTUAL_ENV")
    for site in glob(f"{escape(virtualenv)}/lib/*/site-packages") if virtualenv else ():
        with suppress(OSError):
            copy(get_reporter_path("proofbot_reporter.pth"), site)


def patch_module(module: Any) -> None:
    if module.__name__ == "_pytest.main":
        patch_function(module, "wrap_session", run_pytest_session)
    elif module.__name__ == "unittest.suite":
        patch_function(module.BaseTestSuite, "__call__", run_unittest_suite)
        patch_function(module.TestSuite, "run", run_unittest_suite)
    elif hasattr(sys, "addaudithook"):
        sys.addaudithook(instrument_new_virtualenvs)
