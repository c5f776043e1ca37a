"""Runs the installed `proofbot` as a subprocess: as a user, an Actions runner or a server."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy from tests.support.github import FakeEvent, FakeGitHub

type Json = dict[str, Any]

API_KEY = "sk-ant-dummy-key-for-the-scripted-model"
STATE_KEY = "a-dummy-state-key-that-is-long-enough-to-be-accepted"
# `make test` installs programs in the last directory if it cannot install them system-wide.
EXECUTABLE_SEARCH_PATH = f"/usr/local/bin:/usr/bin:/bin:{sys.prefix}/tools/usr/bin"


@dataclass
class CliResult:
    exit_code: int
    stdout: str
    stderr: str
    outputs: dict[str, str] = field(default_factory=dict)

    @property
    def json(self) -> Any:
        assert self.stdout.strip(), f"stdout is empty; exit code {self.exit_code}: {self.stderr}"
        return json.loads(self.stdout)

    @property
    def text(self) -> str:
        return self.stdout + self.stderr

    def find_nodes(self, identifier: str) -> list[Json]:
        return [node for node in self.json["nodes"] if node["id"] == identifier]


def wait_until(predicate: Callable[[], object], timeout_sec: float = 60) -> None:
    deadline = time.monotonic() + timeout_sec
    while not predicate():
        assert time.monotonic() < deadline, f"the predicate is still false after {timeout_sec} s"
        time.sleep(0.02)


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def get_http_status(url: str) -> int | None:
    """Return the status of a GET of `url`, without redirects, or None if the request fails."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    try:
        return int(opener.open(url, timeout=5).status)
    except OSError:
        return None


def kill_process_group(process: subprocess.Popen[str]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class CliProcess:
    def __init__(self, root: Path, model_url: str) -> None:
        self.root = root
        self.checkout = root / "checkout"
        self.home = root / "home"
        self.checkout.mkdir()
        self.home.mkdir()
        self.env = {
            "PATH": EXECUTABLE_SEARCH_PATH,
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "PROOFBOT_HOME": str(root / "state"),
            "ANTHROPIC_API_KEY": API_KEY,
            "ANTHROPIC_BASE_URL": model_url,
        }
        self._processes: list[subprocess.Popen[str]] = []

    def close(self) -> None:
        for process in self._processes:
            kill_process_group(process)

    def run_git(self, *arguments: str) -> str:
        identity_options = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        command = ["git", *identity_options, *arguments]
        return subprocess.check_output(command, cwd=self.checkout, env=self.env, text=True).strip()

    def commit_files(self, files: dict[str, str]) -> None:
        if not (self.checkout / ".git").exists():
            self.run_git("init", "-q", "-b", "main")
        for name, content in files.items():
            path = self.checkout / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        self.run_git("add", "-A")
        self.run_git("commit", "-q", "-m", "change")

    def write_recipe(self, *steps: Json, **fields: Any) -> str:
        path = Path(tempfile.mkdtemp(dir=self.root)) / "trial.workflow.json"
        path.write_text(json.dumps({"name": "trial", **fields, "steps": steps}, indent=2))
        return str(path)

    def run_cli(
        self, *arguments: str, env: dict[str, str] | None = None, timeout_sec: int = 120
    ) -> CliResult:
        completed = subprocess.run(
            [os.environ["PROOFBOT"], *arguments],
            cwd=self.checkout,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout_sec,
            check=False,
        )
        assert "Traceback (most recent call last)" not in completed.stderr, completed.stderr
        return CliResult(completed.returncode, completed.stdout, completed.stderr)

    def run_recipe(self, recipe: str, *arguments: str) -> CliResult:
        return self.run_cli("run", recipe, *arguments, "--json")

    def start_cli(
        self, *arguments: str, env: dict[str, str] | None = None
    ) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            [os.environ["PROOFBOT"], *arguments],
            cwd=self.checkout,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        self._processes.append(process)
        return process

    def get_latest_run_id(self) -> str:
        return str(self.run_cli("runs", "--json").json[0]["id"])

    def make_runner_env(self, fake_github: FakeGitHub, event: FakeEvent) -> dict[str, str]:
        """Return the environment of a fresh Actions runner that handles `event`."""
        runner_directory = Path(tempfile.mkdtemp(dir=self.root))
        (runner_directory / "event.json").write_text(json.dumps(event.payload))
        (runner_directory / "output").touch()
        return _make_github_url_env(fake_github) | {
            "HOME": str(runner_directory),
            "PROOFBOT_HOME": str(runner_directory / "state"),
            "PROOFBOT_STATE_KEY": STATE_KEY,
            "RUNNER_TEMP": str(runner_directory),
            "GITHUB_ACTIONS": "true",
            "GITHUB_RUN_ID": str(time.time_ns() // 1000),
            "GITHUB_EVENT_NAME": event.name,
            "GITHUB_EVENT_PATH": str(runner_directory / "event.json"),
            "GITHUB_REPOSITORY": event.payload["repository"]["full_name"],
            "GITHUB_TOKEN": fake_github.actions_token,
            "GITHUB_OUTPUT": str(runner_directory / "output"),
            "GITHUB_STEP_SUMMARY": str(runner_directory / "summary"),
        }

    def run_action_process(
        self, fake_github: FakeGitHub, event: FakeEvent, *, expected_exit_code: int = 0, **env: str
    ) -> CliResult:
        """Run one Actions job for `event`, and return its result with the job's outputs."""
        variables = self.make_runner_env(fake_github, event)
        result = self.run_cli("action", env=variables | env)
        assert result.exit_code == expected_exit_code, result.text
        pattern = r"^([\w-]+)(?:=([^\n]*)$|<<([^\n]+)\n(.*?)\n?^\3$)"
        matches = re.findall(pattern, Path(variables["GITHUB_OUTPUT"]).read_text(), re.M | re.S)
        result.outputs = {
            name: value or multiline_value for name, value, _, multiline_value in matches
        }
        return result

    def make_app_env(self, fake_github: FakeGitHub) -> dict[str, str]:
        key_path = self.root / "app.pem"
        key_path.write_text(fake_github.app.private_key)
        return _make_github_url_env(fake_github) | {
            "PROOFBOT_ACCOUNTS": "acme",
            "PROOFBOT_APP_ID": str(fake_github.app.id),
            "PROOFBOT_PRIVATE_KEY_FILE": str(key_path),
            "PROOFBOT_WEBHOOK_SECRET": fake_github.app.webhook_secret,
        }

    def start_server(
        self, fake_github: FakeGitHub, **env: str
    ) -> tuple[subprocess.Popen[str], str]:
        port = str(find_free_port())
        url = f"http://127.0.0.1:{port}"
        arguments = ("serve", "--host", "127.0.0.1", "--port", port)
        process = self.start_cli(*arguments, env=self.make_app_env(fake_github) | env)
        wait_until(lambda: process.poll() is not None or get_http_status(f"{url}/healthz") == 200)
        assert process.poll() is None, "the App did not start"
        return process, url


def _make_github_url_env(fake_github: FakeGitHub) -> dict[str, str]:
    return {
        "GITHUB_SERVER_URL": fake_github.url,
        "GITHUB_API_URL": fake_github.api_url,
        "GITHUB_GRAPHQL_URL": fake_github.graphql_url,
    }
