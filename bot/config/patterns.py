"""Path patterns with the semantics of a .gitignore file at the repository root."""

import re
from collections.abc import Callable, Iterable

lazy from pathspec import PathSpec


def compile_path_matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a predicate that tests whether a path matches `patterns`.

    Raises `ValueError` for a malformed pattern. A loaded config's patterns are already validated.
    """
    # Users write ./web/** for web/**, although in git it matches nothing.
    lines = (line[1:] if line.startswith("./") else line for line in patterns)
    spec = PathSpec.from_lines("gitignore", lines, backend="simple")
    # pathspec's wildcards do not match a newline, which a directory name can contain.
    return lambda path: spec.match_file(path.replace("\n", "?"))


def expand_braces(glob: str) -> list[str]:
    """Expand the first brace group in `glob`: `*.{ts,tsx}` becomes `*.ts` and `*.tsx`."""
    if braces := re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", glob):
        return [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
    return [glob] if glob else []
