"""Renders reports as Markdown."""
