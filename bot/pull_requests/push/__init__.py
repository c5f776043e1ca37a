"""Pushes a run's commits."""
