from bot.storage.database import Database
from bot.storage.inbox import Inbox


def test_drain_messages_deletes_message_only_when_iteration_resumes(tmp_path):
    inbox = Inbox(Database.from_sqlite_file(tmp_path / "state.db"), "topic")
    inbox.post_message("one")
    inbox.post_message("two")
    next(inbox.drain_messages())
    assert [body for _, body in inbox.drain_messages()] == ["one", "two"]
    assert inbox.list_messages() == []
