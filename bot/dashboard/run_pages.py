"""Serves the pages of one run, and accepts its controls."""

from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import PurePosixPath
from typing import cast, get_args

from flask import Blueprint, abort, redirect, request, send_file, url_for
from werkzeug import Response

from bot.dashboard.auth import get_viewer
from bot.dashboard.graph import build_graph
from bot.dashboard.pagination import select_page
from bot.dashboard.rendering import render_page
from bot.dashboard.run_loader import RunLoader, RunView
from bot.engine.control import ControlAction, RunControl
from bot.engine.transcript_view import list_transcript_lines
from bot.errors import InputError
from bot.git.hunks import parse_hunks
from bot.runtime.artifacts import FilePatch, load_file_patches
from bot.runtime.topic_database import TopicDatabase
from bot.storage.run_index import RunRecord

EXECUTIONS_PER_PAGE = 30
LINES_PER_PAGE = 60
ITEMS_PER_PAGE = 40
PATCH_LINES_PER_PAGE = 2000
# The number of lines that each file's header counts as.
PATCH_HEADER_LINES = 10
LEAF_NODE_TYPES = ("step", "command", "verify", "configure", "watch")
# SVG is excluded because it can contain scripts. All other files are served as plain text.
IMAGE_MIME_TYPES = frozendict(
    {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif"}
)

type ScheduleRun = Callable[[RunRecord], None]
type TemplateContext = dict[str, object]


def add_control_routes(
    blueprint: Blueprint,
    topic_database: TopicDatabase,
    run_loader: RunLoader,
    schedule_run: ScheduleRun,
) -> None:
    @blueprint.post(f"/runs/<run_id>/<any({', '.join(get_args(ControlAction))}):verb>")
    def post_run_control(run_id: str, verb: str) -> Response:
        run_view = run_loader.load_run_view(run_id)
        if not run_view.is_controllable:
            abort(409, "This run can be controlled only from the host that started it.")
        text = request.form.get("text", "").replace("\r\n", "\n")
        control = RunControl(run_id, cast(ControlAction, verb), text, get_viewer().login)
        try:
            if get_viewer().is_local and verb not in ("pause", "cancel"):
                # The run will continue with this process's API key and sandbox.
                start_event = run_view.run.start_event
                topic_database.resources.prepare_for_plan(
                    start_event.plan,
                    scripted=start_event.model_script is not None,
                    unconfined=start_event.unconfined,
                )
            topic_database.send_control(run_view.run_record, control)
        except InputError as error:
            abort(409, str(error))
        schedule_run(run_view.run_record)
        return redirect(url_for(".show_run_overview", run_id=run_id), 303)


def add_run_pages(blueprint: Blueprint, run_loader: RunLoader) -> None:
    def add_tab(rule: str, tab: str, build_context: Callable[[RunView], TemplateContext]) -> None:
        """Serve the template run/`tab`.html at `rule`, as the endpoint show_run_`tab`."""

        def show_tab(run_id: str) -> Response:
            run_view = run_loader.load_run_view(run_id)
            if request.headers.get("Proofbot-Version") == run_view.version:
                return Response(status=204)
            html = render_page(
                f"run/{tab}.html",
                current_tab=tab,
                run_view=run_view,
                report=run_view.report,
                **build_context(run_view),
            )
            return Response(html, mimetype="text/html")

        blueprint.add_url_rule(rule, f"show_run_{tab}", show_tab)

    add_tab("/runs/<run_id>", "overview", _build_overview_context)
    add_tab("/runs/<run_id>/transcript", "transcript", _build_transcript_context)
    add_tab("/runs/<run_id>/diff", "diff", _build_diff_context)
    add_tab("/runs/<run_id>/receipts", "command_records", _build_records_context)
    add_tab("/runs/<run_id>/findings", "findings", _build_findings_context)
    add_tab("/runs/<run_id>/artifacts", "artifacts", _build_artifacts_context)

    @blueprint.get("/runs/<run_id>/artifact")
    def get_artifact(run_id: str) -> Response:
        return _serve_artifact(run_loader.load_run_view(run_id), request.args.get("path", ""))


def _build_overview_context(run_view: RunView) -> TemplateContext:
    executions = run_view.report.nodes
    leaves = [execution for execution in executions if execution.type in LEAF_NODE_TYPES]
    return {
        "graph": build_graph(run_view.run.plan.recipe, executions),
        "page": select_page(leaves, EXECUTIONS_PER_PAGE, from_end=True),
        "round_by_loop_path": {
            execution.parent_path: execution.rounds[-1]
            for execution in executions
            if execution.rounds
        },
    }


def _build_transcript_context(run_view: RunView) -> TemplateContext:
    node_id, path = request.args.get("node"), request.args.get("path")
    lines = [
        line
        for line in list_transcript_lines(run_view.run)
        if (not node_id or line.node_id == node_id)
        and (not path or line.path.partition("#")[0] == path)
    ]
    return {"page": select_page(lines, LINES_PER_PAGE, from_end=not run_view.run.end_entry)}


def _build_diff_context(run_view: RunView) -> TemplateContext:
    stored_artifacts = run_view.stored_artifacts
    patches = load_file_patches(run_view.run.journal, stored_artifacts) if stored_artifacts else []
    return {
        "patches": patches,
        "page": select_page(_split_patches_into_pages(patches), 1),
        "parse_hunks": parse_hunks,
    }


def _split_patches_into_pages(patches: Sequence[FilePatch]) -> list[list[FilePatch]]:
    """Group `patches` into pages of about PATCH_LINES_PER_PAGE lines, which render quickly."""
    pages: list[list[FilePatch]] = []
    remaining_lines = 0
    for patch in patches:
        if remaining_lines <= 0:
            pages.append([])
            remaining_lines = PATCH_LINES_PER_PAGE
        pages[-1].append(patch)
        remaining_lines -= patch.hunks.count("\n") + PATCH_HEADER_LINES
    return pages


def _build_records_context(run_view: RunView) -> TemplateContext:
    return {"page": select_page(run_view.report.records[::-1], ITEMS_PER_PAGE)}


def _build_findings_context(run_view: RunView) -> TemplateContext:
    findings = sorted(
        run_view.report.findings, key=lambda finding: (not finding.is_blocking, not finding.is_open)
    )
    return {"page": select_page(findings, ITEMS_PER_PAGE)}


def _build_artifacts_context(run_view: RunView) -> TemplateContext:
    return {"artifacts": run_view.artifacts}


def _serve_artifact(run_view: RunView, path: str) -> Response:
    digests = (artifact.blob_digest for artifact in run_view.artifacts if artifact.path == path)
    blob_digest = next(digests, "")
    if not blob_digest:
        abort(404, "The run has no stored artifact at this path.")
    file_path = PurePosixPath(path)
    response = send_file(
        BytesIO(run_view.run.journal.store.read_blob(blob_digest)),
        IMAGE_MIME_TYPES.get(file_path.suffix.lower(), "text/plain"),
        as_attachment="download" in request.args,
        download_name="".join(filter(str.isprintable, file_path.name)),
    )
    response.headers["Content-Security-Policy"] = "sandbox; default-src 'none'"
    response.headers["Cache-Control"] = "no-store"
    return response
