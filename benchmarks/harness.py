"""Provides each benchmark with the installed programs, and with new fakes to run them against."""

import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.cli_process import CliProcess
from tests.support.fake_model import FakeModel
from tests.support.github import FakeEvent, FakeGitHub

PROGRAMS_DIRECTORY = Path(__file__).with_name("programs")
MODEL = "claude-sonnet-4-5"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
}


@dataclass(frozen=True)
class Fixture:
    environments_directory: Path
    cli_process: CliProcess
    fake_model: FakeModel
    fake_github: FakeGitHub

    def run_program(self, environment: str, program: str, *arguments: object, **env: str) -> str:
        """Run `program` from the virtual environment `environment`, and return its stdout."""
        command = [
            self.environments_directory / environment / "bin" / program,
            *map(str, arguments),
        ]
        variables: Mapping[str, str] = self.cli_process.env | NO_TELEMETRY | env
        process = subprocess.run(
            command,
            cwd=self.cli_process.checkout,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    def run_job(self, event: FakeEvent, **expected_outputs: str) -> None:
        """Run one Actions job on an empty runner, and assert that it has `expected_outputs`."""
        result = self.cli_process.run_action_process(self.fake_github, event)
        assert expected_outputs.items() <= result.outputs.items(), result.text

    def run_cli(self, *arguments: str, expected_exit_code: int = 0) -> str:
        result = self.cli_process.run_cli(*arguments, timeout_sec=600)
        assert result.exit_code == expected_exit_code, result.text
        return result.stdout


@dataclass(frozen=True)
class Harness:
    environments_directory: Path
    repetitions: int

    @contextmanager
    def create_fixture(self, *, thinking: bool = True) -> Iterator[Fixture]:
        with tempfile.TemporaryDirectory(dir=self.environments_directory) as directory:
            root = Path(directory)
            (root / "github").mkdir()
            with (
                closing(FakeModel(thinking=thinking)) as fake_model,
                closing(FakeGitHub(root / "github")) as fake_github,
                closing(CliProcess(root, fake_model.url)) as cli_process,
            ):
                yield Fixture(self.environments_directory, cli_process, fake_model, fake_github)
                assert not fake_model.rejected_requests, fake_model.rejected_requests
