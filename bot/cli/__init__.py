"""The `proofbot` command line: parses arguments and prints results."""
