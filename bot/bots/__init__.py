"""Persistent bots: a conversation, a memory, goals, timers and workers."""
