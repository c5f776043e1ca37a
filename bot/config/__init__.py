"""Repository configuration, read from .github/proofbot.yml."""
