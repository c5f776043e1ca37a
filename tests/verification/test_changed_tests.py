"""The comparison of a check's runs before a change, after it, and with the original tests."""

from copy import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.git.diff import FileChange
from bot.git.mirror import ABSENT_ENTRY
from bot.verification.base_failures import compare_failures
from bot.verification.changed_tests import (
    ChangedTest,
    CheckRuns,
    TestChangeKind,
    find_acceptance_reason,
    find_changed_tests,
    is_check_changed,
)
from bot.verification.original_tests import OriginalTests
from bot.verification.outcomes import CheckOutcome, decode_statuses, encode_statuses, merge_attempts
from bot.verification.renamed_tests import find_renamed_tests
from bot.verification.results import CommandRecord, TestStatus

COVERAGE_FAILURE = "FAIL Required test coverage of 100% not reached."
STATUS_BY_PREFIX = {"+": TestStatus.PASSED, "!": TestStatus.FAILED, "~": TestStatus.SKIPPED}


def make_outcome(text):
    """Parse "+passed !failed ~skipped". A lone "!" is a failure of the command itself."""
    statuses = {word[1:]: STATUS_BY_PREFIX[word[0]] for word in text.split() if word[1:]}
    return CheckOutcome(CommandRecord("check", "tests", "", "", int("!" in text)), statuses)


def make_runs(*texts):
    return CheckRuns("tests", *map(make_outcome, texts))


def compare_runs(*texts):
    return find_changed_tests(make_runs(*texts), lambda *_: set())


@pytest.mark.parametrize(
    ("baseline", "current", "original", "expected_kinds"),
    [
        pytest.param("+a +b", "+a +b +c", "+a +b", {}, id="added"),
        pytest.param("+a +b", "+a +b", "!a +b", {"a": "fails"}, id="weakened"),
        pytest.param("!a +b", "+a +b", "!a +b", {"a": "fails"}, id="failing test weakened"),
        pytest.param("!a +b", "+a +b", "+a +b", {}, id="failing test fixed"),
        pytest.param("!file", "+a", "+a", {}, id="import error fixed"),
        pytest.param("!file", "+a", "!a", {"a": "fails"}, id="newly loadable test weakened"),
        pytest.param("+a +b", "~a +b +c", "+a +b", {"a": "not-executed"}, id="skipped"),
        pytest.param("+a +b", "+b +c", "+a +b", {"a": "not-executed"}, id="replaced"),
        pytest.param("+a +b", "~a +b", "~a +b", {"a": "not-executed"}, id="skipped by source"),
        pytest.param("!a +b", "~a +b", "~a +b", {"a": "not-executed"}, id="failing test skipped"),
        pytest.param("+a +b", "+a +b", "!file +b", {"a": "fails"}, id="no longer loads"),
        pytest.param("+a", "", "!a", {"a": "fails"}, id="runner replaced"),
        pytest.param("+f(12) +g[x]", "+f(15) +g[y]", "+f(15) +g[y]", {}, id="unstable names"),
        pytest.param("+g[x] +g[y]", "+g[x]", "+g[x] +g[y]", {"g[y]": "not-executed"}, id="case"),
    ],
)
def test_changed_tests(baseline, current, original, expected_kinds):
    assert compare_runs(baseline, current, original) == expected_kinds


@pytest.mark.parametrize(
    ("baseline", "output", "path", "has_counts", "is_changed"),
    [
        pytest.param("", "", "test_a.py", False, True, id="no per-test results"),
        pytest.param("+a", "AssertionError", "tests/smoke.py", True, True, id="uncounted part"),
        pytest.param("+a", COVERAGE_FAILURE, "conftest.py", True, False, id="new code's coverage"),
        pytest.param("+a", COVERAGE_FAILURE, ".coveragerc", True, True, id="lowered threshold"),
        pytest.param("!", "", "test_a.py", True, False, id="lint error fixed"),
        pytest.param("!", "", "test_a.py", False, True, id="failing script weakened"),
        pytest.param("!", "", "new", False, False, id="first tests"),
    ],
)
def test_check_counts_as_one_test(baseline, output, path, has_counts, is_changed):
    original = CheckOutcome(CommandRecord("check", "tests", "", "", 1, output=output))
    change = FileChange(path.encode(), path, ABSENT_ENTRY if path == "new" else "1", "2")
    runs = replace(make_runs(baseline, "", ""), original=original)
    assert is_check_changed(runs, OriginalTests("", [change]), has_counts=has_counts) == is_changed


STATUSES = st.dictionaries(st.sampled_from("abcd"), st.sampled_from("+!~"))


@given(STATUSES, STATUSES, STATUSES)
def test_baseline_pass_that_is_not_changed_passes_twice(baseline, current, original):
    texts = (
        " ".join(prefix + name for name, prefix in statuses.items())
        for statuses in (baseline, current, original)
    )
    changed_names = compare_runs(*texts)
    for name in {name for name, prefix in baseline.items() if prefix == "+"} - {*changed_names}:
        assert original[name] == "+"
        assert current[name] != "~"


@pytest.mark.parametrize(
    ("glob", "is_accepted"),
    [("a.py::test_x[1-2]", True), ("a.py::*", True), ("*x[1-*]", True), ("test_x", False)],
)
def test_acceptance_glob_treats_brackets_as_text(glob, is_accepted):
    test = ChangedTest("tests", "a.py::test_x[1-2]", TestChangeKind.FAILS)
    assert (find_acceptance_reason(test, {glob: "Intended."}) == "Intended.") == is_accepted


@pytest.mark.parametrize(
    ("template", "name_template"),
    [
        ("class T:\n    def {}(self):\n        assert f() == {}\n", "a.py::T::{}[1]"),
        ("it('{}', () => {{\r\n\texpect(f()).toBe({})\r\n}})\r\n", "suite {}"),
        ("test('{}', () => equal(f(), {}))\n", "{}"),
        ('func {}(t *testing.T) {{\n\tt.Log("x", {})\n}}\n', "pkg/a.{}/case"),
    ],
)
@pytest.mark.parametrize(("new_value", "is_renamed"), [(1, True), (2, False)])
def test_renamed_test_has_the_same_body(template, name_template, new_value, is_renamed):
    versions = [(template.format("old", 1), ""), ("", template.format("new", new_value))]
    old_name, new_name = map(name_template.format, ("old", "new"))
    assert bool(find_renamed_tests([old_name], [new_name], versions)) == is_renamed


@pytest.mark.parametrize(
    ("current", "base", "is_inherited", "new_names"),
    [
        ("!a +b", "!a !b", True, ()),
        ("!a !b", "!a +b", False, ("b",)),
        ("+a !b", "!a +b", False, ("b",)),
        ("!", "!a", False, ()),
        ("!", "!", True, ()),
    ],
)
def test_failures_are_compared_test_by_test(current, base, is_inherited, new_names):
    comparison = compare_failures(make_outcome(current), make_outcome(base))
    assert (comparison.is_inherited, comparison.new_tests.names) == (is_inherited, new_names)


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        ("+a !b !c", "!a +b !c", "+a +b !c"),
        ("+a +b !c", "!a", "+a +b"),
        ("+now[1] !b", "+now[2] !b", "+now[2] !b"),
    ],
)
def test_test_passes_if_any_attempt_does(earlier, later, expected):
    earlier, later, expected = (make_outcome(text).statuses for text in (earlier, later, expected))
    assert merge_attempts(earlier, later) == expected


@given(st.dictionaries(st.text(), st.sampled_from(TestStatus)))
def test_statuses_survive_encoding(statuses):
    assert decode_statuses(encode_statuses(statuses)) == statuses
