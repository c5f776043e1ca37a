"""Generates a repository's GitHub Actions workflow, and detects when it is out of date."""

import json
import re
from collections.abc import Iterator
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from bot.bots.definition import BOTS_DIRECTORY
from bot.config.settings import Config
from bot.document.reader import parse_document
from bot.document.value import DocumentValue
from bot.environment.project import RepositoryFiles
from bot.git.command import GitRunner

MINUTE_SEC, HOUR_SEC, DAY_SEC = 60, 3600, 86400
SECONDS_BY_UNIT = frozendict(s=1, m=MINUTE_SEC, h=HOUR_SEC, d=DAY_SEC)
# Never on the hour, when GitHub delays or drops scheduled runs.
CRON_BY_INTERVAL_SEC = frozendict(
    {
        15 * MINUTE_SEC: "7,22,37,52 * * * *",
        30 * MINUTE_SEC: "7,37 * * * *",
        HOUR_SEC: "7 * * * *",
        2 * HOUR_SEC: "7 */2 * * *",
        4 * HOUR_SEC: "7 */4 * * *",
        DAY_SEC: "7 4 * * *",
    }
)
RECIPE_DIRECTORIES = (".github/proofbot/recipes", ".kiro/workflows")


def select_cron_schedule(repository_files: RepositoryFiles) -> str:
    """Return the least frequent cron schedule that satisfies every bot and command watch."""
    required_intervals: list[float] = [DAY_SEC]
    for bot in repository_files.read_documents(BOTS_DIRECTORY):
        required_intervals += _iter_bot_intervals(bot)
    for directory in RECIPE_DIRECTORIES:
        for recipe in repository_files.read_documents(directory):
            required_intervals += _iter_watch_intervals(recipe)
    candidates = (
        interval for interval in CRON_BY_INTERVAL_SEC if interval <= min(required_intervals)
    )
    return CRON_BY_INTERVAL_SEC[max(candidates, default=min(CRON_BY_INTERVAL_SEC))]


def _iter_bot_intervals(bot: DocumentValue) -> Iterator[float]:
    yield _parse_duration_sec(bot["heartbeat"], default=DAY_SEC)
    # A task with a fixed due time may start at most one hour late.
    if bot["checkIns"]:
        yield HOUR_SEC
    for schedule in bot["schedules"].elements:
        yield _parse_duration_sec(schedule["every"], default=HOUR_SEC)


def _iter_watch_intervals(node: DocumentValue) -> Iterator[float]:
    if node["handler"].text == "command":
        yield _parse_duration_sec(node["config"]["pollIntervalSec"], default=MINUTE_SEC)
    for child in (*node["steps"].elements, *node["branches"].elements):
        yield from _iter_watch_intervals(child)


def _parse_duration_sec(duration: DocumentValue, default: float) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", duration.text)
    return float(match[1]) * SECONDS_BY_UNIT[match[2] or "s"] if match else default


# Account names cannot contain a dot, so nobody can register this one and receive the secrets.
ACTION_PLACEHOLDER = "replace.me/proofbot@COMMIT"
PLACEHOLDER_HINT = (
    f"Replace {ACTION_PLACEHOLDER} in the workflow's `uses` with OWNER/REPO@SHA of a copy of "
    "Proofbot on GitHub that you trust, such as one that you have pushed yourself."
)
GITHUB_URL_PATTERN = re.compile(
    r"(?:\w+://)?(?:[^@/]*@)?github\.com[:/]([\w-]+/[\w.-]+?)(?:\.git)?"
    r"(?:/archive/([0-9a-f]{40})\.(?:zip|tar\.gz))?/?",
    re.ASCII,
)


def get_installed_action_reference() -> str:
    return resolve_action_reference(
        json.loads(distribution("proofbot").read_text("direct_url.json") or "{}")
    )


def resolve_action_reference(direct_url: dict[str, Any]) -> str:
    """Return OWNER/REPO@SHA from the PEP 610 record `direct_url`, or ACTION_PLACEHOLDER."""
    url, commit = direct_url.get("url", ""), direct_url.get("vcs_info", {}).get("commit_id")
    if "dir_info" in direct_url:
        url, commit = _get_origin_url_and_commit(Path(url2pathname(urlsplit(url).path)))
    match = GITHUB_URL_PATTERN.fullmatch(url)
    if not match or "subdirectory" in direct_url or not (commit or match[2]):
        return ACTION_PLACEHOLDER
    return f"{match[1]}@{commit or match[2]}"


def _get_origin_url_and_commit(checkout: Path) -> tuple[str, str | None]:
    """Return the `origin` URL of `checkout`, and its HEAD commit if that has been pushed."""
    if not (checkout / ".git").exists():
        return "", None
    git = GitRunner(checkout, {})
    is_pushed = git.read_optional_output("for-each-ref", "--contains=HEAD", "refs/remotes/origin")
    commit = git.read_optional_output("rev-parse", "HEAD") if is_pushed else None
    return git.read_optional_output("config", "--get", "remote.origin.url") or "", commit


WORKFLOW_PATH = ".github/workflows/proofbot.yml"


class _WorkflowTemplate(Template):
    delimiter = "%"  # GitHub expressions use "$".


def render_workflow(
    repository_files: RepositoryFiles, config: Config, action: str = ACTION_PLACEHOLDER
) -> str:
    template = _WorkflowTemplate(
        files("bot.onboarding").joinpath("workflow.yml").read_text("utf-8")
    )
    # GitHub parses workflow names as patterns, and requires at least one.
    names = [
        re.sub(r"([*?+\[\]!\\])", r"\\\1", name)
        for name in _iter_ci_workflow_names(repository_files)
    ] or ["CI"]
    return template.substitute(
        workflows=json.dumps(list(dict.fromkeys(names)), ensure_ascii=False),
        cron=select_cron_schedule(repository_files),
        label_condition=_build_label_condition(config),
        action=action,
    )


def list_outdated_sections(repository_files: RepositoryFiles, config: Config) -> list[str]:
    """Return the workflow sections that `init` would now generate differently.

    Steps and runners are not compared, because users may customize them.
    """
    actual = repository_files.read_document(WORKFLOW_PATH)
    expected = parse_document(WORKFLOW_PATH, render_workflow(repository_files, config).encode())
    sections = [
        f"on.{name}"
        for name, trigger in expected["on"].entries.items()
        if name not in _get_trigger_events(actual)
        or actual["on"][name].to_builtins() != trigger.to_builtins()
    ]
    if _get_job_conditions(expected).isdisjoint(_get_job_conditions(actual)):
        sections.append("the job's condition")
    return sections


def _iter_ci_workflow_names(repository_files: RepositoryFiles) -> Iterator[str]:
    """Yield the names of the other workflows that can run on a pull request's commit."""
    for workflow in repository_files.read_documents(".github/workflows"):
        events, push = _get_trigger_events(workflow), workflow["on"]["push"]
        is_tag_only = push["tags"] and not (push["branches"] or push["branches-ignore"])
        runs_on_pull_requests = "pull_request" in events or ("push" in events and not is_tag_only)
        if runs_on_pull_requests and workflow.file != WORKFLOW_PATH:
            yield workflow["name"].text or workflow.file


def _get_trigger_events(workflow: DocumentValue) -> set[str]:
    return {*workflow["on"].entries, *workflow["on"].texts}


def _get_job_conditions(workflow: DocumentValue) -> set[str]:
    return {" ".join(job["if"].text.split()) for job in workflow["jobs"].entries.values()}


def _build_label_condition(config: Config) -> str:
    """Return an expression matching the labels in `config` and `proofbot*`, except `watching`."""
    label = "github.event.label.name"
    prefix_condition = f"startsWith({label}, 'proofbot') && {label} != 'proofbot:watching'"
    custom_labels = (name for name in config.triggers.labels if not name.startswith("proofbot"))
    escaped_labels = (" ".join(name.split()).replace("'", "''") for name in custom_labels)
    conditions = [prefix_condition, *(f"{label} == '{name}'" for name in escaped_labels)]
    return f"({' || '.join(conditions)})"
