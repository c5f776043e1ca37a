"""Test counts from JUnit reports."""

import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.verification.junit import parse_junit_report, read_junit_report
from bot.verification.report_files import InvalidReportError
from bot.verification.results import TestCounts, count_results

PASSING_REPORT = b'<testsuite><testcase name="a"/></testsuite>'
DIALECTS = {
    "pytest": """<testsuites><testsuite name="pytest" errors="1" tests="3">
        <testcase classname="m" name="a"/>
        <testcase classname="m" name="b"><skipped type="pytest.xfail"/></testcase>
        <testcase classname="m" name="c"><error message="failed on setup"/></testcase>
        </testsuite></testsuites>""",
    "jest": """<testsuites tests="3"><testsuite><testcase name="a"> </testcase></testsuite>
        <testsuite><testcase name="b"><skipped/></testcase>
        <testcase classname="m" name="c"><failure>Error</failure></testcase></testsuite>
        </testsuites>""",
    "go": """<testsuites><testsuite tests="0"/><testsuite><properties><property name="go.version"/>
        </properties><testcase name="a"/><testcase name="a/b"><skipped message="SKIP"/></testcase>
        <testcase classname="m" name="c"><failure><![CDATA[<x>]]></failure></testcase>
        </testsuite></testsuites>""",
    "surefire": """<testsuite tests="99"><testcase name="a"><flakyFailure/><system-out/></testcase>
        <testcase name="b"><skipped/></testcase>
        <testcase classname="m" name="c"><failure/><rerunFailure/></testcase></testsuite>""",
    "nested": """<testsuites><testsuite><testsuite><testcase name="a"/></testsuite>
        <testcase name="b"><skipped/></testcase></testsuite>
        <testcase classname="m" name="c"><skipped/><failure/></testcase></testsuites>""",
    "node": """<testsuites><testcase name="a"/>
        <testcase name="b"><skipped type="todo"/><failure type="testCodeFailure"/></testcase>
        <testcase classname="m" name="c"><failure/></testcase></testsuites>""",
    "googletest": """<testsuites><testsuite><testcase name="a" status="run"/>
        <testcase name="DISABLED_b" status="notrun"/>
        <testcase classname="&#109;" name="c" status="run"><failure/></testcase>
        </testsuite></testsuites>""",
}


@pytest.mark.parametrize("runner", DIALECTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_parse_junit_report_supports_each_runner_dialect(runner, encoding):
    results = parse_junit_report(DIALECTS[runner].encode(encoding))
    assert count_results(results) == TestCounts(1, 1, 1, ("m.c",))


def test_parse_junit_report_rejects_external_or_exponential_entities(tmp_path):
    (tmp_path / "outside").write_bytes(PASSING_REPORT)
    external_entity_xml = f'<!DOCTYPE r [<!ENTITY e SYSTEM "file://{tmp_path}/outside">]><r>&e;</r>'
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))
    entity_bomb_xml = (
        f'<!DOCTYPE r [<!ENTITY e0 "{"x" * 100}">{entities}]><r><testcase name="&e9;"/></r>'
    )
    for xml in (external_entity_xml, entity_bomb_xml):
        with pytest.raises(InvalidReportError):
            parse_junit_report(xml.encode())


@given(st.binary(max_size=20), st.integers(0, len(PASSING_REPORT)))
def test_parse_junit_report_does_not_overcount_corrupt_report(noise, offset):
    with suppress(InvalidReportError):
        assert (
            len(parse_junit_report(PASSING_REPORT[:offset] + noise + PASSING_REPORT[offset:])) <= 1
        )


def test_read_junit_report_sums_directory(tmp_path):
    for name in ("TEST-a.xml", "TEST-b.xml", "a.txt"):
        (tmp_path / name).write_bytes(PASSING_REPORT)
    assert count_results(read_junit_report(tmp_path)) == TestCounts(2, 0, 0)


def test_read_junit_report_reads_only_regular_files(tmp_path):
    (tmp_path / "real").write_bytes(PASSING_REPORT)
    (tmp_path / "link.xml").symlink_to("real")
    os.mkfifo(tmp_path / "pipe")
    assert [read_junit_report(tmp_path / name) for name in ("link.xml", "pipe", ".")] == [[]] * 3
    assert read_junit_report(tmp_path / "absent") is None
