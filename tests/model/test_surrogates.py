from tests.support.fake_model import ScriptedTurn
from tests.support.samples import PASSING_REPOSITORY, make_step


def test_lone_surrogate_in_reply_is_replaced_without_retry(cli_process, fake_model):
    cli_process.commit_files(PASSING_REPOSITORY)
    turn = ScriptedTurn("Half \ud83d", "bash", {"command": "echo got-\ud83d"})
    fake_model.set_script("a", [turn])
    result = cli_process.run_recipe(cli_process.write_recipe(make_step("a")))
    assert result.json["status"] == "completed"
    assert "got-\ufffd" in fake_model.calls[1].latest_input
