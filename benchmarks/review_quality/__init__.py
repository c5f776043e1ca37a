"""Measures reviews on real regressions and sound commits. See docs/review-benchmark.md."""
