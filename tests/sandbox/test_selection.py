import sys

import pytest

from bot.errors import InputError
from bot.sandbox.selection import SandboxUnavailableError, get_bubblewrap_hint, open_sandbox

pytestmark = pytest.mark.integration


@pytest.fixture(autouse=True)
def remove_sandbox_programs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("PROOFBOT_SANDBOX", raising=False)


def test_open_sandbox_without_bubblewrap_raises_with_install_hint():
    with pytest.raises(
        SandboxUnavailableError, match=r"(?s)apt-get install bubblewrap.*--no-sandbox"
    ):
        open_sandbox()
    assert not open_sandbox(unconfined=True).is_relocatable


def test_open_sandbox_on_macos_suggests_installing_sandbox_runtime(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(
        SandboxUnavailableError, match="npm install -g @anthropic-ai/sandbox-runtime"
    ):
        open_sandbox()


def test_open_sandbox_reports_bubblewrap_error_with_container_options(tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(
        SandboxUnavailableError, match=r"(?s)bwrap: No permissions.*seccomp=unconfined"
    ):
        open_sandbox()


def test_get_bubblewrap_hint_depends_on_error_message():
    assert "apparmor_parser" in get_bubblewrap_hint("setting up uid map: Permission denied", True)
    assert "0.8 or later" in get_bubblewrap_hint("bwrap: Unknown option --disable-userns", True)


def test_open_sandbox_rejects_unknown_backend(monkeypatch):
    monkeypatch.setenv("PROOFBOT_SANDBOX", "none")
    with pytest.raises(InputError, match="bubblewrap or sandbox-runtime"):
        open_sandbox()
