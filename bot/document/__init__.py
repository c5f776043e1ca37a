"""Parsing and validation of YAML and JSON files, with a line number for every value."""
