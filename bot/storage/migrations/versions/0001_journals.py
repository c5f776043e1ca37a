"""Create the tables for events, blobs, the inbox, the job queue, timestamps and runs."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "events",
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("at", sa.Double, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("run", "path", "kind", "body")),
    )
    op.create_table(
        "blobs",
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "inbox",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("topic", sa.Text, nullable=False, index=True),
        sa.Column("body", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "agenda",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("lane", sa.Text, nullable=False),
        sa.Column("repository", sa.Text, nullable=False),
        sa.Column("due_at", sa.Double, index=True),
        sa.Column("turn", sa.Text, index=True),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("failing_since", sa.Double),
        sa.Column("not_before", sa.Double, nullable=False),
    )
    op.create_table(
        "marks",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("at", sa.Double, nullable=False, index=True),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("topic", sa.Text, nullable=False, index=True),
        sa.Column("repository", sa.Text, nullable=False),
        sa.Column("number", sa.Integer),
        sa.Column("recipe", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("verdict", sa.Text),
        sa.Column("started_at", sa.Double, nullable=False, index=True),
        sa.Column("cost_usd", sa.Double, nullable=False),
        sa.Column("report", sa.Text, nullable=False),
        sa.Index(
            "ix_runs_repository",
            *("repository", "started_at", "id"),
            *("status", "verdict", "recipe", "number", "cost_usd"),
        ),
        sa.Index("ix_runs_status", "status", "repository", "started_at", "id"),
        sa.Index("ix_runs_number", "number", "repository", "started_at", "id"),
    )
