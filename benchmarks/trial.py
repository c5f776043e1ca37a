"""Runs Proofbot's command line and git in a checkout, apart from the user's own state."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# Installers need the certificate settings. The model's variables are passed only on request.
INHERITED_VARIABLE_PATTERN = re.compile(r"PATH|LANG|RUSTUP_HOME|\w*_(CERTS?|CERT_FILE|CA_BUNDLE)")
MODEL_VARIABLE_PATTERN = re.compile(r"ANTHROPIC_\w+")
NON_SOURCE_PATTERN = re.compile(
    r"(^|[/._-])(x?tests?|specs?|conftest|runtests|config)[/._-]"
    r"|(^|/)(\.|setup|manage|noxfile|scripts/)"
)
MAX_CAUSE_CHARS = 120


def create_environment(output_directory, *, has_model):
    """Return the variables for a `Trial` whose home and state are in `output_directory`."""
    home = output_directory / ".home"
    home.mkdir(parents=True, exist_ok=True)
    return {
        name: value
        for name, value in os.environ.items()
        if INHERITED_VARIABLE_PATTERN.fullmatch(name)
        or (has_model and MODEL_VARIABLE_PATTERN.fullmatch(name))
    } | {"HOME": str(home), "PROOFBOT_HOME": str(output_directory / ".state")}


def format_cause_cell(cause):
    return " ".join(cause.split()).replace("|", "/")[:MAX_CAUSE_CHARS]


@dataclass(frozen=True)
class Trial:
    """A disposable checkout. The output of Proofbot's commands is appended to `log_path`."""

    checkout: Path
    env: dict[str, str]
    log_path: Path

    def run_init(self):
        """Write the config and the workflow file, and return the duration in seconds."""
        return self._run_proofbot("init", "--force", "--action", "acme/proofbot@v1")

    def run_recipe(self, recipe, base, *assignments):
        """Return the JSON report, or only an `error` without one, and the duration in seconds."""
        duration_sec = self._run_proofbot("run", recipe, *assignments, "--base", base, "--json")
        last_line = self.log_path.read_text(errors="replace").rstrip().rpartition("\n")[2]
        error_report = {"error": last_line}
        return json.loads(last_line) if last_line.startswith("{") else error_report, duration_sec

    def commit_changes(self):
        self.run_git("add", "--all")
        self.run_git("commit", "--quiet", "--no-verify", "--allow-empty", "--message=Benchmark")

    def run_git(self, *arguments):
        """Return the standard output. Raise CalledProcessError, which has the standard error."""
        identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
        command = ["git", *identity, *arguments]
        return subprocess.check_output(
            command, cwd=self.checkout, env=self.env, stderr=subprocess.PIPE, text=True
        )

    def _run_proofbot(self, *arguments):
        """Return the command's duration in seconds."""
        started_at = time.monotonic()
        with self.log_path.open("a") as log_file:
            # Otherwise a command that prints nothing would appear to print the previous report.
            print("$ proofbot", *arguments, file=log_file, flush=True)
            subprocess.run(
                [sys.executable, "-P", "-m", "bot.cli", *arguments],
                cwd=self.checkout,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                check=False,
            )
        return time.monotonic() - started_at
