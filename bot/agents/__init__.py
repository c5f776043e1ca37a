"""The agent loop, its transcript and its tools."""
