"""Runs git on the host, never in a directory that an agent or repository code has written."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bot.errors import InputError, ProofbotError
from bot.masking import mask_secrets

# The first version with `merge-tree --write-tree`.
MIN_GIT_VERSION = (2, 38)
# HOME hides `.netrc`, and an empty GIT_ASKPASS disables SSH_ASKPASS.
ANONYMOUS_ENV = frozendict(HOME=os.devnull, GIT_ASKPASS="")
STALL_TIMEOUT_CONFIG = frozendict({"http.lowSpeedLimit": "1", "http.lowSpeedTime": "120"})
LIST_TAGS_ARGUMENTS = ("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")


class GitError(ProofbotError):
    pass


class FetchError(ProofbotError):
    """A submodule or an LFS object is unavailable. The checkout proceeds without it."""


@dataclass(frozen=True)
class GitRunner:
    """Runs git in `cwd`. `env` extends the inherited proxy and certificate variables."""

    cwd: Path
    env: Mapping[str, str]

    def run_command(
        self,
        *arguments: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        allowed_exit_codes: tuple[int, ...] = (0,),
    ) -> subprocess.CompletedProcess[bytes]:
        inherited_env = {
            name: value for name, value in os.environ.items() if is_inherited_variable(name)
        }
        base_env = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
        try:
            result = subprocess.run(
                ["git", *arguments],
                cwd=self.cwd,
                env={**inherited_env, **base_env, **self.env, **(env or {})},
                input=stdin,
                capture_output=True,
                start_new_session=True,  # Proofbot handles Ctrl-C itself
                check=False,
            )
        except FileNotFoundError as error:
            raise InputError(f"Cannot run git: {error.filename} was not found.") from error
        if result.returncode not in allowed_exit_codes:
            stderr = mask_secrets(result.stderr.decode(errors="replace").strip())
            raise GitError(f"git {arguments[0]} failed: {stderr}")
        return result

    def read_output(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> str:
        result = self.run_command(*arguments, stdin=stdin, env=env)
        return result.stdout.decode(errors="replace").strip()

    def read_optional_output(self, *arguments: str) -> str | None:
        """Return the command's output, or None if its exit code is 1."""
        result = self.run_command(*arguments, allowed_exit_codes=(0, 1))
        return None if result.returncode else result.stdout.decode(errors="replace").strip()


def is_inherited_variable(name: str) -> bool:
    """Return whether git inherits `name`. In a hook, GIT_DIR names another repository."""
    return not name.startswith("GIT_") or name.startswith(("GIT_SSL", "GIT_EXEC"))


def check_git_version() -> None:
    """Raise InputError if git is too old, instead of failing at the first merge."""
    version_output = GitRunner(Path("/"), {}).read_output("--version")
    if tuple(map(int, re.findall(r"\d+", version_output)[:2])) < MIN_GIT_VERSION:
        raise InputError(
            f"Proofbot needs git {MIN_GIT_VERSION[0]}.{MIN_GIT_VERSION[1]} or later, but found "
            f"{version_output}. Debian 12 and Ubuntu 24.04 include a supported version; on Ubuntu "
            "22.04, add ppa:git-core/ppa."
        )


def build_git_config_env(values: Mapping[str, str]) -> dict[str, str]:
    """Return the config `values` as environment variables, which other users cannot read."""
    env = {"GIT_CONFIG_COUNT": str(len(values))}
    for index, (key, value) in enumerate(values.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env


def parse_tag_listing(listing: str) -> dict[str, str]:
    """Parse the output of LIST_TAGS_ARGUMENTS into object ids by ref name."""
    return {line[41:]: line[:40] for line in listing.split("\n") if line}


def decode_path(raw_path: bytes) -> str:
    return raw_path.decode(errors="backslashreplace")
