"""Agent tools that read from and write to GitHub."""
