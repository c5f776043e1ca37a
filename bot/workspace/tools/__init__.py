"""Provides the config's `tools`, from the host or from conda-forge."""
