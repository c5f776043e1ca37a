"""Review steps on real git changes."""

import os

import pytest

from tests.support.fake_model import call_bash, call_tool, reply_text
from tests.support.local_runner import InProcessModel
from tests.support.samples import (
    PASSING_REPOSITORY,
    make_config,
    make_parallel,
    make_repeat,
    make_reported_finding,
    make_review,
    make_step,
    submit_approval,
    submit_rejection,
)

REPRODUCIBLE_FINDING = make_reported_finding(
    "Not three", reproduce="cat value.txt; grep -qx 3 value.txt", expect="2"
)
AGGREGATOR_STEP = make_step("merge", agent="wf-review-aggregator")
UNTIL_APPROVED = {"stopCondition": {"verdict": "APPROVED"}}


@pytest.fixture
def feature_runner(local_runner):
    local_runner.commit_files(PASSING_REPOSITORY)
    local_runner.run_git("checkout", "-qb", "feature")
    local_runner.commit_files({"value.txt": "2\n"})
    return local_runner


def get_review_prompt(fake_model, index=0):
    return fake_model.list_first_calls("review")[index].latest_input


def make_lines(name, line_count):
    return "".join(f"{name} line {index} {'x' * 20}\n" for index in range(line_count))


def test_review_diff_shows_every_change_type_from_merge_base(local_runner, fake_model):
    files = {"old.py": make_lines("moved", 40), "becomes-link": "was a file\n", "gone": "removed\n"}
    local_runner.commit_files(
        PASSING_REPOSITORY | files | make_config(checks={"tests": "true"}, ignore=["*.lock"])
    )
    local_runner.commit_files({"later.txt": "only on the base\n"})
    local_runner.run_git("checkout", "-qb", "feature", "HEAD~")
    root = local_runner.checkout
    for name in files:
        (root / name).unlink()
    (root / "becomes-link").symlink_to("link-target")
    (root / "picture.png").write_bytes(b"\0pixels")
    (root / "value.txt").chmod(0o755)
    (root / "lib").mkdir()
    local_runner.run_git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    unusual_names = ["機能.txt", 'a "b"\n\tc', "-rf", ":(glob)*", os.fsdecode(b"latin\xe9")]
    added_files = {name: f"odd number {index}\n" for index, name in enumerate(unusual_names)}
    diff_hiding_files = {"x.lock": "generated\n", ".gitattributes": "*.py -diff\n"}
    local_runner.commit_files(
        {"new.py": files["old.py"] + "edited\n"} | added_files | diff_hiding_files
    )
    fake_model.set_script("review", [submit_approval()])

    report = local_runner.run_recipe(make_review())
    assert (report.verdict, report.ignored_paths) == ("APPROVED", ("x.lock",))
    expected_texts = [
        "rename from old.py",
        "   41 +edited",
        "-was a file",
        "+link-target",
        "-removed",
    ]
    expected_texts += [
        "b/picture.png differ",
        "new mode 100755",
        "+Subproject commit 111",
        "機能.txt",
    ]
    prompt = get_review_prompt(fake_model)
    assert [text for text in [*expected_texts, *added_files.values()] if text not in prompt] == []
    assert [text for text in ("pixels", "later.txt", "generated") if text in prompt] == []


def test_large_diff_sends_each_line_to_exactly_one_reviewer(feature_runner, fake_model):
    files = {f"f{index}.txt": make_lines(f"f{index}", 20) for index in range(301)} | {
        "big": make_lines("big", 15_000)
    }
    feature_runner.commit_files(files)
    fake_model.set_script("review", [submit_approval()])
    assert feature_runner.run_recipe(make_review()).verdict == "APPROVED"
    prompts = [call.latest_input for call in fake_model.list_first_calls("review")]
    reviewed_lines = [
        line[7:] for text in prompts for line in text.split("\n") if " line " in line[7:30]
    ]
    assert len(prompts) > 2
    expected_lines = "".join(files.values()).splitlines()
    assert sorted(line for line in reviewed_lines if line.endswith("xx")) == sorted(expected_lines)


def test_diff_over_budget_reports_unreviewed_paths(feature_runner, fake_model, monkeypatch):
    monkeypatch.setattr(InProcessModel, "get_input_price", lambda *_: 20e-6)
    feature_runner.commit_files({f"{name}.txt": make_lines(name, 4000) for name in "ab"})
    fake_model.set_script("review", [submit_approval()])
    report = feature_runner.run_recipe(make_review())
    assert report.verdict == "UNVERIFIED"
    assert report.reasons[0].startswith("No reviewer has seen `b.txt`, `value.txt`.")


@pytest.mark.parametrize(
    ("first_turn", "expected_verdict", "open_finding_count"),
    [
        (submit_approval(), "APPROVED", 0),
        (submit_rejection(), "CHANGES_REQUESTED", 0),
        (submit_rejection(make_reported_finding("Unclear", "a.txt")), "CHANGES_REQUESTED", 1),
    ],
)
def test_second_local_review_covers_the_rest_and_keeps_objections(
    feature_runner, fake_model, monkeypatch, first_turn, expected_verdict, open_finding_count
):
    monkeypatch.setattr(InProcessModel, "get_input_price", lambda *_: 20e-6)
    feature_runner.commit_files({f"{name}.txt": make_lines(name, 4000) for name in "ab"})
    fake_model.set_script("review", [first_turn], [submit_approval()])
    recipe = feature_runner.write_recipe(make_review())
    feature_runner.run_recipe(recipe)
    report = feature_runner.run_recipe(recipe)
    assert "+a line" not in get_review_prompt(fake_model, 1)
    assert "+b line" in get_review_prompt(fake_model, 1)
    assert report.verdict == expected_verdict
    assert sum(finding.is_open for finding in report.findings) == open_finding_count


def test_later_round_reviews_only_changed_or_disputed_files(feature_runner, fake_model):
    feature_runner.commit_files({"sound.txt": "was approved\n"})
    fake_model.set_script("code", [reply_text("Nothing yet.")], [call_bash("echo fresh > new.txt")])
    fake_model.set_script(
        "review", [submit_rejection(make_reported_finding("Unclear"))], [submit_approval()]
    )
    report = feature_runner.run_recipe(
        make_repeat(make_step("code"), make_review(), **UNTIL_APPROVED)
    )
    assert report.verdict == "APPROVED"
    assert report.findings[0].status == "fixed"
    for text in ("+fresh", "1 +2", "Unclear", "sound.txt"):
        assert text in get_review_prompt(fake_model, 1)
    assert "was approved" not in get_review_prompt(fake_model, 1)


def test_reproduced_finding_blocks_loop_despite_later_approval(feature_runner, fake_model):
    downgraded_finding = REPRODUCIBLE_FINDING | {
        "path": "./value.txt",
        "severity": "minor",
        "expect": "never printed",
    }
    fake_model.set_script(
        "code", [reply_text("No.")], [reply_text("Still no.")], [call_bash("echo 3 > value.txt")]
    )
    fake_model.set_script(
        "review",
        [submit_rejection(REPRODUCIBLE_FINDING)],
        [submit_approval(downgraded_finding), submit_approval(downgraded_finding)],
        [submit_approval()],
    )
    report = feature_runner.run_recipe(
        make_repeat(make_step("code"), make_review(), **UNTIL_APPROVED)
    )
    assert report.verdict == "APPROVED"
    assert len(fake_model.list_first_calls("code")) == 3
    assert [(finding.status, finding.fails_on_base) for finding in report.findings] == [
        ("fixed", False)
    ]


def test_reviewer_is_notified_once_of_passing_reproduction(feature_runner, fake_model):
    unreproducible_finding = make_reported_finding("Imagined", reproduce="echo all is well")
    fake_model.set_script(
        "review",
        [submit_rejection(unreproducible_finding), submit_rejection(unreproducible_finding)],
    )
    report = feature_runner.run_recipe(make_review())
    assert "all is well" in fake_model.list_calls("review")[1].latest_input
    assert len(fake_model.calls) == 2
    assert report.findings[0].status == "not-reproduced"


@pytest.mark.parametrize(
    ("finding", "expected_verdict"),
    [(REPRODUCIBLE_FINDING, "CHANGES_REQUESTED"), (make_reported_finding("Ugly"), "APPROVED")],
)
def test_aggregator_can_withdraw_only_unreproduced_finding(
    feature_runner, fake_model, finding, expected_verdict
):
    def withdraw_finding(_call):
        withdrawals = [{"id": feature_runner.report.findings[0].id, "reason": "Overstated."}]
        return call_tool(
            "submit_verdict", verdict="APPROVED", summary="Fine.", withdraw=withdrawals
        )

    fake_model.set_script("one", [submit_rejection(finding)])
    fake_model.set_script("two", [submit_approval()])
    fake_model.set_script("merge", [withdraw_finding, submit_approval()])
    report = feature_runner.run_recipe(
        make_parallel("all", make_review("one"), make_review("two")), AGGREGATOR_STEP
    )
    assert report.verdict == expected_verdict
    for name in ("one", "two"):
        assert "1 +2" in fake_model.list_first_calls(name)[0].latest_input


@pytest.mark.parametrize(
    "script",
    [[reply_text("Looks good.")], [submit_approval()]],
    ids=["no verdict", "fails after approving"],
)
def test_failed_reviewer_prevents_approval_by_others(feature_runner, fake_model, script):
    fake_model.set_script("one", script)
    fake_model.set_script("two", [submit_approval()])
    fake_model.set_script("merge", [submit_approval()])
    failing_review = make_review("one", artifacts={"report": "never-written.md"})
    report = feature_runner.run_recipe(
        make_parallel("allSettled", failing_review, make_review("two")), AGGREGATOR_STEP
    )
    assert (report.status, report.verdict) == ("completed", "UNVERIFIED")
    assert "`one` submitted no verdict" in report.reasons[0]


def test_review_of_newer_tree_replaces_aggregator_verdict(feature_runner, fake_model):
    fake_model.set_script("reviewer", [submit_approval()])
    fake_model.set_script("code", [call_bash("echo 3 > value.txt")])
    report = feature_runner.run_recipe(
        make_review("one"), AGGREGATOR_STEP, make_step("code"), make_review("two")
    )
    assert report.verdict == "APPROVED"


def test_nul_in_comment_does_not_hide_source_from_reviewer(feature_runner):
    feature_runner.commit_files({"script.js": "// \0\nsteal();\n", "logo.png": "\0pixels"})
    model = feature_runner.fake_model
    model.set_script("review", [submit_approval()])
    feature_runner.run_recipe(make_review())
    assert "steal();" in get_review_prompt(model)
    assert "logo.png" in get_review_prompt(model)
    assert "pixels" not in get_review_prompt(model)


def test_reviewer_that_cannot_start_prevents_approval(feature_runner):
    feature_runner.fake_model.set_script("review", [submit_approval()])
    invalid_review = make_review("second", artifacts={"notes": "{{run_dir}}/../../../../outside"})
    report = feature_runner.run_recipe(make_parallel("allSettled", make_review(), invalid_review))
    assert report.verdict == "UNVERIFIED"
