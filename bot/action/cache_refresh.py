"""Runs setup on the default branch, so that the first job of a pull request finds a result.

The workflow has no `push` trigger. Of its events, only `schedule` both runs on the default branch
and may write that branch's cache.
"""

import time
from copy import replace
from datetime import UTC, datetime

from bot.action.cache_store import log_cache_errors
from bot.action.job import ActionJob
from bot.action.job_cache import JobCache
from bot.action.job_log import print_warning
from bot.bots.host import open_setup_runner
from bot.config.load import load_config
from bot.sandbox.command import SandboxDirectories
from bot.topics.github import GitHubBotHost

MAX_IDLE_SEC = 7 * 24 * 3600


def refresh_default_branch(job: ActionJob, job_cache: JobCache) -> None:
    """In a scheduled job, run setup at most once a UTC day, unless the repository is idle."""
    if not job.is_scheduled or time.time() - job.last_activity_time > MAX_IDLE_SEC:
        return
    with log_cache_errors("save the default branch's setup"):
        if not job_cache.store.try_create_marker(f"refresh-{datetime.now(UTC).date()}"):
            return
        host = GitHubBotHost(job.topic_factory)
        branch_head = host.fetch_branch_head()
        config = load_config(host.get_files())
        resources = replace(host.resources, attach_cache=job_cache.attach_default_branch_cache)
        services = resources.create_services(host.repository, "refresh", host.ledger, host.upstream)
        with open_setup_runner(services, config, branch_head) as setup_runner:
            # Unlike `prepare_checkout`, this starts no service.
            directories = SandboxDirectories(services.scratch_directory / "checkout")
            prepared = setup_runner.prepare_checkout_at(
                directories, branch_head.snapshot, job.cancel
            )
        if failure := prepared.failure:
            print_warning(f"Setup failed on the default branch, at `{failure.command}`.")
