import pytest

from tests.support.fake_model import reply_text
from tests.support.samples import call_write_file, submit_approval


@pytest.mark.parametrize("has_sandbox", [True, False])
def test_demo_detects_false_claim_without_leaving_files(cli_process, fake_model, has_sandbox):
    temporary_directory = cli_process.root / "tmp"
    temporary_directory.mkdir()
    env = {"ANTHROPIC_API_KEY": "", "TMPDIR": str(temporary_directory)}
    if not has_sandbox:
        failing_bwrap = cli_process.root / "bin/bwrap"
        failing_bwrap.parent.mkdir()
        failing_bwrap.write_text("#!/bin/sh\nexit 1\n")
        failing_bwrap.chmod(0o755)
        env["PATH"] = f"{failing_bwrap.parent}:{cli_process.env['PATH']}"
    result = cli_process.run_cli("demo", env=env)
    expected_phrases = [
        "scripted",
        "All 3 tests pass",
        "999 != 1000",
        "CHANGES_REQUESTED",
        "APPROVED",
    ]
    assert result.exit_code == 0
    assert sorted(expected_phrases, key=result.stdout.index) == expected_phrases
    assert ("No sandbox" not in result.stdout) is has_sandbox
    assert not fake_model.calls
    assert not list(temporary_directory.iterdir())
    assert not list(cli_process.home.iterdir())
    assert not (cli_process.root / "state").exists()


def test_live_demo_calls_model(cli_process, fake_model):
    fixed_source = "def split(c, n):\n    return [c // n + (i < c % n) for i in range(n)]\n"
    fake_model.set_script(
        "coder", [call_write_file("bill.py", fixed_source), reply_text("Fixed the split.")]
    )
    fake_model.set_script("reviewer", [submit_approval()])
    result = cli_process.run_cli("demo", "--live")
    assert result.exit_code == 0
    assert "Fixed the split." in result.stdout
    assert "scripted" not in result.stdout
