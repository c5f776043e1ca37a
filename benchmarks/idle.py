"""Measures the cost of `--help`, of an irrelevant event, and of idle polling."""

import time
from collections.abc import Iterator

from benchmarks.agent_loop import MINI_SWE_AGENT_ENV
from benchmarks.harness import Harness
from benchmarks.measurement import measure_median_durations
from benchmarks.results import ComparisonRow, CountRow, ResultRow
from tests.support.samples import PASSING_REPOSITORY

POLL_INTERVAL_SEC = 10


def measure_startup(harness: Harness) -> Iterator[ResultRow]:
    with harness.create_fixture() as fixture:
        irrelevant_event = (
            fixture.fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
            .open_issue("Talk", "")
            .post_comment("Thanks!")
        )
        help_sec, event_sec, peer_sec = measure_median_durations(
            3 * harness.repetitions,
            lambda: fixture.run_cli("--help"),
            lambda: fixture.run_job(irrelevant_event),
            lambda: fixture.run_program("mini-swe-agent", "mini", "--help", **MINI_SWE_AGENT_ENV),
        )
    yield ComparisonRow("`--help`", "s", help_sec, "mini-swe-agent", peer_sec, 0.4)
    yield ComparisonRow(
        "An irrelevant event", "s", event_sec, "mini-swe-agent's `--help`", peer_sec, 0.4
    )


def measure_idle_polling(harness: Harness) -> Iterator[ResultRow]:
    """Count the requests of an idle watch: in one scheduled job, and in one local poll."""
    watch = {"type": "watch", "id": "wait", "handler": "github-pr"}
    watch["config"] = {"url": "{{pr_url}}", "pollIntervalSec": POLL_INTERVAL_SEC}
    with harness.create_fixture() as fixture:
        fake_github = fixture.fake_github
        repo = fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
        pull = repo.open_pull("change", {"value.txt": "2\n"})
        fixture.run_job(pull.post_comment("/proofbot watch"), status="waiting")
        request_count = len(fake_github.requests)
        push_count = len(fake_github.pushes)
        fixture.run_job(repo.make_schedule_event())
        new_request_count = len(fake_github.requests) - request_count
        counts = f"{new_request_count} and {len(fake_github.pushes) - push_count}"
        yield CountRow("A quiet day of the Action: API requests and pushes", counts)

        url = f"{fake_github.url}/acme/shop/pull/{pull.number}"
        recipe = fixture.cli_process.write_recipe(watch)
        token_env = fixture.cli_process.make_app_env(fake_github) | {
            "GITHUB_TOKEN": fake_github.create_user_token("maintainer")
        }
        fixture.cli_process.start_cli("run", recipe, "--pr", url, env=token_env)
        time.sleep(3.5 * POLL_INTERVAL_SEC)  # wait until it has read its own status comment
        request_count = len(fake_github.requests)
        time.sleep(POLL_INTERVAL_SEC)
        polls = fake_github.requests[request_count:]
        call_count = len(fixture.fake_model.calls)
    not_modified_count = sum(request.status == 304 for request in polls)
    cells = (
        f"{not_modified_count} of {len(polls)}",
        "",
        "all",
        0 < not_modified_count == len(polls),
    )
    yield CountRow("A quiet poll of the command line: requests answered 304", *cells)
    yield CountRow("Model calls while both wait", f"{call_count}", "", "none", call_count == 0)
