"""Sandboxed checkouts of the mirror: setup, and restoring and capturing snapshots."""
