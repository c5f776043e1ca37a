"""Runs Actions jobs in this process, each on a fresh runner, against the fake GitHub.

def test_job_approves_opened_pull_request(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_model.set_script("reviewer", [submit_approval()])
    assert actions_runner.run_job(pull.make_opened_event())["verdict"] == "APPROVED"
"""

import itertools
import json
import tempfile
from contextlib import nullcontext
from pathlib import Path

from bot.action.job_log import print_message
from bot.action.job_setup import open_state_directory, run_job
from bot.action.ref_lease import LeaseTiming
from bot.cancellation import CancellationToken, spawn_thread
from bot.github.webhooks import parse_webhook_event
from tests.support.cli_process import EXECUTABLE_SEARCH_PATH, STATE_KEY
from tests.support.fake_model import call_tool
from tests.support.local_runner import FakeModelResources, InProcessModel
from tests.support.samples import call_write_file, submit_approval


def create_repo_with_pull(fake_github, files, changed_files=None, *, branch="feature", **options):
    """Create a repository of `files`. Return a pull request, by default setting value.txt to 3."""
    repo = fake_github.create_repo("acme/shop", files)
    return repo.open_pull(branch, changed_files or {"value.txt": "3\n"}, **options)


def script_implement_replies(fake_model, title="Two", body="As asked."):
    """Script a coder that sets value.txt to 2, a reviewer that approves, and a submitter."""
    fake_model.set_script("coder", [call_write_file("value.txt", "2\n")])
    fake_model.set_script("reviewer", [submit_approval()])
    fake_model.set_script("submitter", [call_tool("open_pull_request", title=title, body=body)])


def make_recipe_file(name, *steps):
    """Return a mapping from the path of the repository recipe `name` to its content."""
    return {f".github/proofbot/recipes/{name}.json": json.dumps({"name": name, "steps": steps})}


def get_state_ref(thread):
    return f"refs/proofbot/{thread.number}/state"


class ActionsRunner:
    """Set `cache` to a `FakeActionsCache` to give the jobs access to it."""

    def __init__(self, root, fake_github, fake_model):
        self.root, self.fake_model = root, fake_model
        self.cache = None
        self.timing = LeaseTiming(poll_interval_sec=0.1)
        self.env = {
            "PATH": EXECUTABLE_SEARCH_PATH,
            "GITHUB_SERVER_URL": fake_github.url,
            "GITHUB_API_URL": fake_github.api_url,
            "GITHUB_GRAPHQL_URL": fake_github.graphql_url,
            "GITHUB_TOKEN": fake_github.actions_token,
            "PROOFBOT_STATE_KEY": STATE_KEY,
        }
        self._job_ids = itertools.count(9_000_000)

    def run_job(self, event, *, expected_error="", cancel=None, **env):
        """Run a job and return its outputs. Assert that it fails only with `expected_error`."""
        webhook_event = parse_webhook_event(event.name, event.payload)
        if webhook_event is None:
            return {}
        job_directory = Path(tempfile.mkdtemp(dir=self.root))
        output_path = job_directory / "output"
        output_path.touch()
        job_env = {"GITHUB_RUN_ID": str(next(self._job_ids)), "GITHUB_OUTPUT": str(output_path)}
        state_context = nullcontext(job_directory)
        if self.cache:
            job_env |= self.cache.make_job_env(event)
            state_context = open_state_directory({"RUNNER_TEMP": str(self.root)})
        with state_context as state_directory:
            resources = FakeModelResources(
                state_directory,
                self.env | job_env | env,
                in_process_model=InProcessModel(self.fake_model),
                has_one_repository=True,
                write_output=print_message,
            )
            errors = run_job(
                resources, webhook_event, event.payload, cancel or CancellationToken(), self.timing
            )
        error_text = " ".join(map(str, errors))
        if expected_error:
            assert expected_error in error_text
        else:
            assert not errors, error_text
        return dict(line.split("=", 1) for line in output_path.read_text().splitlines())

    def start_job(self, event, **options):
        """Run a job in a background thread, and return its future."""
        return spawn_thread(lambda: self.run_job(event, **options))
