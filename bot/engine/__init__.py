"""Interprets a recipe against its journal, skipping the work that is already recorded."""
