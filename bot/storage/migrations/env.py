"""Alembic's entry point. It migrates on the connection that `Database` provides."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
