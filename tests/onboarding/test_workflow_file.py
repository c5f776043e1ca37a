"""The triggers and the job condition of the generated workflow."""

import json
import re

import pytest
import yaml

from bot.config.settings import Config, TriggerConfig
from bot.environment.project import RepositoryFiles
from bot.onboarding.workflow_file import render_workflow

CONFIG = Config(triggers=TriggerConfig(labels={"it's yours": "implement"}))


def generate_workflow(cli_process, files):
    cli_process.commit_files({"README.md": "", **files})
    return yaml.load(
        render_workflow(RepositoryFiles.from_checkout(cli_process.checkout), CONFIG),
        yaml.BaseLoader,
    )


def get_nested_value(value, keys):
    if not keys or value is None:
        return value
    if keys[0] == "*":
        return [get_nested_value(element, keys[1:]) for element in value]
    return get_nested_value(value.get(keys[0]), keys[1:])


def evaluate_expression(expression, github):
    """Evaluate `expression`, supporting the subset of GitHub's syntax that the workflow uses."""

    def translate_token(token):
        if token[0].startswith("'"):
            return repr(token[0][1:-1].replace("''", "'"))
        if token[0].startswith("github."):
            return repr(get_nested_value(github, token[0].split(".")[1:]))
        return {"&&": "and", "||": "or", "!": "not "}[token[0]]

    functions = {
        "contains": lambda container, element: (
            element in (container.lower() if isinstance(container, str) else container or ())
        ),
        "startsWith": lambda text, prefix: (text or "").startswith(prefix),
        "join": lambda items, separator: separator.join(items),
    }
    token_pattern = r"'(?:[^']|'')*'|github\.[\w.*]+|&&|\|\||!(?!=)"
    return bool(eval(re.sub(token_pattern, translate_token, expression), functions))


def make_labels(*names):
    return [{"name": name} for name in names]


def make_comment_event(body, *names, is_pull_request=True, sender="User"):
    issue = {
        "labels": make_labels(*names),
        "pull_request": {"url": "x"} if is_pull_request else None,
    }
    return "issue_comment", {"comment": {"body": body}, "issue": issue, "sender": {"type": sender}}


def make_pull_event(action, *names, event="pull_request", draft=False, repo="acme/shop", **keys):
    pull_request = {
        "draft": draft,
        "labels": make_labels(*names),
        "head": {"repo": {"full_name": repo}},
    }
    return event, {"action": action, "pull_request": pull_request, **keys}


def make_review_event(body, *names, **keys):
    return make_pull_event(
        "submitted", *names, event="pull_request_review", review={"body": body}, **keys
    )


def make_inline_comment_event(*names, **fields):
    return make_pull_event("created", *names, event="pull_request_review_comment", comment=fields)


def make_issue_label_event(name):
    return "issues", {"action": "labeled", "label": {"name": name}}


def make_workflow_run_event(event, branch):
    return "workflow_run", {"workflow_run": {"event": event, "head_branch": branch}}


WATCHING_LABEL = "proofbot:watching"
MATCHING_EVENTS = {
    "a command": make_comment_event("Thanks!\n/Proofbot review"),
    "a comment on a watched pull request": make_comment_event("Rename it", WATCHING_LABEL),
    "a comment in a bot's thread": make_comment_event(
        "Hello", "bug", "proofbot:ada", is_pull_request=False
    ),
    "a push": make_pull_event("synchronize"),
    "a push to a watched draft": make_pull_event("synchronize", WATCHING_LABEL, draft=True),
    "a new base": make_pull_event("edited", changes={"base": {"ref": {"from": "old"}}}),
    "a closed draft": make_pull_event("closed", draft=True),
    "the review label": make_pull_event("labeled", label={"name": "proofbot:review"}),
    "a review of a watched pull request": make_review_event(None, WATCHING_LABEL),
    "a command in a review": make_review_event("/proofbot fix"),
    "a command in a review thread": make_inline_comment_event(body="/proofbot dismiss f1"),
    "a reply in a watched thread": make_inline_comment_event(
        WATCHING_LABEL, body="No", in_reply_to_id=1
    ),
    "a label of the config": make_issue_label_event("it's yours"),
    "a branch's CI": make_workflow_run_event("push", "feature"),
    "CI of a fork's main branch": make_workflow_run_event("pull_request", "main"),
    "the merge queue": ("merge_group", {}),
    "the schedule": ("schedule", {}),
    "a dispatch": ("workflow_dispatch", {}),
}
SKIPPED_EVENTS = {
    "a bot's command": make_comment_event("/proofbot review", WATCHING_LABEL, sender="Bot"),
    "a comment on a pull request": make_comment_event("Nice", "proofbot:review"),
    "a comment on an issue": make_comment_event("Me too", "bug", is_pull_request=False),
    "a draft": make_pull_event("opened", draft=True),
    "a new title": make_pull_event("edited", changes={"title": {"from": "Old"}}),
    "a fork": make_pull_event("opened", repo="stranger/shop"),
    "Dependabot": make_pull_event("opened", sender={"login": "dependabot[bot]"}),
    "another label": make_pull_event("labeled", label={"name": "bug"}),
    "Proofbot's own label": make_pull_event(
        "labeled", WATCHING_LABEL, label={"name": WATCHING_LABEL}
    ),
    "a review of an unwatched pull request": make_review_event("Fine"),
    "a review of a fork": make_review_event("/proofbot fix", repo="stranger/shop"),
    "Proofbot's own review": make_review_event(
        "/proofbot fix", WATCHING_LABEL, sender={"type": "Bot"}
    ),
    "an inline comment, whose review is an event too": make_inline_comment_event(
        WATCHING_LABEL, body="Why?"
    ),
    "another label on an issue": make_issue_label_event("bug"),
    "the default branch's CI": make_workflow_run_event("push", "main"),
    "the merge queue's CI": make_workflow_run_event("merge_group", "gh-readonly-queue/main/pr-1"),
}


def test_job_condition_matches_only_relevant_events(cli_process):
    condition = generate_workflow(cli_process, {})["jobs"]["handle"]["if"]

    def starts_job(name, payload):
        event = {"repository": {"default_branch": "main"}, **payload}
        return evaluate_expression(
            condition, {"event_name": name, "repository": "acme/shop", "event": event}
        )

    events = MATCHING_EVENTS | SKIPPED_EVENTS
    assert [name for name, event in events.items() if starts_job(*event)] == list(MATCHING_EVENTS)


def test_workflow_run_trigger_lists_pull_request_workflows(cli_process):
    workflows = {
        "a.yml": "name: C++ [fast]\non: [push]",
        "b.yaml": "on: pull_request",
        "release.yml": "name: Release\non: {push: {tags: [v*]}}",
        "stale.yml": "name: Stale\non: {schedule: []}",
        "proofbot.yml": "name: Proofbot\non: {pull_request: }",
    }
    files = {f".github/workflows/{name}": text for name, text in workflows.items()}
    names = generate_workflow(cli_process, files)["on"]["workflow_run"]["workflows"]
    assert names == [r"C\+\+ \[fast\]", ".github/workflows/b.yaml"]


def make_watch_recipe(handler, **config):
    watch = {"type": "watch", "handler": handler, "config": config}
    return json.dumps({"steps": [{"type": "parallel", "branches": [watch]}]})


@pytest.mark.parametrize(
    ("path", "text", "cron"),
    [
        (".github/proofbot/bots/ada.yml", "description: Only answers", "7 4 * * *"),
        (".github/proofbot/bots/ada.yml", "heartbeat: 2h", "7 */2 * * *"),
        (".github/proofbot/bots/ada.yml", "{heartbeat: 4h, checkIns: {daily: true}}", "7 * * * *"),
        (".github/proofbot/bots/ada.yml", "schedules: [{every: 45m}]", "7,37 * * * *"),
        (".github/proofbot/recipes/a.json", make_watch_recipe("github-pr"), "7 4 * * *"),
        (".github/proofbot/recipes/a.json", make_watch_recipe("command"), "7,22,37,52 * * * *"),
        (
            ".kiro/workflows/a.workflow.json",
            make_watch_recipe("command", pollIntervalSec=3600),
            "7 * * * *",
        ),
    ],
)
def test_cron_schedule_matches_shortest_required_interval(cli_process, path, text, cron):
    assert generate_workflow(cli_process, {path: text})["on"]["schedule"] == [{"cron": cron}]
