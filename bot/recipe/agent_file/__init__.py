"""Agent files in Kiro's formats. An agent with an unenforceable restriction is rejected."""
