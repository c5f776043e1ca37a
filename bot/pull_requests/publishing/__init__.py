"""Computes what GitHub should show, and writes the difference."""
