"""The recipe language and the agent definitions that recipes reference."""
