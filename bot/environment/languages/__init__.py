"""Detects setup commands and checks, with one module for each supported language."""
