"""The pytest fixtures that all tests share."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.actions_runner import ActionsRunner
from tests.support.cli_process import CliProcess, find_free_port
from tests.support.fake_model import FakeModel
from tests.support.github import FakeGitHub
from tests.support.local_runner import LocalRunner


@pytest.fixture
def fake_model() -> Iterator[FakeModel]:
    model = FakeModel()
    yield model
    model.close()
    assert not model.rejected_requests, "the real API would have rejected these requests"


@pytest.fixture
def fake_github(tmp_path: Path) -> Iterator[FakeGitHub]:
    root = tmp_path / "github"
    root.mkdir()
    github = FakeGitHub(root)
    yield github
    github.close()
    if github.unsupported_requests:
        print(
            "The fake GitHub has no route for:",
            *sorted(set(github.unsupported_requests)),
            sep="\n  ",
        )


@pytest.fixture
def cli_process(tmp_path: Path, fake_model: FakeModel) -> Iterator[CliProcess]:
    process = CliProcess(tmp_path, fake_model.url)
    yield process
    process.close()


@pytest.fixture
def local_runner(tmp_path: Path, fake_model: FakeModel) -> Iterator[LocalRunner]:
    runner = LocalRunner(tmp_path, fake_model)
    yield runner
    runner.close()


@pytest.fixture
def postgres_url() -> Iterator[str]:
    """Start a PostgreSQL server for this test, and yield its URL."""
    debian_bin_directory = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    pg_ctl = shutil.which("pg_ctl", path=debian_bin_directory) or pytest.skip(
        "PostgreSQL is not installed"
    )
    bin_directory = Path(pg_ctl).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL cannot run as root.
    port = find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run_program(program: str, *arguments: str) -> None:
            command = [str(bin_directory / program), "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, stdout=subprocess.DEVNULL, check=True)

        run_program("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        run_program("pg_ctl", "-w", "-o", f"-h 127.0.0.1 -p {port} -k {directory}", "start")
        yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
        run_program("pg_ctl", "-w", "-m", "immediate", "stop")


@pytest.fixture
def actions_runner(
    tmp_path: Path, fake_github: FakeGitHub, fake_model: FakeModel, monkeypatch: pytest.MonkeyPatch
) -> ActionsRunner:
    monkeypatch.setattr("bot.github.client.RETRY_DELAYS_SEC", (0.01,))
    return ActionsRunner(tmp_path, fake_github, fake_model)
