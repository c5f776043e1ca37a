"""Runs recipes in this process, with real git, sandbox and SQLite, and without the model SDK.

def test_step_outputs_final_reply(local_runner, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY)
    fake_model.set_script("code", [call_bash("echo 2 > value.txt"), reply_text("Done.")])
    report = local_runner.run_recipe(make_step("code"))
    assert list_node_outputs(report, "code") == ["Done."]
"""

import copy
import math
from dataclasses import dataclass
from pathlib import Path

from bot.cancellation import CancellationToken, spawn_thread
from bot.engine.control import RunControl
from bot.model.protocol import ModelReply, Usage
from bot.runtime.processor import process_topic
from bot.runtime.resources import HostResources
from bot.runtime.run_start import LocalRunRequest
from bot.runtime.topic_database import TopicDatabase
from bot.topics.local import create_local_topic, start_run_on_checkout
from tests.support.cli_process import CliProcess

# Only output is billed: `reply_text("…", output_tokens=TOKENS_PER_USD)` costs $1.
TOKENS_PER_USD = 2**17


class InProcessModel:
    """Calls a `FakeModel` without HTTP. A scripted turn that is a function may raise errors."""

    def __init__(self, fake_model):
        self._fake_model = fake_model

    def validate_credentials(self):
        pass

    def preload_sdk(self):
        pass

    def get_input_price(self, model):
        return 0.0

    def get_output_price(self, model):
        return 1 / TOKENS_PER_USD

    def generate_reply(self, request, cancel):
        field_names = ("model", "system", "tools", "messages", "effort")
        body = copy.deepcopy({name: getattr(request, name) for name in field_names})
        self._fake_model.validate_history(body)
        future = spawn_thread(lambda: self._fake_model.handle_request(body))
        message, _ = cancel.wait_for_result(future)
        input_tokens = message["usage"]["input_tokens"]
        output_tokens = message["usage"]["output_tokens"]
        usage = Usage(input_tokens, output_tokens, cost_usd=output_tokens / TOKENS_PER_USD)
        return ModelReply(message["content"], message["stop_reason"], usage)


@dataclass(frozen=True)
class FakeModelResources(HostResources):
    in_process_model: InProcessModel | None = None

    @property
    def model(self):
        return self.in_process_model


class LocalRunner(CliProcess):
    """Acts on the latest started run. `run_cli` and `start_cli` share its state directory."""

    def __init__(self, root, fake_model):
        super().__init__(root, fake_model.url)
        self.state_directory = Path(self.env["PROOFBOT_HOME"])
        self.state_directory.mkdir()
        self.fake_model = fake_model
        self.topic_database = TopicDatabase(self.make_resources())
        self.run_record = None

    def make_resources(self, *, wait=False, operator_limit=None):
        max_wait_sec = math.inf if wait else 0
        return FakeModelResources(
            self.state_directory,
            self.env,
            max_wait_sec,
            operator_limit,
            InProcessModel(self.fake_model),
        )

    def start_run(self, *steps, input_values=None, base=None, model_script=None, **recipe_fields):
        """Start a run of the nodes in `steps`, or of one recipe by name or path. Return its id."""
        if not (self.checkout / ".git").exists():
            self.commit_files({"value.txt": "1\n"})
        recipe = (
            steps[0] if isinstance(steps[0], str) else self.write_recipe(*steps, **recipe_fields)
        )
        request = LocalRunRequest(recipe, input_values or {}, model_script)
        self.run_record = start_run_on_checkout(self.topic_database, request, self.checkout, base)
        return self.run_record.id

    def advance_run(self, cancel=None, *, channels=(), integration=None, **resource_options):
        """Advance the run until it ends or is suspended. With `wait=True`, poll idle watches."""
        database = TopicDatabase(
            self.make_resources(**resource_options), self.topic_database.database
        )
        topic = create_local_topic(database, self.run_state, channels)
        if integration:
            topic = copy.replace(topic, create_integration=lambda _: integration)
        process_topic(topic, cancel or CancellationToken())
        return self.report

    def run_recipe(self, *steps, wait=False, **recipe_fields):
        self.start_run(*steps, **recipe_fields)
        return self.advance_run(wait=wait)

    def post_control(self, verb, text=""):
        """Post a control to the inbox, as another process would."""
        self.topic_database.send_control(
            self.run_record, RunControl(self.run_record.id, verb, text)
        )

    def apply_control(self, verb, text="", **options):
        self.post_control(verb, text)
        return self.advance_run(**options)

    @property
    def run_state(self):
        return self.topic_database.load_run(self.run_record)

    @property
    def report(self):
        run_record = self.topic_database.run_index.get_run_by_prefix(self.run_record.id)
        return self.topic_database.load_report(run_record)

    def read_branch_file(self, path):
        """Return the content of `path` on the run's branch."""
        return self.run_git("show", f"proofbot/{self.run_record.id}:{path}")


def list_node_outputs(report, node_id):
    return [node.output for node in report.nodes if node.id == node_id]


def get_node_statuses(report):
    """Return each execution's status by path: `code`, or `code@2` in a loop's second round."""
    return {node.path: node.status for node in report.nodes}
