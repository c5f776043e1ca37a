"""A fake GitHub, a fake model and a Proofbot process, with a hook that intercepts every request."""

import io
import json
import multiprocessing
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from werkzeug import Request, Response

from tests.faults.child import run_child_process
from tests.support.cli_process import CliProcess
from tests.support.fake_model import FakeModel
from tests.support.github import FakeGitHub

FORKSERVER_CONTEXT = multiprocessing.get_context("forkserver")
FORKSERVER_CONTEXT.set_forkserver_preload(["tests.faults.child", "bot.model.pricing"])
# The fake model signs each reply with a digest of its request.
SIGNATURE_PATTERN = re.compile(r'"signature": ?"\d+\.(\w+)"')
CHILD_TIMEOUT_SEC = 300


@dataclass(frozen=True)
class InterceptedRequest:
    """A request to the `api`, `git` or `model` service. `forward_request` returns its response."""

    service: str
    name: str
    # Equal for a request and its retries.
    deduplication_key: object
    is_write: bool
    forward_request: Callable


class FaultScenario:
    """Assign `intercept_request` a function from an `InterceptedRequest` to its response."""

    def __init__(self, parent_directory):
        self.root = Path(tempfile.mkdtemp(dir=parent_directory))
        (self.root / "github").mkdir()
        self.intercept_request = lambda request: request.forward_request()
        self.fake_github = FakeGitHub(self.root / "github")
        self.fake_github.add_middleware(self._wrap_wsgi_app)
        self.fake_model = _InterceptedModel(self)
        self.cli_process = CliProcess(self.root, self.fake_model.url)
        self.log_path = self.root / "log"
        self.log_path.touch()
        self.timeout_sec = 30
        # The workflow runs that GitHub reports as completed.
        self.completed_job_ids = set()
        self.process = self.repo = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
        self.fake_github.close()
        self.fake_model.close()
        log_text = self.log_path.read_text()
        print(log_text)
        assert not re.search(r'File "\S*/bot/', log_text), "the log contains a traceback"
        assert not self.fake_model.rejected_requests

    def start_child(self, *arguments, env=None):
        child_env = self.cli_process.env | (env or {})
        self.process = FORKSERVER_CONTEXT.Process(
            target=run_child_process,
            args=(arguments, child_env, self.cli_process.checkout, self.log_path, self.timeout_sec),
        )
        self.process.start()
        return self.process

    def run_child(self, *arguments, env=None):
        """Run a child process and return its exit code, which is negative if it was killed."""
        process = self.start_child(*arguments, env=env)
        process.join(CHILD_TIMEOUT_SEC)
        assert process.exitcode is not None, f"the child did not exit in {CHILD_TIMEOUT_SEC} s"
        return process.exitcode

    def _wrap_wsgi_app(self, app):
        @Request.application
        def handle_request(request):
            path = request.path
            if path.rpartition("/actions/runs/")[2] in self.completed_job_ids:
                return Response('{"id": 1, "status": "completed"}', mimetype="application/json")
            request.environ["wsgi.input"] = io.BytesIO(body := request.get_data())
            is_read = request.method == "GET" or path.endswith("upload-pack")
            intercepted_request = InterceptedRequest(
                "api" if path.startswith("/api/") else "git",
                f"{request.method} {path}",
                (request.method, request.full_path, body),
                not is_read,
                lambda: Response.from_app(app, request.environ, buffered=True),
            )
            return self.intercept_request(intercepted_request)

        return handle_request


class _InterceptedModel(FakeModel):
    def __init__(self, scenario):
        super().__init__()
        self._scenario = scenario
        # The digest of each request, in order.
        self.request_digests = []

    def handle_request(self, body):
        def forward_request():
            message, fault = FakeModel.handle_request(self, body)
            self.request_digests += SIGNATURE_PATTERN.findall(json.dumps(message))
            return message, fault

        return self._scenario.intercept_request(
            InterceptedRequest("model", "a model call", json.dumps(body), True, forward_request)
        )
