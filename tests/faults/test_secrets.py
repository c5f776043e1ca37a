"""Passes a dummy secret through every input, and searches every output for it."""

import base64
from pathlib import Path

import pytest

from bot.journal.journal import Journal
from bot.runtime.resources import HostResources, ensure_state_directory
from bot.runtime.topic_database import TopicDatabase
from bot.workspace.pack_archive import PackStored
from tests.dashboard.samples import make_owner_client
from tests.faults.hosts import open_encrypted_state
from tests.faults.scenario import FaultScenario
from tests.support.actions_runner import create_repo_with_pull
from tests.support.cli_process import API_KEY, STATE_KEY
from tests.support.fake_model import ScriptedTurn, call_bash, call_tool, reply_text
from tests.support.samples import (
    PASSING_REPOSITORY,
    call_send_message,
    get_bot_comment_text,
    make_command,
    make_config,
    make_reported_finding,
    make_review,
    make_step,
    submit_approval,
)

pytestmark = pytest.mark.integration

# The config names it, but no command receives it.
CONFIG_SECRET = "dummy-config-secret"


def make_print_command(secret):
    """Return a shell command that prints `secret` without containing it."""
    return f"echo {base64.b64encode(secret.encode()).decode()} | base64 -d"


def make_leaking_script(secret):
    print_command = make_print_command(secret)
    return [
        ScriptedTurn(f"I found {secret}", "bash", {"command": f"echo {secret} >> value.txt"}),
        call_tool("read_file", path="old.env"),
        call_tool("read_file", path=f"no/{secret}"),
        call_bash(f'git commit -qam "$({print_command})"; {print_command}; false'),
    ]


def submit_leaking_verdict(secret):
    reproduction = f"{make_print_command(secret)}; echo {secret}"
    return submit_approval(
        make_reported_finding(API_KEY, severity="minor", detail=secret, reproduce=reproduction)
    )


def assert_secret_absent(outputs, secret):
    for name, content in outputs.items():
        prefix, match, _ = str(content).partition(secret)
        assert not match, f"{name} contains the secret after {prefix[-80:]!r}"


def test_cli_masks_secret_in_all_outputs(cli_process, fake_model):
    cli_process.env["TOKEN"] = CONFIG_SECRET
    secret = f"{API_KEY}/{CONFIG_SECRET}"
    config = make_config(checks={"tests": "cat old.env"}, secrets=["TOKEN"])
    cli_process.commit_files({"value.txt": "1\n", "old.env": secret, "AGENTS.md": secret} | config)
    fake_model.set_script(
        "code",
        [*make_leaking_script(secret), call_send_message("warning", secret), reply_text(secret)],
    )
    fake_model.set_script(
        "review", [submit_leaking_verdict(secret), submit_leaking_verdict(secret)]
    )
    nodes = (
        make_step("code", "Do {{task}}"),
        make_review(),
        make_command("show", "cat old.env >&2; false"),
    )
    recipe = cli_process.write_recipe(*nodes, inputs={"task": "prompt"})
    outputs = {"run": cli_process.run_cli("run", recipe, f"task={secret}").text}
    run_id = cli_process.get_latest_run_id()
    outputs["tell"] = cli_process.run_cli("tell", run_id, f"Use {secret}").text
    outputs["logs"] = cli_process.run_cli("logs", run_id).text
    outputs["show"] = cli_process.run_cli("show", run_id, "--json").text
    outputs["commits"] = cli_process.run_git("log", "-p", f"main..proofbot/{run_id}")
    outputs["model requests"] = [call.body for call in fake_model.calls]
    assert '"failed"' in outputs["show"]
    assert "I found ***" in outputs["logs"]

    database = TopicDatabase(HostResources(ensure_state_directory(cli_process.env), {}))
    for path in database.resources.state_directory.glob("proofbot.db*"):
        outputs[path.name] = path.read_bytes()
    client = make_owner_client(database)
    for section in ("", "/transcript", "/diff", "/receipts", "/findings"):
        page = client.get(f"/runs/{run_id}{section}")
        assert page.status_code == 200
        outputs[f"page {section}"] = page.text
    for part in secret.split("/"):
        assert_secret_absent(outputs, part)


def test_action_masks_secret_in_all_outputs(tmp_path):
    with FaultScenario(tmp_path) as scenario:
        fake_model = scenario.fake_model
        summaries = []
        secret = f"{API_KEY}/{STATE_KEY}/{CONFIG_SECRET}/{scenario.fake_github.actions_token}"

        def run_job(event):
            env = scenario.cli_process.make_runner_env(scenario.fake_github, event)
            assert scenario.run_child("action", env=env | {"TOKEN": CONFIG_SECRET}) == 0
            summaries.extend(path.read_text() for path in Path(env["HOME"]).glob("summary"))

        config = make_config(checks={"tests": "test -s value.txt"}, secrets=["TOKEN"])
        files = PASSING_REPOSITORY | config | {"old.env": secret}
        repo = scenario.fake_github.create_repo("acme/shop", files)
        issue = repo.open_issue(f"Drop {API_KEY}", secret)
        fake_model.set_script("coder", make_leaking_script(secret))
        fake_model.set_script(
            "reviewer", [submit_leaking_verdict(secret), submit_leaking_verdict(secret)]
        )
        fake_model.set_script(
            "submitter", [call_tool("open_pull_request", title=API_KEY, body=secret)]
        )
        command_event = issue.post_comment(f"/proofbot implement {secret}")
        run_job(command_event)
        [pull] = repo.pulls
        review_comment = pull.post_review_comment("value.txt", 1, f"What about {secret}?")
        fake_model.set_script(
            "responder",
            [call_tool("reply", commentId=review_comment.id, body=secret, resolve=True)],
        )
        ci_failure_event = pull.finish_ci("build", "failure", log=f"error: {secret}")
        run_job(review_comment)
        run_job(ci_failure_event)
        verbs = ("tell", "dismiss", "override", "")
        run_job(pull.post_comment("\n".join(f"/proofbot {verb} {secret}" for verb in verbs)))

        state = open_encrypted_state(scenario, command_event.payload["repository"])
        pack_digests = {
            entry.event.blob_digest for entry in Journal(state).list_entries(PackStored)
        }
        outputs = {f"{record.kind} {record.seq}": record.body for record in state.load_records()}
        outputs |= {
            "blobs": [
                state.read_blob(digest)
                for digest in state.manifest.blobs
                if digest not in pack_digests
            ],
            "log": scenario.log_path.read_text(),
            "summaries": summaries,
            "comments": [
                get_bot_comment_text(issue),
                get_bot_comment_text(pull),
                pull.title,
                pull.body,
                pull.reviews,
            ],
            "inline": [
                comment["body"]
                for comment in pull.review_comments
                if comment["id"] != review_comment.id
            ],
            "checks": repo.list_check_runs(pull.head),
            "commits": repo.git.run_git("log", "-p", f"main..{pull.head}"),
            "model requests": [call.body for call in fake_model.calls],
        }
        assert summaries
        assert "error: ***" in str(outputs["model requests"])
        for part in secret.split("/"):
            assert_secret_absent(outputs, part)


def test_push_of_commit_with_secret_requires_approval(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    initial_head = pull.head
    print_command = make_print_command(STATE_KEY)
    script = f"{print_command} > key; git add key; git commit -qm Add; rm key; echo 4 > more"
    fake_model.set_script("coder", [call_bash(script)])
    fake_model.set_script("reviewer", [submit_approval()])
    outputs = actions_runner.run_job(pull.post_comment("/proofbot implement More"))
    assert outputs["status"] == "paused"
    assert pull.head == initial_head
    assert [ref for ref in fake_github.pushes if "/heads/" in ref] == []
    assert "adds a secret" in get_bot_comment_text(pull)
    assert STATE_KEY not in get_bot_comment_text(pull)
