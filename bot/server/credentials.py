"""Stores the credentials from `proofbot app create`, and loads them for `serve` and `worker`."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from bot.runtime.resources import ensure_state_directory

# One NAME=VALUE per line, the format that Docker and systemd read.
ENV_FILENAME = "app.env"
PRIVATE_KEY_FILENAME = "app.pem"


def save_app_credentials(
    state_directory: Path, private_key: str, variables: Mapping[str, str]
) -> None:
    env_text = "".join(f"{name}={value}\n" for name, value in variables.items())
    _write_private_file(state_directory / PRIVATE_KEY_FILENAME, private_key)
    _write_private_file(state_directory / ENV_FILENAME, env_text)


def merge_stored_credentials(environ: Mapping[str, str]) -> Mapping[str, str]:
    """Return `environ` with the stored credentials as defaults for unset or empty variables.

    The stored credentials are ignored if PROOFBOT_APP_ID identifies a different App.
    """
    state_directory = ensure_state_directory(environ)
    env_file = state_directory / ENV_FILENAME
    if not env_file.exists():
        return environ
    stored = _read_env_file(env_file)
    if environ.get("PROOFBOT_APP_ID", "").strip() not in ("", stored.get("PROOFBOT_APP_ID")):
        return environ
    defaults = {"PROOFBOT_PRIVATE_KEY_FILE": str(state_directory / PRIVATE_KEY_FILENAME)} | stored
    overrides = {name: value for name, value in environ.items() if value or name not in stored}
    return defaults | overrides


def _read_env_file(file: Path) -> dict[str, str]:
    lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    assignments = (line.partition("=") for line in lines)
    return {name.strip(): value.strip() for name, _, value in assignments}


def _write_private_file(file: Path, text: str) -> None:
    file.unlink(missing_ok=True)
    with open(file, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as stream:
        stream.write(text)
