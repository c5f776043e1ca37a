"""Recognizes a renamed or moved test by its body, in any language with indented blocks."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

# The name in a definition: `it("name"`, `it "name" do`, `def name(` or Ruby's `def name`.
LABEL_PATTERN = re.compile(r"""(["'`])(?P<title>.+?)\1|\b(?:def|func|fn|fun|void) +(?P<name>\w+)""")
PARAMETERS_PATTERN = re.compile(r"\[.*\]$")
MAX_LINE_CHARS = 1000


def find_renamed_tests(
    removed_names: Iterable[str],
    added_names: Iterable[str],
    versions: Iterable[tuple[str, str]],
) -> set[str]:
    """Return the `removed_names` for which one of `added_names` has the same body.

    `versions` has the old and the new text of each changed test file.
    """
    texts = list(versions)
    find_old_bodies = _index_bodies(old for old, _ in texts)
    find_new_bodies = _index_bodies(new for _, new in texts)
    unmatched = Counter(body for name in added_names for body in find_new_bodies(name))
    renamed_names = set()
    for name in removed_names:
        if body := next(filter(unmatched.get, find_old_bodies(name)), None):
            unmatched[body] -= 1
            renamed_names.add(name)
    return renamed_names


def _index_bodies(texts: Iterable[str]) -> Callable[[str], Collection[str]]:
    """Return a function from a test's name to the bodies of the definitions with its label."""
    bodies_by_label: defaultdict[str, set[str]] = defaultdict(set)
    for text in texts:
        lines = [line for line in text.splitlines() if line.strip()]
        for index, line in enumerate(lines):
            if match := LABEL_PATTERN.search(line[:MAX_LINE_CHARS]):
                body = " ".join([line[match.end() :], *_list_nested_lines(lines, index)])
                bodies_by_label[match["title"] or match["name"]].add("".join(body.split()))

    def find_bodies(name: str) -> Collection[str]:
        # A Go subtest whose name comes from a table has only its parent's definition.
        prefixes = (PARAMETERS_PATTERN.sub("", name), name.rpartition("/")[0])
        # A name ends with the test's own label, after those of its file and suites.
        labels = (prefix[start:] for prefix in prefixes for start in range(len(prefix)))
        return next(filter(None, map(bodies_by_label.get, labels)), ())

    return find_bodies


def _list_nested_lines(lines: list[str], index: int) -> list[str]:
    """Return the lines after `lines[index]` that are indented further."""
    depth, end_index = _measure_indentation(lines[index]), index + 1
    while end_index < len(lines) and _measure_indentation(lines[end_index]) > depth:
        end_index += 1
    return lines[index + 1 : end_index]


def _measure_indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
