"""Compares a review on GitHub Actions, from event to published result, with pr-agent."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.harness import MODEL, Fixture, Harness
from benchmarks.measurement import measure_median_durations, measure_peak_memory_mb
from benchmarks.results import ComparisonRow, CountRow, ResultRow
from tests.support.fake_model import reply_text
from tests.support.github import FakePullRequest
from tests.support.samples import PASSING_REPOSITORY, get_bot_comment_text, submit_approval

LINES_PER_FILE = 20
MAX_REQUESTS = 15
PR_AGENT_REPLY = """\
review:
  estimated_effort_to_review_[1-5]: 1
  relevant_tests: "No"
  key_issues_to_review: []
  security_concerns: "No"
"""


@dataclass(frozen=True)
class ResourceUsage:
    memory_mb: float
    request_count: int
    reviewed_file_count: int


def measure_small_review(harness: Harness) -> Iterator[ResultRow]:
    label = "Review of 3 files"
    durations, usage, peer_usage = _compare_reviews(harness, 3)
    yield ComparisonRow(f"{label}: time", "s", durations[0], "pr-agent", durations[1], 0.5)
    yield ComparisonRow(
        f"{label}: memory", "MB", usage.memory_mb, "pr-agent", peer_usage.memory_mb, 0.5
    )
    yield ComparisonRow(
        f"{label}: API requests", "", usage.request_count, "pr-agent", peer_usage.request_count, 0.5
    )


def measure_large_review(harness: Harness) -> Iterator[ResultRow]:
    label = "Review of 300 files"
    file_count = 300
    durations, usage, peer_usage = _compare_reviews(harness, file_count)
    yield ComparisonRow(f"{label}: time", "s", durations[0], "pr-agent", durations[1], 0.7)
    yield ComparisonRow(f"{label}: memory", "MB", usage.memory_mb, "pr-agent", peer_usage.memory_mb)
    request_cells = (
        f"{usage.request_count}",
        f"pr-agent: {peer_usage.request_count}",
        f"{MAX_REQUESTS} or fewer",
    )
    yield CountRow(f"{label}: API requests", *request_cells, usage.request_count <= MAX_REQUESTS)
    file_cells = (
        f"{usage.reviewed_file_count}",
        f"pr-agent: {peer_usage.reviewed_file_count}",
        "all",
    )
    yield CountRow(
        f"{label}: diffs that reach the model", *file_cells, usage.reviewed_file_count == file_count
    )


def generate_modules(file_count: int) -> dict[str, str]:
    """Return `file_count` source files, whose unique variable names identify them in a prompt."""
    return {
        f"shop/module_{index}.py": "".join(
            f"value_{index}_{line} = compute({line}, scale={index})\n"
            for line in range(LINES_PER_FILE)
        )
        for index in range(file_count)
    }


def _compare_reviews(
    harness: Harness, file_count: int
) -> tuple[list[float], ResourceUsage, ResourceUsage]:
    with harness.create_fixture(thinking=False) as fixture:
        repo = fixture.fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
        fixture.fake_model.set_script("reviewer", [submit_approval()])
        fixture.fake_model.set_script("coder", [reply_text(PR_AGENT_REPLY)])
        # Each review gets a new pull request, so that none is incremental.
        indexes = range(2 * (harness.repetitions + 1))
        pulls = [
            repo.open_pull(f"change-{index}", generate_modules(file_count)) for index in indexes
        ]
        events = {pull.number: pull.post_comment("/proofbot review") for pull in pulls[::2]}
        peer_pulls = pulls[1::2]

        def run_proofbot() -> None:
            fixture.run_job(events.popitem()[1], verdict="APPROVED")

        def run_pr_agent() -> None:
            _run_pr_agent(fixture, peer_pulls.pop())

        usages = (
            _measure_resources(fixture, run_proofbot),
            _measure_resources(fixture, run_pr_agent),
        )
        return measure_median_durations(harness.repetitions, run_proofbot, run_pr_agent), *usages


def _measure_resources(fixture: Fixture, run_review: Callable[[], None]) -> ResourceUsage:
    initial_request_count = len(fixture.fake_github.requests)
    initial_call_count = len(fixture.fake_model.calls)
    memory_mb = measure_peak_memory_mb(run_review)
    prompts = "".join(call.text for call in fixture.fake_model.calls[initial_call_count:])
    reviewed_files = set(re.findall(rf"value_(\d+)_{LINES_PER_FILE - 1} ", prompts))
    return ResourceUsage(
        memory_mb, len(fixture.fake_github.requests) - initial_request_count, len(reviewed_files)
    )


def _run_pr_agent(fixture: Fixture, pull: FakePullRequest) -> None:
    tokenizers = next(
        fixture.environments_directory.glob(
            "pr-agent/lib/*/*/litellm/litellm_core_utils/tokenizers"
        )
    )
    settings = {
        "CONFIG__MODEL": f"anthropic/{MODEL}",
        "CONFIG__FALLBACK_MODELS": json.dumps([]),
        "ANTHROPIC__KEY": fixture.cli_process.env["ANTHROPIC_API_KEY"],
        "ANTHROPIC_API_BASE": fixture.fake_model.url,
        "GITHUB__BASE_URL": fixture.fake_github.api_url,
        "GITHUB__USER_TOKEN": fixture.fake_github.actions_token,
        "TIKTOKEN_CACHE_DIR": str(tokenizers),
    }
    url = f"{fixture.fake_github.url}/acme/shop/pull/{pull.number}"
    output = fixture.run_program("pr-agent", "pr-agent", "--pr_url", url, "review", **settings)
    assert "PR Reviewer Guide" in get_bot_comment_text(pull), output
