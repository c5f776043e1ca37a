"""Compares two texts with git, because `difflib` takes quadratic time on long ones."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from bot.git.command import GitRunner
from bot.git.hunks import parse_hunks

# The lines that one hunk removes, and those that it adds.
type Hunk = tuple[list[str], list[str]]


def list_differing_lines(
    git: GitRunner, old_lines: Sequence[str], new_lines: Sequence[str]
) -> list[Hunk]:
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory, name) for name in ("old", "new")]
        for file, lines in zip(files, (old_lines, new_lines), strict=True):
            file.write_bytes("".join(f"{line}\n" for line in lines).encode())
        result = git.run_command(
            "diff", "--no-index", "--text", "-U0", *map(str, files), allowed_exit_codes=(0, 1)
        )
    hunks: list[Hunk] = []
    for line in parse_hunks(result.stdout.decode(errors="replace")):
        if line.text.startswith("@@"):
            hunks.append(([], []))
        elif line.kind in ("removed", "added"):
            hunks[-1][line.kind == "added"].append(line.text[1:])
    return hunks
