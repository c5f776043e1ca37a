"""A bot's issue thread on GitHub."""
