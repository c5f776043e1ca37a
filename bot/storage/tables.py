"""The database schema at the latest migration."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

SCHEMA_REVISION = "0002"

metadata = MetaData()

# The primary key is the optimistic lock: two writers cannot both insert the same `seq`.
events = Table(
    "events",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("run", Text, nullable=False),
    Column("path", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("body", Text, nullable=False),
)

blobs = Table(
    "blobs",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# Messages from other processes to the holder of a topic's lease.
inbox = Table(
    "inbox",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("topic", Text, nullable=False, index=True),
    Column("body", Text, nullable=False),
    sqlite_autoincrement=True,
)

# The server's job queue. `lane` is the queue name, and `turn` is the id of the active lease.
jobs = Table(
    "agenda",
    metadata,
    Column("name", Text, primary_key=True),
    Column("lane", Text, nullable=False),
    Column("repository", Text, nullable=False),
    Column("due_at", Double, index=True),
    Column("turn", Text, index=True),
    Column("failures", Integer, nullable=False),
    Column("failing_since", Double),
    Column("not_before", Double, nullable=False),
)

# Named timestamps, such as the arrival time of each webhook, which detects redeliveries.
timestamps = Table(
    "marks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
)

# The App's repositories. Every other table identifies a repository by `key`.
repositories = Table(
    "repositories",
    metadata,
    Column("key", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("github_id", BigInteger, unique=True),
    Column("installation_id", BigInteger),
    Column("is_name_current", Boolean, nullable=False),
    Column("first_seen_at", Double, nullable=False),
)

# Derived from the events, for listing runs without opening their journals.
runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("topic", Text, nullable=False, index=True),
    Column("repository", Text, nullable=False),
    Column("number", Integer),
    Column("recipe", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("verdict", Text),
    Column("started_at", Double, nullable=False, index=True),
    Column("cost_usd", Double, nullable=False),
    Column("report", Text, nullable=False),
    # A covering index: list and cost queries never read the table rows, whose reports are large.
    Index(
        "ix_runs_repository",
        *("repository", "started_at", "id", "status", "verdict", "recipe", "number", "cost_usd"),
    ),
    Index("ix_runs_status", "status", "repository", "started_at", "id"),
    Index("ix_runs_number", "number", "repository", "started_at", "id"),
)
