"""The Actions cache service and its blob store, with GitHub's rules for scopes."""

import secrets
from dataclasses import dataclass

from flask import Flask, Response, jsonify, request
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from .events import FakeEvent
from .fake_github import FakeGitHub

DEFAULT_BRANCH_REF = "refs/heads/main"
SERVICE_ROUTE = "/github.actions.results.api.v1.CacheService"


@dataclass
class FakeCacheEntry:
    ref: str
    key: str
    version: str
    content: bytes = b""
    is_finalized: bool = False


class FakeActionsCache:
    """Add an event's name to `default_branch_writers` to simulate `cache-mode: write`."""

    def __init__(self, fake_github: FakeGitHub) -> None:
        self.entries: list[FakeCacheEntry] = []
        self.downloaded_keys: list[str] = []
        self.default_branch_writers = {"push", "schedule", "workflow_dispatch"}
        # Requests whose path contains this text get HTTP 500.
        self.failing_path: str | None = None
        self._url = fake_github.url
        self._events_by_token: dict[str, FakeEvent] = {}
        app = Flask(__name__)
        app.before_request(self._inject_fault)
        app.post(f"{SERVICE_ROUTE}/GetCacheEntryDownloadURL")(self._find_entry)
        app.post(f"{SERVICE_ROUTE}/CreateCacheEntry")(self._create_entry)
        app.post(f"{SERVICE_ROUTE}/FinalizeCacheEntryUpload")(self._finalize_entry)
        app.route("/blobs/cache/<int:index>", methods=["GET", "PUT"])(self._serve_blob)
        fake_github.add_middleware(lambda github: DispatcherMiddleware(github, {"/twirp": app}))

    def make_job_env(self, event: FakeEvent) -> dict[str, str]:
        """Return the variables that action.yml passes to a job for `event`."""
        self._events_by_token[token := secrets.token_hex(16)] = event
        return {"ACTIONS_RESULTS_URL": f"{self._url}/", "ACTIONS_RUNTIME_TOKEN": token}

    def list_entries(self, name: str) -> list[FakeCacheEntry]:
        return [entry for entry in self.entries if entry.key.startswith(f"proofbot-{name}-")]

    def _inject_fault(self) -> Response | None:
        request.get_data()
        is_failing = self.failing_path and self.failing_path in request.path
        return Response(status=500) if is_failing else None

    def _get_job_event(self) -> FakeEvent:
        return self._events_by_token[request.headers["Authorization"].removeprefix("Bearer ")]

    def _get_job_ref(self) -> str:
        pull = self._get_job_event().payload.get("pull_request")
        return f"refs/pull/{pull['number']}/merge" if pull else DEFAULT_BRANCH_REF

    def _find_entry(self) -> Response:
        matches = (
            (index, entry)
            for ref in (self._get_job_ref(), DEFAULT_BRANCH_REF)
            for prefix in (request.json["key"], *request.json.get("restore_keys", ()))
            for index, entry in reversed(list(enumerate(self.entries)))
            if (entry.ref, entry.version) == (ref, request.json["version"])
            and entry.key.startswith(prefix)
            and entry.is_finalized
        )
        for index, entry in matches:
            url = self._get_blob_url(index)
            return jsonify(ok=True, signed_download_url=url, matched_key=entry.key)
        return jsonify(ok=False, signed_download_url="", matched_key="")

    def _find_requested_entry(self) -> FakeCacheEntry | None:
        identity = (self._get_job_ref(), request.json["key"], request.json["version"])
        return next(
            (entry for entry in self.entries if (entry.ref, entry.key, entry.version) == identity),
            None,
        )

    def _create_entry(self) -> Response | tuple[Response, int]:
        ref, event_name = self._get_job_ref(), self._get_job_event().name
        if ref == DEFAULT_BRANCH_REF and event_name not in self.default_branch_writers:
            return jsonify(ok=False, message="cache write denied: token has no writable scopes")
        if self._find_requested_entry():
            return jsonify(code="already_exists", msg="cache entry already exists"), 409
        self.entries.append(FakeCacheEntry(ref, request.json["key"], request.json["version"]))
        return jsonify(ok=True, signed_upload_url=self._get_blob_url(len(self.entries) - 1))

    def _finalize_entry(self) -> Response:
        entry = self._find_requested_entry()
        entry.is_finalized = len(entry.content) == int(request.json["size_bytes"])
        return jsonify(ok=entry.is_finalized, entry_id="1")

    def _get_blob_url(self, index: int) -> str:
        return f"{self._url}/twirp/blobs/cache/{index}?sig=signature"

    def _serve_blob(self, index: int) -> Response:
        entry = self.entries[index]
        # The real blob store is on another host, which must never receive the token.
        if "Authorization" in request.headers:
            return Response(status=400)
        if request.method != "PUT":
            self.downloaded_keys.append(entry.key)
            return Response(entry.content)
        if request.headers.get("x-ms-blob-type") != "BlockBlob" or not request.content_length:
            return Response(status=400)
        entry.content = request.get_data()
        return Response(status=201)
