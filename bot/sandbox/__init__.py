"""Runs the commands that a model or a repository controls, isolated from the host."""
