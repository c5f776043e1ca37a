"""Runs one GitHub Actions job."""
