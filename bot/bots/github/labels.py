"""Maps `proofbot:NAME` issue labels to bots."""

from bot.bots.keys import build_bot_key
from bot.bots.load import is_bot_name, list_bot_names
from bot.github.webhooks import WebhookEvent
from bot.pull_requests.repository_context import RepositoryContext

BOT_LABEL_PREFIX = "proofbot:"


def parse_bot_labels(labels: tuple[str, ...]) -> list[str]:
    """Return the sorted bot names in `labels`."""
    names = (
        label.lower().removeprefix(BOT_LABEL_PREFIX)
        for label in labels
        if label.lower().startswith(BOT_LABEL_PREFIX)
    )
    return sorted(filter(is_bot_name, names))


def fetch_bot_keys(repository_context: RepositoryContext) -> list[str]:
    """Return the topic keys of the bots that are defined on the default branch."""
    [commit] = repository_context.fetch_refs(
        f"refs/heads/{repository_context.repository.default_branch}"
    )
    return [
        build_bot_key(name) for name in list_bot_names(repository_context.mirror.get_files(commit))
    ]


def find_owning_bot_key(
    repository_context: RepositoryContext, webhook_event: WebhookEvent
) -> str | None:
    """Return the key of the first defined bot in the event's labels, or None.

    An issue belongs to at most one bot, so that no bot reads or writes another's thread.
    """
    keys = [build_bot_key(name) for name in parse_bot_labels(webhook_event.labels)]
    defined_keys = fetch_bot_keys(repository_context) if keys else []
    return next((key for key in keys if key in defined_keys), None)
