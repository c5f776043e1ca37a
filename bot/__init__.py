"""Proofbot runs multi-agent recipes on a repository, and approves only verified changes."""
