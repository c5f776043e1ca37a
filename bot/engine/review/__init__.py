"""Steps whose agent submits a verdict."""
