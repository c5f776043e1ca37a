"""Measures Proofbot's overhead against peers and on large inputs. See docs/performance.md."""
