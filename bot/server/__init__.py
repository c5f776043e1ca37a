"""The GitHub App: a web process that stores webhooks, and workers that process topics."""
