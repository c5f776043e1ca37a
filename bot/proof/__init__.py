"""Proves a config: its checks pass on a repository's code, and fail once that code is broken."""
