"""Uncommitted credential files are excluded from a local run."""

import pytest

from bot.git.credential_files import find_credential_files
from tests.support.fake_model import call_bash
from tests.support.samples import make_config, make_step

SECRET = "dummy-deploy-token"
KEY_HEADER = "-----BEGIN OPENSSH PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("name", "content", "is_credential"),
    [
        (".env", "", True),
        (".env.production", "", True),
        (".npmrc", "", True),
        (".netrc", "", True),
        ("id_ed25519", "", True),
        ("deploy.pem", f"{KEY_HEADER}\r\n{'A' * 64}\r\n", True),
        ("account.json", f'{{"private_key": "{KEY_HEADER}\\n{"A" * 64}"}}', True),
        ("notes.txt", f"token: {SECRET}", True),
        (".env.example", f"TOKEN={SECRET}", True),
        (".env.example", "TOKEN=", False),
        (".env.dist.local", "", True),
        (".env.local.dist", "", False),
        ("config/example.env", "", False),
        (".envs/.production/.postgres", "", True),
        (".envs/.production/.postgres.example", "", False),
        (".envs.example/.postgres", "", False),
        ("id_ed25519.pub", "", False),
        ("environment.py", "", False),
        ("parser.py", f'HEADER = "{KEY_HEADER}"\nDIGEST = "{"a" * 64}"', False),
    ],
)
def test_find_credential_files_matches_name_or_content(tmp_path, name, content, is_credential):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    assert find_credential_files(tmp_path, [name], [SECRET, "1"]) == [name] * is_credential


def test_run_omits_and_names_uncommitted_credential_files(local_runner, fake_model):
    local_runner.env["DEPLOY_TOKEN"] = SECRET
    local_runner.commit_files({".npmrc": "fund=false\n"} | make_config(secrets=["DEPLOY_TOKEN"]))
    for name, content in {".env": "A=1", "[staged].txt": SECRET, "s.txt": "source"}.items():
        (local_runner.checkout / name).write_text(content)
    local_runner.run_git("add", ":(literal)[staged].txt")
    fake_model.set_script("code", [call_bash("touch new.txt")])
    report = local_runner.run_recipe(make_step("code"))
    committed_names = local_runner.run_git("ls-tree", "--name-only", report.branch).split()
    assert committed_names == [".github", ".npmrc", "new.txt", "s.txt"]
    assert "`.env`, `[staged].txt`" in report.notes[0]


def test_virtual_environment_named_env_is_not_a_credential(tmp_path):
    (tmp_path / ".env").mkdir()
    (tmp_path / ".env/pyvenv.cfg").touch()
    assert find_credential_files(tmp_path, [".env/lib/module.py"], []) == []


@pytest.mark.parametrize("is_edited", [False, True])
def test_renamed_credential_file_is_included_unless_edited(workspace_factory, is_edited):
    workspace_factory.commit_files({".npmrc": "fund=false\n", "pkg/index.js": ""})
    workspace_factory.run_git("mv", ".npmrc", "pkg")
    if is_edited:
        (workspace_factory.checkout / "pkg/.npmrc").write_text("_authToken=dummy\n")
    paths = workspace_factory.list_tree_paths(workspace_factory.capture_snapshot().tree)
    assert ("pkg/.npmrc" in paths) != is_edited
