"""Detects a repository's languages, and the commands that install and test it."""
