"""Provides JSON logs and Prometheus metrics."""

import json
import logging
from collections.abc import Iterator
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from bot.masking import mask_secrets
from bot.storage.job_queue import JobQueue
from bot.storage.run_index import RunIndex

# The keys of a log record's `extra` that are included in the output.
EXTRA_LOG_FIELDS = ("item", "outcome", "seconds", "delivery")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": mask_secrets(record.getMessage()),
            **{name: getattr(record, name) for name in EXTRA_LOG_FIELDS if hasattr(record, name)},
        }
        if record.exc_info:
            fields["traceback"] = mask_secrets(self.formatException(record.exc_info))
        return json.dumps(fields)


def configure_json_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("bot").setLevel(logging.INFO)
    # This logger warns about every burst of requests.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)


class ServerMetrics:
    """Per-process counters, and gauges that are read from the database.

    /metrics is unauthenticated, so no label may contain a repository or user name.
    """

    def __init__(self, job_queue: JobQueue, run_index: RunIndex) -> None:
        self._job_queue = job_queue
        self._run_index = run_index
        self.registry = CollectorRegistry()
        self.webhook_counter = Counter(
            "proofbot_webhooks", "Webhooks by outcome.", ["fate"], registry=self.registry
        )
        self.job_duration = Histogram(
            "proofbot_turn_seconds",
            "Duration of one job execution.",
            ["lane", "outcome"],
            buckets=(0.1, 1, 10, 60, 600, 3600),
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        job_gauge = GaugeMetricFamily("proofbot_agenda", "Queued jobs.", labels=["lane", "state"])
        for stats in self._job_queue.list_queue_stats():
            job_gauge.add_metric([stats.queue_name, "working"], stats.working_count)
            job_gauge.add_metric([stats.queue_name, "due"], stats.due_count)
            job_gauge.add_metric([stats.queue_name, "failing"], stats.failing_count)
        yield job_gauge
        run_gauge = GaugeMetricFamily("proofbot_runs", "Stored runs.", labels=["status"])
        for status, count in self._run_index.count_runs_by_status().items():
            run_gauge.add_metric([status], count)
        yield run_gauge
