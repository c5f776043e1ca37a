"""Collects per-test results from the test runners that a check starts."""
