"""Reads and executes `/proofbot` commands."""
