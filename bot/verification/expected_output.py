"""Matches a reproduction's `expect` text against what the command printed."""

import re

# The group `kept` precedes the source lines that an interpreter quotes in an error message.
SOURCE_ECHO_PATTERNS = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # A frame of a Python traceback, which pytest and exception groups print with a prefix.
        r'^(?P<kept>(?P<prefix>(?:E   | *\| )?)  File ".*\n)(?:(?P=prefix)    .*\n)+',
        # Node.js.
        r"^(?P<kept>\S+:\d+\n).*\n[ \t^]+\n",
        # bash.
        r"^(?P<kept>\S+: (?:-c: )?line \d+: )`.*'$",
        # gcc, rustc and Ruby's parser.
        r"^(?P<kept>[> ] *\d+ \| |\d+ \| ).*\n(?= *\| *[~^-])",
    )
)
# pytest prints a test's source, and then its error on lines that start with `E`.
PYTEST_SOURCE_PATTERN = re.compile(r"(?:^(?:[> ] {3}.*)?\n)++(?P<error>E {3})?", re.MULTILINE)


def contains_expected_output(output: str, expected_output: str | None) -> bool:
    """Return whether `output` has `expected_output` outside of quoted source code.

    A script contains its own failure message, so a traceback prints it for any other error too.
    """
    if not expected_output:
        return True
    return expected_output in output and expected_output in strip_source_echo(output)


def strip_source_echo(output: str) -> str:
    for pattern in SOURCE_ECHO_PATTERNS:
        output = pattern.sub(r"\g<kept>", output)
    return PYTEST_SOURCE_PATTERN.sub(lambda match: match["error"] or match[0], output)
