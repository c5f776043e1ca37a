"""Measures large repositories, diffs and threads on each host. Each workload is timed once."""

from collections.abc import Iterator
from functools import partial

from benchmarks.dashboard import measure_page_durations
from benchmarks.harness import Fixture, Harness
from benchmarks.measurement import measure_duration, measure_scaling
from benchmarks.results import ResultRow
from benchmarks.review import generate_modules
from tests.support.cli_process import wait_until
from tests.support.fake_model import call_bash
from tests.support.github import FakePullRequest, FakeRepository
from tests.support.samples import (
    PASSING_REPOSITORY,
    get_check_conclusion,
    make_config,
    make_step,
    submit_approval,
)

FILES_PER_COMMIT = 5
# The budget is high enough for the largest review to complete.
HIGH_BUDGET_REPOSITORY = PASSING_REPOSITORY | make_config(
    checks={"tests": "test -s value.txt"}, budget={"runUsd": 100, "dayUsd": 200}
)


def measure_large_repository(harness: Harness) -> Iterator[ResultRow]:
    """Measure repositories whose history has one commit per FILES_PER_COMMIT files."""

    def measure_size(count: int) -> dict[str, float]:
        with harness.create_fixture() as fixture:
            repo = fixture.fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
            repo.git.run_git("fast-import", "--quiet", stdin=b"".join(_generate_history(count)))
            durations = _measure_reviews(fixture, repo, generate_modules(3))
            fixture.fake_model.set_script(
                "work", [call_bash(f"echo {index} >> value.txt") for index in range(10)]
            )
            recipe = fixture.cli_process.write_recipe(make_step("work"))
            return durations | {
                "`run`, ten edits and the check": measure_duration(
                    partial(fixture.run_cli, "run", recipe)
                ),
                "`validate`": measure_duration(partial(fixture.run_cli, "validate")),
                "`init --no-verify`": measure_duration(
                    partial(fixture.run_cli, "init", "--no-verify", "--action", "acme/proofbot@v1")
                ),
            }

    return measure_scaling("files", (5000, 50_000), measure_size)


def measure_large_diff(harness: Harness) -> Iterator[ResultRow]:
    def measure_size(count: int) -> dict[str, float]:
        with harness.create_fixture() as fixture:
            durations = _measure_reviews(
                fixture,
                fixture.fake_github.create_repo("acme/shop", HIGH_BUDGET_REPOSITORY),
                generate_modules(count),
            )
            return durations | measure_page_durations(
                fixture, {"diff": f"/runs/{fixture.cli_process.get_latest_run_id()}/diff"}
            )

    return measure_scaling("changed files", (300, 3000), measure_size)


def measure_long_thread(harness: Harness) -> Iterator[ResultRow]:
    def measure_size(count: int) -> dict[str, float]:
        with harness.create_fixture() as fixture:
            repo = fixture.fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
            fixture.fake_model.set_script("reviewer", [submit_approval()])
            pulls = [repo.open_pull(name, generate_modules(3)) for name in ("one", "two")]
            for pull in pulls:
                for index in range(count):
                    pull.post_comment(f"Remark {index}. " * 20)
            durations = _measure_hosted_reviews(fixture, repo, *pulls)
            watch = partial(
                fixture.run_job, pulls[0].post_comment("/proofbot watch"), status="waiting"
            )
            return durations | {
                "A watch passes all comments to its agent, Action": measure_duration(watch)
            }

    return measure_scaling("comments", (100, 1000), measure_size)


def _measure_reviews(
    fixture: Fixture, repo: FakeRepository, changed_files: dict[str, str]
) -> dict[str, float]:
    fixture.fake_model.set_script("reviewer", [submit_approval()])
    durations = _measure_hosted_reviews(
        fixture, repo, *(repo.open_pull(branch, changed_files) for branch in ("one", "two"))
    )
    fixture.cli_process.run_git("clone", "-q", "--branch", "one", str(repo.git.path), ".")
    return durations | {
        "Review, command line": measure_duration(partial(fixture.run_cli, "run", "review"))
    }


def _measure_hosted_reviews(
    fixture: Fixture, repo: FakeRepository, action_pull: FakePullRequest, app_pull: FakePullRequest
) -> dict[str, float]:
    """Time one review in the Action and one in the App, both with cold caches."""
    event = action_pull.post_comment("/proofbot review")
    durations = {
        "Review, Action": measure_duration(partial(fixture.run_job, event, verdict="APPROVED"))
    }
    app, url = fixture.cli_process.start_server(
        fixture.fake_github, PROOFBOT_HOME=str(fixture.cli_process.root / "app")
    )
    event = app_pull.post_comment("/proofbot review")
    head = repo.get_branch_head("two")

    def review_in_app() -> None:
        fixture.fake_github.deliver_webhook(f"{url}/webhook", event)
        wait_until(lambda: get_check_conclusion(repo, head), 300)
        assert get_check_conclusion(repo, head) == "success"

    durations["Review, App"] = measure_duration(review_in_app)
    app.terminate()
    app.wait()
    return durations


def _generate_history(count: int) -> Iterator[bytes]:
    """Yield a `git fast-import` stream that adds `count` files."""
    for index in range(count):
        if index % FILES_PER_COMMIT == 0:
            yield b"commit refs/heads/main\ncommitter A <a@example.com> %d +0000\n" % (1e9 + index)
            yield b"data 4\nGrow\n" + (b"" if index else b"from refs/heads/main^0\n")
        path = b"src/%d/%d/file_%d.py" % (index // 1000, index // 50, index)
        content = b"value = %d\n" % index * 40
        yield b"M 100644 inline %s\ndata %d\n%s\n" % (path, len(content), content)
