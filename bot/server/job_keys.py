"""Defines the stored names of the App's queues, jobs and inboxes.

Each `repository` is the key that `RepositoryRegistry` assigned, which a rename does not change.
"""

from bot.journal.topic_name import TopicKind, TopicName
from bot.storage.job_queue import Job

TOPIC_QUEUE = "topics"
# Short jobs have a separate queue so that they never wait for a run.
SHORT_JOB_QUEUE = "errands"
MAINTENANCE_JOB = Job("chores", SHORT_JOB_QUEUE)


def build_topic_job(repository: str, topic_key: str) -> Job:
    """Return the job that processes `topic_key`. It has the same name as the topic's journal."""
    return Job(str(TopicName(TopicKind.GITHUB, topic_key, repository)), TOPIC_QUEUE, repository)


def get_topic_key(topic_job: Job) -> str:
    return TopicName.from_string(topic_job.name).key


def get_webhook_inbox_name(topic_job: Job) -> str:
    """Return the name of the topic's webhook inbox. The inbox `topic_job.name` holds controls."""
    return f"wakes/{topic_job.name}"


def build_routing_job(repository: str) -> Job:
    """Return the job that routes the webhooks of `repository` from the inbox of the same name."""
    return Job(f"webhooks/{repository}", SHORT_JOB_QUEUE, repository)


def build_polling_job(repository: str) -> Job:
    return Job(f"survey/{repository}", SHORT_JOB_QUEUE, repository)
