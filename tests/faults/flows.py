"""User workflows, and the results that they must produce under any injected fault.

A flow passes each event to `handle_event`, then asserts on everything published to GitHub.
The commands are not idempotent, so a repeated command changes the resulting tree.
"""

from collections import Counter

from bot.github.markers import parse_marker
from tests.support.actions_runner import make_recipe_file
from tests.support.fake_model import call_bash, call_tool
from tests.support.samples import (
    PASSING_REPOSITORY,
    get_check_conclusion,
    make_command,
    make_parallel,
    make_repeat,
    make_reported_finding,
    make_review,
    make_step,
    submit_approval,
    submit_rejection,
)

GROW_RECIPE_NODES = (
    make_parallel("all", make_step("left"), make_command("right", "echo x >> right")),
    make_parallel(
        "allSettled",
        make_command("settled", "echo x >> settled"),
        make_command("bad", ">discarded; false"),
    )
    | {"id": "settle"},
    make_parallel(
        "any",
        make_command("quick", "echo x >> quick"),
        make_command("slow", ">discarded; sleep 600"),
    )
    | {"id": "race"},
    make_repeat(
        make_step("code", "The file had: {{count.output}}"),
        make_review(),
        make_command("count", "cat value.txt"),
        stopCondition={"verdict": "APPROVED"},
    ),
)
PUBLISH_NODE = {"type": "include", "id": "publish", "path": "publish-pr"}
EXPECTED_GROW_FILES = {
    "left": "x\nx\n",
    "right": "x\n",
    "settled": "x\n",
    "quick": "x\n",
    "discarded": None,
}
REPOSITORY_FILES = (
    PASSING_REPOSITORY
    | make_recipe_file("grow", *GROW_RECIPE_NODES)
    | make_recipe_file("propose", *GROW_RECIPE_NODES, PUBLISH_NODE)
)


def script_flow_replies(fake_model, required_line_count):
    """Script replies that depend only on the request, so a repeated call gets the same reply."""

    def review_line_count(call):
        has_enough_lines = call.latest_input.count("more") >= required_line_count
        return (
            submit_approval()
            if has_enough_lines
            else submit_rejection(make_reported_finding("It is too short"))
        )

    fake_model.set_script("left", [call_bash("echo x >> left")] * 2)
    fake_model.set_script("coder", [call_bash("echo more >> value.txt")])
    fake_model.set_script("reviewer", [call_bash("cat value.txt"), review_line_count])
    fake_model.set_script(
        "submitter", [call_tool("open_pull_request", title="More", body="As asked.")]
    )


def run_review_flow(scenario, handle_event):
    """Request a review of a pull request, which reports one finding."""
    script_flow_replies(scenario.fake_model, required_line_count=2)
    scenario.repo = scenario.fake_github.create_repo("acme/shop", REPOSITORY_FILES)
    pull = scenario.repo.open_pull("feature", {"value.txt": "2\n"})
    handle_event(pull.post_comment("/proofbot review"))
    assert get_check_conclusion(pull.repo, pull.head) == "failure"
    assert (len(pull.reviews), len(pull.review_comments), _list_branch_pushes(scenario)) == (
        1,
        1,
        [],
    )
    _assert_published_once(pull, [pull.head], ["verdict"])
    return pull


def run_fix_flow(scenario, handle_event):
    """Run the review flow, then fix the pull request with three parallel nodes and a loop."""
    pull = run_review_flow(scenario, handle_event)
    initial_head = pull.head
    handle_event(pull.post_comment("/proofbot grow"))
    expected_files = EXPECTED_GROW_FILES | {"value.txt": "2\nmore\nmore\n"}
    assert {path: pull.repo.read_file(pull.head, path) for path in expected_files} == expected_files
    assert get_check_conclusion(pull.repo, pull.head) == "success"
    assert (len(pull.reviews), len(pull.review_comments)) == (1, 1)
    assert _list_branch_pushes(scenario) == ["refs/heads/feature"]
    _assert_published_once(pull, [initial_head, pull.head], ["verdict"])


def run_pull_request_flow(scenario, handle_event, recipe="propose"):
    """Open a pull request from an issue, address a review comment with a push, and merge."""
    includes_grow_nodes = recipe == "propose"
    script_flow_replies(scenario.fake_model, required_line_count=2 if includes_grow_nodes else 1)
    repo = scenario.repo = scenario.fake_github.create_repo("acme/shop", REPOSITORY_FILES)
    issue = repo.open_issue("More", "The value needs more.")
    handle_event(issue.post_comment(f"/proofbot {recipe}"))
    [pull] = repo.pulls
    initial_head = pull.head
    assert get_check_conclusion(repo, initial_head) == "success"
    assert not pull.draft

    review_comment = pull.post_review_comment("value.txt", 2, "Say why.")
    reply = call_tool("reply", commentId=review_comment.id, body="Done.", resolve=True)
    scenario.fake_model.set_script("responder", [call_bash("echo x >> why"), reply])
    handle_event(review_comment)
    expected_files = (
        EXPECTED_GROW_FILES | {"value.txt": "1\nmore\nmore\n"}
        if includes_grow_nodes
        else {"value.txt": "1\nmore\n"}
    )
    expected_files |= {"why": "x\n"}
    assert {path: repo.read_file(pull.head, path) for path in expected_files} == expected_files
    parent_ids = [comment.get("in_reply_to_id") for comment in pull.review_comments]
    assert parent_ids == [None, review_comment.id]
    assert pull.resolved_thread_ids == {review_comment.id}
    assert get_check_conclusion(repo, pull.head) == "success"

    handle_event(pull.merge_pull())
    assert (repo.pulls, pull.labels) == ([pull], [])
    assert _list_branch_pushes(scenario) == [f"refs/heads/{pull.branch}"] * 2
    _assert_published_once(pull, [initial_head, pull.head], ["verdict"])
    _assert_published_once(issue, [], ["verdict"])


def run_implement_flow(scenario, handle_event):
    run_pull_request_flow(scenario, handle_event, "implement")


def assert_grow_result(cli_process, branch):
    """Assert that `branch` has exactly the tree that a local run of `grow` produces."""
    expected_files = REPOSITORY_FILES | EXPECTED_GROW_FILES | {"value.txt": "1\nmore\nmore\n"}
    paths = cli_process.run_git("ls-tree", "-r", "--name-only", branch).split()
    actual_files = {path: cli_process.run_git("show", f"{branch}:{path}") for path in paths}
    assert actual_files == {path: text.strip() for path, text in expected_files.items() if text}


def _list_branch_pushes(scenario):
    return [ref for ref in scenario.fake_github.pushes if ref.startswith("refs/heads/")]


def _assert_published_once(thread, commits, expected_markers):
    """Assert that no comment or check run is duplicated. One error comment per cause is allowed."""
    marker_counts = Counter(parse_marker(comment["body"]) for comment in thread.bot_comments)
    assert set(marker_counts.values()) == {1}
    assert [
        marker for marker in marker_counts if not marker.startswith("error:")
    ] == expected_markers
    for commit in commits:
        check_runs = thread.repo.list_check_runs(commit)
        assert {check_run["status"] for check_run in check_runs} == {"completed"}
        # GitHub cannot clear a conclusion, so a suspended run continues in a new check run.
        external_ids = [
            check_run["external_id"]
            for check_run in check_runs
            if check_run["conclusion"] != "action_required"
        ]
        assert len(external_ids) == len(set(external_ids))
