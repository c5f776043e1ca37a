"""Cost limits for a run, a day and a month."""
