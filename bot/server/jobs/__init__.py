"""The job types, and the workers that execute them."""
