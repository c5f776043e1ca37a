"""Runs the config's `services` beside a checkout's commands."""
