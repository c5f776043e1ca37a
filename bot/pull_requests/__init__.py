"""Commands, triggers, pushes and published results on issues and pull requests."""
