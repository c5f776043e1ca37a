"""Processes one topic (an issue, a pull request, a bot or a local run), and starts runs."""
