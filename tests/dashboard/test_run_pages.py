import re
import shutil

from bot.dashboard import run_pages
from bot.runtime.artifacts import ArtifactRecorder, ArtifactsStored
from tests.dashboard.samples import (
    CODE_STEP,
    HTML_INJECTION,
    QUESTION_REPLY,
    advance_local_run,
    get_csrf_token,
    get_visible_text,
    make_command_node,
    start_scripted_run,
)

SCRIPT_INJECTION = "<script>alert(1)</script>"


def post_control(owner_client, record, verb, text=""):
    form = {"csrf": get_csrf_token(owner_client.get(f"/runs/{record.id}")), "text": text}
    return owner_client.post(f"/runs/{record.id}/{verb}", data=form, follow_redirects=True)


def test_run_pages_render_escaped_content_from_database_only(
    cli_process, topic_database, owner_client
):
    finding = {"title": HTML_INJECTION, "detail": HTML_INJECTION, "path": "value.txt", "line": 1}
    verdict = {"verdict": "APPROVED", "summary": HTML_INJECTION}
    script = {
        "code": [
            {"bash": f"echo '{HTML_INJECTION}' > value.txt; echo '{SCRIPT_INJECTION}' > 'a b.html'"}
        ],
        "review": [{"submit_verdict": verdict | {"findings": [finding | {"severity": "minor"}]}}],
    }
    coder = CODE_STEP | {"artifacts": {"page": "a b.html"}}
    reviewer = CODE_STEP | {"id": "review", "agent": "semantic_reviewer"}
    config = {"checks": {"tests": "cat value.txt"}}
    record = advance_local_run(
        topic_database,
        start_scripted_run(
            cli_process, topic_database, coder, reviewer, script=script, config=config
        ),
    )
    for directory in ("mirrors", "artifacts"):
        shutil.rmtree(topic_database.resources.state_directory / directory)
    run_url = f"/runs/{record.id}"

    for section in ("", "/transcript", "/diff", "/receipts", "/findings"):
        page = owner_client.get(run_url + section)
        assert page.mimetype == "text/html"
        assert "Completed Approved" in get_visible_text(page)
        assert HTML_INJECTION in get_visible_text(page)
        assert HTML_INJECTION not in page.text
    assert "value.txt +1 \N{MINUS SIGN}1" in get_visible_text(owner_client.get(f"{run_url}/diff"))
    link = re.search(
        r'href="([^"]*artifact\?[^"]*)"', owner_client.get(f"{run_url}/artifacts").text
    )[1]
    artifact = owner_client.get(link)
    assert (artifact.text, artifact.mimetype) == (f"{SCRIPT_INJECTION}\n", "text/plain")
    assert artifact.headers["Content-Security-Policy"].startswith("sandbox;")
    assert artifact.headers["X-Content-Type-Options"] == "nosniff"
    assert owner_client.get(f"{run_url}/artifact?path=value.txt").status_code == 404


def test_oversized_patches_and_artifacts_are_listed_but_not_stored(
    cli_process, topic_database, owner_client, monkeypatch
):
    monkeypatch.setattr("bot.runtime.artifacts.MAX_ARTIFACTS", 2)
    monkeypatch.setattr("bot.runtime.artifacts.MAX_ARTIFACT_BYTES", 10)
    command = "seq 50000 > big; echo 2 > value.txt; mkdir out; seq 99 > out/a; touch out/b out/c"
    coder = CODE_STEP | {"artifacts": {"all": "out"}}
    record = advance_local_run(
        topic_database,
        start_scripted_run(
            cli_process, topic_database, coder, script={"code": [{"bash": command}]}
        ),
    )

    diff_text, artifacts_text = (
        get_visible_text(owner_client.get(f"/runs/{record.id}/{tab}"))
        for tab in ("diff", "artifacts")
    )

    assert "big +50000 \N{MINUS SIGN}0 Too large" in diff_text
    assert "1 -1 1 +2" in diff_text
    assert "out/a Too large, or not a regular file out/b 0 Bytes" in artifacts_text
    assert "artifact limit: 1 file" in artifacts_text


def test_artifacts_are_stored_once_per_suspension(cli_process, topic_database, owner_client):
    script = {"code": [{"bash": "echo 2 > value.txt"}, QUESTION_REPLY]}
    record = advance_local_run(
        topic_database,
        advance_local_run(
            topic_database,
            start_scripted_run(cli_process, topic_database, CODE_STEP, script=script),
        ),
    )
    run = topic_database.load_run(record)
    assert run.status == "paused"
    assert len(run.journal.list_entries(ArtifactsStored)) == 1
    assert not ArtifactRecorder(topic_database.resources).needs_publishing(run.journal)
    assert "Which rate?" in get_visible_text(owner_client.get(f"/runs/{record.id}/diff"))

    assert "Completed" in get_visible_text(post_control(owner_client, record, "tell", "Twenty"))
    assert "Twenty" in get_visible_text(owner_client.get(f"/runs/{record.id}/transcript"))
    assert len(topic_database.load_run(record).journal.list_entries(ArtifactsStored)) == 2


def test_approval_request_is_escaped_and_can_be_denied(cli_process, topic_database, owner_client):
    script = {"code": [{"bash": "echo 2 > value.txt # \u202eodd"}]}
    record = advance_local_run(
        topic_database,
        start_scripted_run(
            cli_process, topic_database, CODE_STEP, script=script, config={"permissions": "reads"}
        ),
    )
    approval_request = topic_database.load_report(record).approval_requests[0]
    assert "\u202e" not in owner_client.get(f"/runs/{record.id}").text
    assert post_control(owner_client, record, "approve", "another").status_code == 409

    assert "Completed" in get_visible_text(
        post_control(owner_client, record, "deny", approval_request.id)
    )
    assert "No changes" in get_visible_text(owner_client.get(f"/runs/{record.id}/diff"))


def test_run_controls_change_status_or_explain_rejection(cli_process, topic_database, owner_client):
    record = start_scripted_run(cli_process, topic_database, make_command_node("only", "true"))
    assert "no process is executing this run" in get_visible_text(
        owner_client.get(f"/runs/{record.id}")
    )
    assert "only a failed or aborted run can be retried" in get_visible_text(
        post_control(owner_client, record, "retry")
    )
    assert post_control(owner_client, record, "tell", "x" * 300_000).status_code == 413
    assert "It was paused" in get_visible_text(post_control(owner_client, record, "pause"))
    assert "Aborted" in get_visible_text(post_control(owner_client, record, "cancel"))
    assert "Completed" in get_visible_text(post_control(owner_client, record, "retry"))


def test_poll_returns_204_until_run_changes(cli_process, topic_database, owner_client):
    record = start_scripted_run(cli_process, topic_database, make_command_node("only", "true"))
    run_url = f"/runs/{record.id}"
    version_headers = {
        "Proofbot-Version": re.search(r'data-version="(.*?)"', owner_client.get(run_url).text)[1]
    }
    assert owner_client.get(run_url, headers=version_headers).status_code == 204
    advance_local_run(topic_database, record)
    assert "Completed" in get_visible_text(owner_client.get(run_url, headers=version_headers))


def test_transcript_is_paginated_and_filtered_by_node_or_path(
    cli_process, topic_database, owner_client, monkeypatch
):
    monkeypatch.setattr(run_pages, "LINES_PER_PAGE", 2)
    count_node = make_command_node("count", "echo . >> dots; echo dots=$(wc -l < dots)")
    loop = {"type": "repeat", "id": "loop", "maxIterations": 3, "onMaxIterations": "continue"}
    record = advance_local_run(
        topic_database,
        start_scripted_run(cli_process, topic_database, loop | {"steps": [count_node]}),
    )

    def extract_dot_counts(query):
        return re.findall(
            r"dots=(\d)", owner_client.get(f"/runs/{record.id}/transcript?{query}").text
        )

    assert extract_dot_counts("node=count") == ["1", "2"]
    assert extract_dot_counts("node=count&page=99") == ["3"]
    assert extract_dot_counts("path=count@2") == ["2"]
