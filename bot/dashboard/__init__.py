"""The web UI for viewing and controlling runs and bots, in the App and in `proofbot ui`."""
