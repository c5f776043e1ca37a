"""SQL and git-ref stores for journals, and the job queue."""
