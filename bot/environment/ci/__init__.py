"""Reads what a repository's GitHub Actions workflows run, without running anything."""
