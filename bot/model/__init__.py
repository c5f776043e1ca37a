"""Calls to the language model, and their cost."""
