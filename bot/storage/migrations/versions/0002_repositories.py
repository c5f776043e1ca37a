"""Create the table of repositories, with a row for each name under which state is stored.

No row of another table changes. The App adds each repository's id when it starts.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    repositories = op.create_table(
        "repositories",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("github_id", sa.BigInteger, unique=True),
        sa.Column("installation_id", sa.BigInteger),
        sa.Column("is_name_current", sa.Boolean, nullable=False),
        sa.Column("first_seen_at", sa.Double, nullable=False),
    )
    query = "SELECT topic, at FROM events WHERE seq = 1 AND topic LIKE 'github/%' ORDER BY at DESC"
    first_seen_by_name = {
        topic.removeprefix("github/").rpartition("/")[0]: timestamp
        for topic, timestamp in op.get_bind().execute(sa.text(query))
    }
    rows = [
        {"key": name, "name": name, "is_name_current": False, "first_seen_at": timestamp}
        for name, timestamp in first_seen_by_name.items()
    ]
    op.bulk_insert(repositories, rows)
