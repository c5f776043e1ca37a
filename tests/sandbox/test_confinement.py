import shutil
from pathlib import Path

import pytest

from bot.cancellation import CancellationToken
from bot.errors import InputError
from bot.sandbox.command import SandboxCommand, SandboxDirectories
from tests.sandbox.backends import CONFINING_BACKENDS, restrict_backends

BACKENDS = CONFINING_BACKENDS


@pytest.fixture
def input_directory(tmp_path):
    directory = tmp_path / "state" / "input"
    directory.mkdir(parents=True)
    (directory / "plan").write_text("the plan\n")
    return directory


def test_command_cannot_access_host_env_or_files(
    open_backend, sandbox_directories, tmp_path, monkeypatch
):
    monkeypatch.setenv("SOME_TOKEN", "dummy-secret")
    (tmp_path / "private").write_text("dummy-secret")
    script = f"env; cat /proc/*/environ {tmp_path}/private; touch {tmp_path}/stray; echo completed"
    result = open_backend().run_command(
        sandbox_directories, SandboxCommand(script, max_captured_bytes=10**6), CancellationToken()
    )
    assert "completed" in result.output
    assert "dummy-secret" not in result.output
    assert not (tmp_path / "stray").exists()


@restrict_backends("unconfined")
def test_unconfined_command_gets_clean_env(open_backend, sandbox_directories, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "dummy-secret")
    output = (
        open_backend()
        .run_command(sandbox_directories, SandboxCommand("env"), CancellationToken())
        .output
    )
    assert f"HOME={sandbox_directories.home}" in output
    assert "dummy-secret" not in output


def test_command_mounts_keep_their_host_paths(run_script, input_directory, tmp_path):
    (output_directory := tmp_path / "state" / "output").mkdir()
    script = f"cp -r {input_directory} {output_directory}; echo changed >{input_directory}/plan"
    assert (
        run_script(
            script, readable_paths=[input_directory], writable_paths=[output_directory]
        ).exit_code
        == 1
    )
    assert (
        (output_directory / "input/plan").read_text()
        == (input_directory / "plan").read_text()
        == "the plan\n"
    )
    assert run_script(f"cat {input_directory}/plan").exit_code == 1


@restrict_backends("bubblewrap")
def test_bubblewrap_paths_do_not_depend_on_host_directory(sandbox, tmp_path):
    command = SandboxCommand("pwd; echo ~ $TMPDIR; whoami")
    outputs = {
        sandbox.run_command(
            SandboxDirectories(tmp_path / name), command, CancellationToken()
        ).output
        for name in "ab"
    }
    assert sandbox.is_relocatable
    assert outputs == {"/workspace\n/home/proofbot /tmp\nproofbot\n"}


@restrict_backends("bubblewrap")
def test_system_paths_are_read_only_without_secret_files(run_script):
    system_paths = "/ /usr /etc /dev /proc/sys/kernel/core_pattern"
    script = f"for p in {system_paths}; do [ -w $p ] && echo $p; done; ls /etc/shadow /etc/ssh 2>&-"
    assert run_script(script).output == ""


@restrict_backends("bubblewrap")
def test_command_env_is_absent_from_bubblewrap_argv_and_environ(sandbox, sandbox_directories):
    with sandbox.start_process(
        sandbox_directories, SandboxCommand("echo $TOKEN; cat", env={"TOKEN": "dummy-secret"})
    ) as server:
        assert server.stdout.readline() == b"dummy-secret\n"
        for name in ("cmdline", "environ"):
            assert b"dummy-secret" not in Path(f"/proc/{server.pid}/{name}").read_bytes()


@restrict_backends("bubblewrap")
@pytest.mark.parametrize("prefix", ["", "/oldroot"])
def test_symlink_in_mount_path_does_not_modify_host(
    run_script, sandbox_directories, input_directory, tmp_path, prefix
):
    (link_target := tmp_path / "target").mkdir()
    for link_path in input_directory.parents[:-2]:
        shutil.rmtree(sandbox_directories.tmp, ignore_errors=True)
        link_result = run_script(
            f"mkdir -p {link_path.parent} && ln -s {prefix}{link_target} {link_path}"
        )
        assert link_result.exit_code == 0
        assert (
            run_script(f"cat {input_directory}/plan", writable_paths=[input_directory]).output
            == "the plan\n"
        )
        assert not any(link_target.iterdir())


@restrict_backends("bubblewrap")
def test_mount_is_rejected_if_command_controls_its_parent(
    run_script, sandbox_directories, input_directory
):
    with pytest.raises(ValueError, match="replace"):
        run_script("true", readable_paths=[sandbox_directories.work / "docs"])
    with pytest.raises(ValueError, match="replace"):
        run_script(
            "true", readable_paths=[input_directory / "plan"], writable_paths=[input_directory]
        )
    with pytest.raises(InputError, match="PROOFBOT_HOME"):
        run_script("true", readable_paths=[Path("/workspace/state")])


@restrict_backends("bubblewrap")
def test_directory_permissions_are_restored_before_next_command(run_script):
    run_script("chmod 0 /workspace ~ /tmp")
    assert run_script("touch a ~/b /tmp/c").exit_code == 0
