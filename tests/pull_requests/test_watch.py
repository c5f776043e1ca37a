"""The pull request watch, from an opened pull request to its merge."""

from tests.support.actions_runner import (
    create_repo_with_pull,
    make_recipe_file,
    script_implement_replies,
)
from tests.support.fake_model import call_bash, call_tool
from tests.support.samples import (
    FAILING_REPOSITORY,
    PASSING_REPOSITORY,
    call_write_file,
    get_bot_comment_text,
    get_check_conclusion,
    submit_approval,
)


def call_reply(comment, body="Done."):
    return call_tool("reply", commentId=comment.id, body=body, resolve=True)


def start_watch(actions_runner, fake_github, fake_model, files=PASSING_REPOSITORY, value="3\n"):
    pull = create_repo_with_pull(fake_github, files, {"value.txt": value})
    fake_model.set_script("reviewer", [submit_approval()])
    assert actions_runner.run_job(pull.post_comment("/proofbot watch"))["status"] == "waiting"
    return pull


def test_implement_takes_issue_to_merged_pull_request(actions_runner, fake_github, fake_model):
    repo = fake_github.create_repo("acme/shop", FAILING_REPOSITORY)
    issue = repo.open_issue("Make it two", "The value should be 2.")
    script_implement_replies(fake_model)
    actions_runner.run_job(issue.post_comment("/proofbot implement"))
    [pull] = repo.pulls
    assert not pull.draft
    assert f"Closes #{issue.number}" in pull.body
    assert get_check_conclusion(repo, pull.head) == "success"
    assert pull.labels == ["proofbot:watching"]
    assert f"#{pull.number}" in get_bot_comment_text(issue)

    actions_runner.run_job(issue.post_comment("/proofbot status"))
    assert "implement" in issue.bot_comments[-1]["body"]

    assert actions_runner.run_job(pull.merge_pull())["status"] == "completed"
    assert pull.labels == []
    assert len(pull.bot_comments) == 1


def test_idle_watch_poll_makes_only_read_requests(actions_runner, fake_github, fake_model):
    pull = start_watch(actions_runner, fake_github, fake_model)
    actions_runner.run_job(pull.repo.make_schedule_event())  # Skips Proofbot's own comment.
    push_count, request_count = len(fake_github.pushes), len(fake_github.requests)
    assert actions_runner.run_job(pull.repo.make_schedule_event())["status"] == "waiting"
    assert fake_github.pushes[push_count:] == []
    assert fake_model.calls == []
    assert {request.method for request in fake_github.requests[request_count:]} == {"GET"}
    assert 304 in {request.status for request in fake_github.requests[request_count:]}


def test_watch_posts_thread_replies_only_after_push(actions_runner, fake_github, fake_model):
    pull = start_watch(actions_runner, fake_github, fake_model, FAILING_REPOSITORY, "2\n")
    comment_events = [
        pull.post_review_comment("value.txt", 1, f"Comment {index}") for index in range(3)
    ]
    pull.post_comment("Do something else entirely.", author="stranger")
    observations = []

    def fix_value(call):
        observations.append(
            (len(pull.review_comments), pull.resolved_thread_ids, "grep -qx 2" in call.text)
        )
        return call_bash("echo 2 > value.txt; echo why > note.md")

    fake_model.set_script(
        "responder",
        [call_write_file("value.txt", "9\n"), *map(call_reply, comment_events)],
        [fix_value],
    )
    actions_runner.run_job(comment_events[-1])
    assert observations == [(3, set(), True)], "no reply is posted while the check fails"
    assert pull.repo.read_file(pull.head, "note.md") == "why\n"
    replied_ids = [comment["in_reply_to_id"] for comment in pull.review_comments[3:]]
    assert replied_ids == [comment_event.id for comment_event in comment_events]
    assert pull.resolved_thread_ids == set(replied_ids)
    assert not any("something else entirely" in call.text for call in fake_model.calls)


def test_watch_restarts_from_conflicting_user_push(actions_runner, fake_github, fake_model):
    pull = start_watch(actions_runner, fake_github, fake_model)
    comment_event = pull.post_review_comment("value.txt", 1, "Too small.")

    def write_after_user_push(_call):
        pull.push_files({"value.txt": "5\n"})
        return call_write_file("value.txt", "4\n")

    second_attempt = [call_bash("echo 6 >> value.txt"), call_reply(comment_event, "Second try.")]
    fake_model.set_script(
        "responder",
        [write_after_user_push, call_reply(comment_event, "First try.")],
        second_attempt,
    )
    actions_runner.run_job(comment_event)
    assert pull.repo.read_file(pull.head, "value.txt") == "5\n6\n"
    assert "+4" in get_bot_comment_text(pull)
    [reply] = pull.review_comments[1:]
    assert "Second try." in reply["body"]


def test_new_pull_request_is_draft_until_ci_only_check_passes(
    actions_runner, fake_github, fake_model
):
    repo = fake_github.create_repo("acme/shop", {"value.txt": "1\n"})
    script_implement_replies(fake_model)
    actions_runner.run_job(repo.open_issue("Make it two", "").post_comment("/proofbot implement"))
    [pull] = repo.pulls
    assert pull.draft
    assert get_check_conclusion(repo, pull.head) == "action_required"
    call_count = len(fake_model.calls)
    actions_runner.run_job(pull.finish_ci("build", "success"))
    assert not pull.draft
    assert get_check_conclusion(repo, pull.head) == "success"
    assert len(fake_model.calls) == call_count


def test_watch_reruns_unfixed_ci_failure_once(actions_runner, fake_github, fake_model):
    pull = start_watch(actions_runner, fake_github, fake_model)
    for _ in range(2):
        actions_runner.run_job(
            pull.finish_ci("build", "failure", log="ok\n" * 3000 + "error: no network\n")
        )
    assert "error: no network" in fake_model.list_first_calls("responder")[0].text
    assert (
        len(
            [
                request
                for request in fake_github.requests
                if request.path.endswith("/rerun-failed-jobs")
            ]
        )
        == 1
    )


def test_watch_resolves_base_conflict_with_merge_commit(actions_runner, fake_github, fake_model):
    pull = start_watch(actions_runner, fake_github, fake_model)
    head, base = pull.head, pull.repo.commit_to_branch("main", {"value.txt": "4\n"})
    merge_script = "git merge main; echo 7 > value.txt; git commit -qam Merge"
    fake_model.set_script("responder", [call_bash(merge_script)])
    actions_runner.run_job(pull.repo.make_schedule_event())
    assert '"conflictsWithBase": true' in fake_model.list_first_calls("responder")[0].text
    assert pull.repo.git.get_commit(pull.head).parents == [head, base]
    assert pull.mergeable
    assert len(fake_model.list_first_calls("responder")) == 1


def test_watch_until_green_waits_for_unapproved_ci(actions_runner, fake_github):
    config = {"url": "{{pr_url}}", "until": "green"}
    watch = {"type": "watch", "id": "wait", "handler": "github-pr", "config": config}
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY | make_recipe_file("green", watch))
    pull.finish_ci("build", "action_required")
    assert actions_runner.run_job(pull.post_comment("/proofbot green"))["status"] == "waiting"
    assert "awaits a collaborator's approval" in get_bot_comment_text(pull)
    assert actions_runner.run_job(pull.finish_ci("build", "success"))["status"] == "completed"


def test_watch_continues_after_repository_rename(cli_process, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY, {"value.txt": "3\n"})
    fake_model.set_script("reviewer", [submit_approval()])
    fake_model.set_script("responder", [call_write_file("note.md", "Why.\n")])
    cli_process.run_action_process(fake_github, pull.post_comment("/proofbot watch"))
    pull.repo.rename_repo("store")
    result = cli_process.run_action_process(fake_github, pull.post_comment("Add a note."))
    assert result.outputs["status"] == "waiting"
    assert pull.repo.read_file(pull.head, "note.md") == "Why.\n"
