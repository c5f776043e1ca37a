"""One module for each type of recipe node."""
