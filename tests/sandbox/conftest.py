import shutil
import uuid
from contextlib import suppress

import psutil
import pytest

from bot.cancellation import CancellationToken
from bot.sandbox.command import SandboxCommand, SandboxDirectories
from bot.sandbox.limits import ResourceLimits
from bot.sandbox.selection import open_sandbox
from tests.sandbox.backends import CONFINING_BACKENDS


def pytest_generate_tests(metafunc):
    """Run a test on every backend, unless the test or its module sets `BACKENDS`."""
    if "backend" in metafunc.fixturenames:
        default_backends = getattr(metafunc.module, "BACKENDS", [*CONFINING_BACKENDS, "unconfined"])
        metafunc.parametrize("backend", getattr(metafunc.function, "BACKENDS", default_backends))


@pytest.fixture
def sandbox_directories(tmp_path):
    return SandboxDirectories(tmp_path / "sandbox")


@pytest.fixture
def open_backend(backend, monkeypatch):
    """Return a function that opens the backend with the environment at the time of the call."""
    if backend == "sandbox-runtime" and not shutil.which("srt"):
        pytest.skip("sandbox-runtime is not installed")
    monkeypatch.setenv("PROOFBOT_SANDBOX", backend)
    return lambda **limits: open_sandbox(
        unconfined=backend == "unconfined", limits=ResourceLimits(**limits)
    )


@pytest.fixture(scope="session")
def sandbox_cache():
    return {}


@pytest.fixture
def sandbox(backend, open_backend, sandbox_cache):
    if backend not in sandbox_cache:
        sandbox_cache[backend] = open_backend()
    return sandbox_cache[backend]


@pytest.fixture
def run_script(sandbox, sandbox_directories):
    return lambda script, **options: sandbox.run_command(
        sandbox_directories, SandboxCommand(script, **options), CancellationToken()
    )


class DaemonProcess:
    """A process that detaches from its session and parent, and has a unique name on the host."""

    def __init__(self):
        self._name = f"daemon-{uuid.uuid4().hex}"
        self.script = (
            f"(setsid bash -c ': >started; exec -a {self._name} sleep 60' &)\n"
            "until [ -e started ]; do sleep 0.01; done\n"
        )

    @property
    def is_alive(self):
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if self._name in " ".join(process.cmdline()):
                    return True
        return False


@pytest.fixture
def daemon():
    return DaemonProcess()
