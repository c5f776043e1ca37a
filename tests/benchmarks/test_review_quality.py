import json
from copy import replace

import pytest
from click.testing import CliRunner

from benchmarks.review_quality.__main__ import main
from benchmarks.review_quality.case import load_case
from benchmarks.review_quality.checkout import open_checkout, override_config, write_config
from benchmarks.review_quality.grading import find_catches
from benchmarks.review_quality.scoring import CaseResult, find_run_error, format_results
from bot.config.load import CONFIG_PATH, load_config
from bot.engine.report import Report
from bot.errors import InputError
from bot.git.repository_reader import RepositoryReader
from bot.verification.finding import Finding
from bot.verification.results import CommandRecord
from tests.support.files import MemoryFiles
from tests.support.samples import make_reported_finding, submit_rejection

CONFIG = "checks: {tests: test -s value.txt}\n"
# The change breaks `value.txt` and `other.txt`. The fix repairs only the first.
HISTORY = {
    "base": {"value.txt": "1\n", "other.txt": "1\n", "CHANGES.md": "base\n"},
    "head": {"value.txt": "2\n", "other.txt": "2\n"},
    "unrelated": {"other.txt": "1\n", "CHANGES.md": "unrelated\n"},
    "fix": {"value.txt": "1\n", "CHANGES.md": "fix\n"},
}
FIXED_SCRIPT = "false; grep -qx 1 value.txt"
UNRELATED_SCRIPT = "grep -qx 1 other.txt"
FINDING = Finding("f1", "Title", "Detail", "value.txt", 1, "blocking", "reproduced")
REPORT = Report(
    id="run", recipe="review", status="completed", verdict="CHANGES_REQUESTED", findings=(FINDING,)
)


def create_case(cli_process, history=HISTORY, case_file="{base: base, head: head, fix: fix}"):
    for tag, files in history.items():
        cli_process.commit_files(files)
        cli_process.run_git("tag", tag)
    directory = cli_process.root / "cases" / "case-01"
    directory.mkdir(parents=True)
    (directory / "repository").symlink_to(cli_process.checkout)
    (directory / "case.yml").write_text(case_file)
    (directory / "proofbot.yml").write_text(CONFIG)
    return directory


def test_benchmark_credits_only_the_fixed_defect_and_reuses_the_stored_run(cli_process, fake_model):
    directory = create_case(cli_process).parent
    findings = (
        make_reported_finding("Fixed", reproduce=FIXED_SCRIPT),
        make_reported_finding("Unrelated", "other.txt", reproduce=UNRELATED_SCRIPT),
    )
    fake_model.set_script("reviewer", [submit_rejection(*findings)])

    def run_benchmark(*options):
        return CliRunner(env=cli_process.env).invoke(main, [str(directory), *options])

    assert "has no stored run" in run_benchmark("--no-run").stdout
    first_result = run_benchmark()
    call_count = len(fake_model.calls)

    assert "| case-01 | regression | CHANGES_REQUESTED | Yes | Yes |" in first_result.stdout
    report = json.loads((directory / ".results/case-01/run.json").read_text())["report"]
    grade = json.loads((directory / ".results/case-01/grade.json").read_text())
    titles = {finding["id"]: finding["title"] for finding in report["findings"]}
    assert [titles[finding_id] for finding_id in grade["caught_ids"]] == ["Fixed"]
    assert run_benchmark().stdout == first_result.stdout
    assert run_benchmark("--model", "claude-other").exit_code == 1
    assert len(fake_model.calls) == call_count


def test_grading_uses_the_fix_and_its_parent_after_a_source_conflict(cli_process):
    history = HISTORY | {"unrelated": {"value.txt": "3\n", "other.txt": "1\n"}}
    case = load_case(create_case(cli_process, history))
    findings = [
        replace(FINDING, id="fixed", reproduction_script=FIXED_SCRIPT),
        replace(FINDING, id="unrelated", reproduction_script=UNRELATED_SCRIPT),
    ]

    with open_checkout(case, cli_process.env, cli_process.root / "log") as trial:
        assert find_catches(trial, case, CONFIG, findings) == ["fixed"]


@pytest.mark.parametrize("base_files", [{}, {CONFIG_PATH: "{}"}])
def test_checkout_has_no_later_object_and_no_config_change(cli_process, base_files):
    case = load_case(create_case(cli_process, HISTORY | {"base": HISTORY["base"] | base_files}))
    expected_objects = cli_process.run_git("rev-list", "--objects", "--no-object-names", "head")

    with open_checkout(case, cli_process.env, cli_process.root / "log") as trial:
        write_config(trial, CONFIG)

        objects = trial.run_git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
        assert set(objects.split()) == set(expected_objects.split())
        assert trial.run_git("tag").split() == ["base"]
        assert trial.run_git("status", "--porcelain") == ""
        assert (trial.checkout / CONFIG_PATH).read_text() == CONFIG


def test_checkout_finds_the_submodules_of_the_case_repository(cli_process):
    case = load_case(create_case(cli_process))
    cli_process.run_git("init", "--quiet", "--bare", ".git/modules/vendor")

    with open_checkout(case, cli_process.env, cli_process.root / "log") as trial:
        directory = RepositoryReader(trial.checkout).find_submodule("vendor", "vendor")

        assert directory.samefile(cli_process.checkout / ".git/modules/vendor")


@pytest.mark.parametrize(
    ("case_file", "expected_message"),
    [
        ("{base: base, head: head, fixed: fix}", "unknown field `fixed`"),
        ("{base: base, head: 1234e56}", "has no commit '1234e56'"),
        ("{base: fix, head: head}", "`base` must be a proper ancestor"),
        ("{base: base, head: fix, fix: head}", "`fix` must not be in the history"),
    ],
)
def test_load_case_rejects_an_invalid_case(cli_process, case_file, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_case(create_case(cli_process, case_file=case_file))


def test_override_config_keeps_other_values_as_written():
    text = override_config("env: {VERSION: 1.10}\nmodel: claude-old\n", model="claude-new")

    config = load_config(MemoryFiles({CONFIG_PATH: text}))

    assert (config.env["VERSION"], config.model) == ("1.10", "claude-new")


@pytest.mark.parametrize(
    ("changes", "has_error"),
    [
        ({}, False),
        ({"records": (CommandRecord("check", "tests", "pytest", "", 1),)}, False),
        ({"records": (CommandRecord("check", "tests", "pytest", "", 127),)}, True),
        ({"records": (CommandRecord("setup", "setup", "npm ci", "", 1),)}, True),
        ({"verdict": None}, True),
        ({"status": "paused"}, True),
    ],
)
def test_find_run_error_requires_a_verdict_from_a_working_environment(changes, has_error):
    assert bool(find_run_error(replace(REPORT, **changes))) == has_error


def test_totals_count_no_error_and_no_other_finding_as_a_good_result():
    minor_finding = replace(FINDING, id="f2", severity="minor")
    approval = replace(REPORT, verdict="APPROVED")
    results = [
        CaseResult("blocked", True, REPORT, caught_ids=["f1"]),
        CaseResult("minor", True, replace(REPORT, findings=(FINDING, minor_finding)), 0, ["f2"]),
        CaseResult("missed", True, REPORT),
        CaseResult("no report", True, error="Failed."),
        CaseResult("approved", False, approval),
        CaseResult("unverified", False, replace(REPORT, verdict="UNVERIFIED")),
        CaseResult("rejected", False, REPORT),
        CaseResult("setup failure", False, approval, error="Failed."),
    ]

    assert list(format_results(results))[-6:-2] == [
        "Regressions caught: 2 of 4, 50%",
        "Caught and blocked: 1 of 4, 25%",
        "Controls blocked: 3 of 4, 75%",
        "Errors: 2 of 8, 25%",
    ]
