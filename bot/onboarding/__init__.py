"""Generates a repository's config and workflow, and diagnoses the installation."""
