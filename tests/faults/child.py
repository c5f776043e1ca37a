"""The entry point of a child process that tests kill: Proofbot, with shortened delays.

Children are forked from a server that has already imported this module, so they start quickly.
"""

import os
import sys
from functools import partial
from unittest.mock import patch

import bot.action.job_setup
import bot.cli.control
import bot.cli.run
import bot.github.client
import bot.github.rate_limits
import bot.github.remote
import bot.model.streaming
import bot.server.jobs.procrastinate_executor
import bot.storage.job_queue
from bot.action.ref_lease import LeaseTiming
from bot.cli.main import main
from bot.pull_requests.channel import ReportChannel
from bot.runtime.signals import cancel_on_signals
from bot.server.context import ServerContext
from bot.server.jobs.worker import JobWorker
from bot.server.settings import ServerTimings
from tests.server.in_process_app import create_executor

LEASE_SEC = 6


def run_child_process(arguments, env, working_directory, log_path, timeout_sec):
    """Run `proofbot` with `arguments`, or a worker of the App if there are none."""
    os.setpgid(0, 0)
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(env)
    log_fd = os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(log_fd, 1)
    os.dup2(log_fd, 2)
    _shorten_delays(timeout_sec)
    if arguments:
        sys.argv = ["proofbot", *arguments]
        main()
    with cancel_on_signals() as cancel:
        timings = ServerTimings(
            queue_poll_interval_sec=0.1, heartbeat_interval_sec=0.3, worker_timeout_sec=3
        )
        create_executor(JobWorker(ServerContext(os.environ, timings), cancel)).run_jobs()


def _shorten_delays(timeout_sec):
    retry_delays_sec = (0.01,) * 3
    overrides = [
        (bot.github.client, "RETRY_DELAYS_SEC", retry_delays_sec),
        (bot.github.remote, "RETRY_DELAYS_SEC", retry_delays_sec),
        (bot.model.streaming, "BACKOFF_DELAYS_SEC", retry_delays_sec),
        (bot.github.client, "REQUEST_TIMEOUT_SEC", timeout_sec),
        (bot.github.rate_limits, "MAX_BURST_WRITES", 1000),
        (bot.storage.job_queue, "BASE_RETRY_DELAY_SEC", 0),
        (bot.action.job_setup, "LeaseTiming", partial(LeaseTiming, 2, LEASE_SEC, 0.5)),
        (ReportChannel, "interval_sec", 3),
    ]
    for target, attribute, value in overrides:
        # Unlike an assignment, this raises if the attribute has been renamed.
        patch.object(target, attribute, value).start()
