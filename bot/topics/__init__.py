"""Routes an event to its topic, and assembles that topic's lease, channels and integration.

A topic is the subject of one journal: an issue, a pull request, a bot, or one local run.
"""
