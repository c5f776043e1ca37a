"""Prints to the job's log. The runner executes workflow commands in it, so all text is escaped."""

import sys

from bot.github.markdown import escape_workflow_commands


def print_message(text: str) -> None:
    print(escape_workflow_commands(text), flush=True)


def print_warning(text: str) -> None:
    _print_annotation("warning", text)


def print_error(text: str) -> None:
    _print_annotation("error", text)


def _print_annotation(level: str, text: str) -> None:
    message = escape_workflow_commands(text).replace("%", "%25").replace("\n", "%0A")
    print(f"::{level}::{message}", file=sys.stderr)
