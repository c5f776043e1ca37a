"""Usage: proofbot_engine.py RECIPE

Prints the duration in seconds of RECIPE, with its commands replaced by no-ops.
"""

import os
import sys
import time
from pathlib import Path
from unittest.mock import patch

from bot.cancellation import CancellationToken
from bot.engine.advance import advance_run
from bot.engine.events import NodeOutcome
from bot.engine.node_context import NoPullRequest
from bot.git.upstream.local import LocalUpstream
from bot.runtime.resources import HostResources, ensure_state_directory
from bot.runtime.run_start import LocalRunRequest
from bot.runtime.topic_database import TopicDatabase
from bot.topics.local import start_run_on_checkout


def main(recipe: str) -> None:
    topic_database = TopicDatabase(HostResources(ensure_state_directory(os.environ)))
    for _ in ("warm-up", "timed"):
        record = start_run_on_checkout(topic_database, LocalRunRequest(recipe, {}), Path.cwd())
        run = topic_database.load_run(record)
        services = topic_database.resources.create_run_services(
            run,
            topic_database.open_ledger(record.repository),
            LocalUpstream(Path(record.repository)),
        )
        with patch("bot.engine.interpreter.run_command", lambda _context, _node: NodeOutcome()):
            started_at = time.perf_counter()
            advance_run(run, services, NoPullRequest(), CancellationToken())
            duration_sec = time.perf_counter() - started_at
        assert run.status == "completed", run.status
        topic_database.index_run(record.topic, run)
    print(duration_sec)


if __name__ == "__main__":
    main(sys.argv[1])
