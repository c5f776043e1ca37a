"""A setup failure stops a coding run before it calls the model."""

from tests.support.samples import make_config, make_review, make_step, submit_approval

CONFIG = make_config(setup="grep -x 1 value.txt", checks={"tests": "true"})
PLANNING_STEP = make_step("plan", agent="wf-planner", artifacts={"plan": ".proofbot/plan.md"})


def test_coding_run_fails_before_its_first_step(local_runner, fake_model):
    local_runner.commit_files(CONFIG | {"value.txt": "2\n"})
    report = local_runner.run_recipe(PLANNING_STEP, make_step("code"))
    assert fake_model.calls == []
    assert (report.status, report.verdict) == ("failed", "UNVERIFIED")
    assert [record.kind for record in report.records] == ["setup"]


def test_coder_runs_if_the_change_broke_setup(local_runner, fake_model):
    local_runner.commit_files(CONFIG | {"value.txt": "1\n"})
    local_runner.run_git("checkout", "-qb", "feature")
    local_runner.commit_files({"value.txt": "2\n"})
    local_runner.run_recipe(make_step("code"))
    assert len(fake_model.calls) == 1


def test_review_runs_and_reports_the_failure(local_runner, fake_model):
    local_runner.commit_files(CONFIG | {"value.txt": "2\n"})
    local_runner.run_git("checkout", "-qb", "feature")
    local_runner.commit_files({"value.txt": "3\n"})
    fake_model.set_script("review", [submit_approval()])
    report = local_runner.run_recipe(make_review())
    assert len(fake_model.calls) == 1
    assert report.verdict == "UNVERIFIED"
    assert "nothing could run" in report.reasons[0]
