"""Git plumbing on the mirror, and fetching from its upstream repositories."""
