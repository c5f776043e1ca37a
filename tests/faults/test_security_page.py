"""Checks the tests that docs/security.md cites for its guarantees."""

import re
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]


def test_security_page_cites_existing_test_for_each_guarantee():
    page_text = (TESTS_DIRECTORY.parent / "docs/security.md").read_text()
    table_rows = [line for line in page_text.splitlines() if line.startswith("| ")]
    guarantee_rows = [row for row in table_rows if not row.endswith(("| Test |", "--- |"))]
    test_source = "".join(path.read_text() for path in TESTS_DIRECTORY.rglob("test_*.py"))
    cited_tests = set(re.findall(r"`(test_\w+)`", page_text))
    defined_tests = set(re.findall(r"def (test_\w+)", test_source))
    assert guarantee_rows
    assert [row for row in guarantee_rows if "`test_" not in row] == []
    assert cited_tests - defined_tests == set()
