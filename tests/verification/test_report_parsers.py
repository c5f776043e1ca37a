"""The parsers of each runner's report, and the merging of a check's invocations."""

import json
import os

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from bot.verification import report_files
from bot.verification.reporters.collection import PARSERS, collect_results, merge_retries
from bot.verification.results import TestResult, TestStatus

STATUSES = {"+": TestStatus.PASSED, "-": TestStatus.FAILED, "~": TestStatus.SKIPPED}


def parse_results(text):
    """Parse words such as `+a`: the key of a status in STATUSES, then a test's name."""
    return [TestResult(word[1:], STATUSES[word[0]]) for word in text.split()]


def format_go_events(*events):
    keys = ("Action", "Package", "Test")
    return "\n".join(json.dumps(dict(zip(keys, event.split(), strict=False))) for event in events)


def format_cargo_run(body, passed=0, failed=0, ignored=0):
    summary = f"test result: ok. {passed} passed; {failed} failed; {ignored} ignored; 0 measured"
    return f"running {passed + failed + ignored} tests\n{body}\n{summary}\n"


def format_ctest_entry(name, outcome, output="", start_time="Jan 07"):
    return (
        f'1/3 Test: {name}\n"{name}" start time: {start_time}\n'
        f"Output:\n{output}\n<end of output>\nTest {outcome}.\n"
    )


FAILED_CARGO_RUN = format_cargo_run("test inner ... FAILED", failed=1)
REPORTS = {
    "tsv": (".tsv", "passed\ta\nfailed\tb\nrerun\tc\nskipped\td\npass", "+a -b ~d"),
    "tap": (
        ".tap",
        "1..4\nok 1 - a\n    not ok 1 inner\nnot ok 2 b\nok 3 c # skip\nnot ok 4 d # TODO\nokay",
        "+a -b ~c ~d",
    ),
    "go": (
        ".go",
        format_go_events("run p A", "pass p A", "fail p B", "skip p C", "fail p") + "\ntext",
        "+p.A -p.B ~p.C",
    ),
    "go-build-failure": (".go", format_go_events("fail p", "skip q"), "-p"),
    "go-inner-suite": (".go", format_go_events("fail p Inner", "pass p A", "pass p"), "+p.A"),
    "cargo": (
        ".cargo",
        format_cargo_run("test a ... \x1b[32mok\x1b(B\x1b[m\ntest c ... ignored, slow", 1, 0, 1)
        + FAILED_CARGO_RUN,
        "+a ~c -inner",
    ),
    "cargo-quiet": (
        ".cargo",
        format_cargo_run("F\nfailures:\n    output\nfailures:\n    b", failed=1),
        "-b",
    ),
    "cargo-inner-run": (".cargo", format_cargo_run(f"{FAILED_CARGO_RUN}test a ... ok", 1), "+a"),
    "cargo-early-exit": (
        ".cargo",
        f"running 2 tests\ntest a ... ok\n{FAILED_CARGO_RUN}",
        "+a -inner",
    ),
    "ctest": (
        ".ctest",
        format_ctest_entry("a", "Passed", output="1/1 Test: inner")
        + format_ctest_entry("b", "Failed")
        + format_ctest_entry("c", "Passed")
        + format_ctest_entry("missing", "Passed", start_time="")
        + "skipped 3:c\nfailed 2:b\nfailed 4:missing",
        "+a -b ~c -missing",
    ),
    "ctest-outdated-failures": (
        ".ctest",
        format_ctest_entry("a", "Passed") + "failed 1:a\nfailed 2:b",
        "+a",
    ),
}


@pytest.mark.parametrize(("suffix", "report", "expected"), REPORTS.values(), ids=REPORTS)
def test_parser_returns_result_of_each_test(suffix, report, expected):
    assert PARSERS[suffix](report.encode()) == parse_results(expected)


def test_cargo_parser_counts_tests_without_names():
    assert len(PARSERS[".cargo"](format_cargo_run("...", passed=3).encode())) == 3


@pytest.mark.parametrize(
    ("invocations", "expected"),
    [
        (["+a", "+a"], "+a +a"),
        (["+a -b", "+b"], "+a +b"),
        (["+a -b ~c", "+a +b ~c"], "+a +b ~c"),
        (["+a -b -c", "+b -c", "+c"], "+a +b +c"),
        (["-a -b", "+a ~b"], "-b +a ~b"),
        (["-a +a"], "+a"),
        (["+a", "-a"], "+a -a"),
    ],
)
def test_merge_retries_keeps_last_attempt(invocations, expected):
    assert merge_retries(map(parse_results, invocations)) == parse_results(expected)


@seed(15)
@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.sampled_from(TestStatus))))
def test_merge_retries_fails_exactly_the_tests_whose_last_execution_failed(invocations):
    last_statuses = {
        name: status
        for invocation in invocations
        for name, status in invocation.items()
        if status is not TestStatus.SKIPPED
    }
    merged = merge_retries([TestResult(*item) for item in items.items()] for items in invocations)
    assert {result.name for result in merged if result.is_failure} == {
        name for name, status in last_statuses.items() if status is TestStatus.FAILED
    }


@pytest.mark.parametrize(("exit_code", "expected"), [(0, "+a"), (1, "-a +a")])
def test_collect_results_merges_retries_only_if_check_passed(tmp_path, exit_code, expected):
    for modified_sec, (name, status) in enumerate([("2.tsv", "failed"), ("1.tsv", "passed")]):
        (tmp_path / name).write_text(f"{status}\t/workspace/a\n")
        os.utime(tmp_path / name, (modified_sec, modified_sec))
    assert collect_results(tmp_path, "/workspace", exit_code) == parse_results(expected)


def test_collect_results_returns_none_if_cargo_started_no_harness(tmp_path):
    (tmp_path / "1.cargo").touch()
    assert collect_results(tmp_path, "/workspace", 101) is None


@pytest.mark.parametrize("defect", ["file-symlink", "directory-symlink", "fifo", "size", "xml"])
def test_collect_results_returns_no_results_for_invalid_report(tmp_path, monkeypatch, defect):
    directory = tmp_path / "reports"
    directory.mkdir()
    (directory / "1.tsv").write_text("passed\ta\n")
    match defect:
        case "file-symlink":
            (directory / "2.tsv").symlink_to("1.tsv")
        case "directory-symlink":
            directory.symlink_to(directory.rename(tmp_path / "target"))
        case "fifo":
            os.mkfifo(directory / "2.tsv")
        case "size":
            monkeypatch.setattr(report_files, "MAX_REPORT_BYTES", 5)
        case "xml":
            (directory / "2.xml").write_text("<")
    assert collect_results(directory, "/workspace", 0) == []
