"""Runs checks and reproductions, tracks findings, and computes the verdict."""
