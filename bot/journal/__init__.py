"""The append-only event log of an issue, a pull request, a bot or a local run, and its store."""
