"""An event type for tests of the journal and its stores."""

from bot.journal.journal import Event


class TextLogged(Event, frozen=True):
    stored_name = "TextLogged"

    text: str


def list_texts(journal, **filters):
    return [entry.event.text for entry in journal.list_entries(TextLogged, **filters)]
