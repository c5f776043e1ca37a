"""Git fetches from and pushes to GitHub. Git receives the token only through its environment."""

import base64
import re
import time
from collections.abc import Callable, Mapping

from bot.git.command import ANONYMOUS_ENV, STALL_TIMEOUT_CONFIG, GitError, build_git_config_env
from bot.git.mirror import Mirror
from bot.github.errors import GitHubError, GitHubUnavailable
from bot.github.rate_limits import RETRY_DELAYS_SEC
from bot.github.site import GitHubEndpoints, TokenProvider
from bot.masking import TOKEN_MASK_TTL_SEC, register_secret

AUTH_ERROR_PATTERN = re.compile(r"Authentication failed|could not read Username")
# During an outage, GitHub reports these server errors as ordinary ref rejections.
OUTAGE_PATTERN = re.compile(
    r"Internal Server Error|fatal error in commit_refs|failed to report status|due to timeout"
)
TRANSIENT_ERROR_PATTERN = re.compile(
    r"error: (5\d\d|408|429)|HTTP (5\d\d|408|429)|Could not resolve host|Failed to connect|"
    r"Connection (reset|refused)|timed out|early EOF|hung up|Empty reply|too slow|RPC failed|"
    r"transfer closed|"
    rf"Recv failure|GnuTLS recv error|gnutls_handshake|SSL_(read|connect)|{OUTAGE_PATTERN.pattern}"
)
STALE_REF_MESSAGES = (
    "stale info",
    "fetch first",
    "non-fast-forward",
    "cannot lock",
    "failed to update",
    "atomic transaction failed",
    "already exists",
)


class PushRejected(GitHubError):
    """GitHub rejected a push."""

    @property
    def is_stale(self) -> bool:
        """Whether the push was rejected because another client updated the ref."""
        return any(map(self.has_message_text, STALE_REF_MESSAGES))


class GitHubRemote:
    """The remote of `mirror` on GitHub. If `token_provider` is None, requests are anonymous."""

    def __init__(
        self,
        endpoints: GitHubEndpoints,
        token_provider: TokenProvider | None,
        repository: str,
        mirror: Mirror,
    ) -> None:
        self.mirror = mirror
        self._url = f"{endpoints.server_url}/{repository}.git"
        self._token_provider = token_provider

    def fetch_refs(self, *refspecs: str, options: tuple[str, ...] = ()) -> list[str]:
        """Fetch `refspecs`, and return the commit id of each."""
        return self._run_with_retries(
            lambda env: self.mirror.fetch_refs(self._url, *refspecs, options=options, env=env)
        )

    def fetch_without_history(self, commit: str) -> None:
        self._run_with_retries(
            lambda env: self.mirror.fetch_without_history(self._url, commit, env)
        )

    def build_auth_headers(self) -> dict[str, str]:
        if self._token_provider is None:
            return {}
        credentials = f"x-access-token:{self._token_provider.get_token()}"
        encoded_credentials = base64.b64encode(credentials.encode()).decode()
        register_secret(encoded_credentials, TOKEN_MASK_TTL_SEC)
        return {"Authorization": f"Basic {encoded_credentials}"}

    def push_refs(
        self, updates: Mapping[str, str], expected: Mapping[str, str] | None = None
    ) -> None:
        """Atomically set each ref in `updates` to its commit, or raise PushRejected.

        A commit of "" deletes the ref. A ref in `expected` is force-updated if it has the expected
        commit ("" for absent). Any other ref is only fast-forwarded.
        """
        lease_options = [
            f"--force-with-lease={ref}:{commit}" for ref, commit in (expected or {}).items()
        ]
        refspecs = [f"{commit}:{ref}" for ref, commit in updates.items()]
        arguments = ("push", "--porcelain", "--atomic", *lease_options, "--", self._url, *refspecs)

        def run_push(env: Mapping[str, str]) -> None:
            result = self.mirror.git.run_command(*arguments, env=env, allowed_exit_codes=(0, 1))
            output = (result.stdout + result.stderr).decode(errors="replace")
            if result.returncode and "\n!\t" in output and not OUTAGE_PATTERN.search(output):
                raise PushRejected(f"GitHub rejected the push: {_parse_rejection_reasons(output)}")
            if result.returncode:
                raise GitError(output)

        # Retrying after a lost response is safe, because git then finds the ref up to date.
        self._run_with_retries(run_push)

    def _run_with_retries[T](self, run_git: Callable[[Mapping[str, str]], T]) -> T:
        """Call `run_git` with the git environment. Retry after a 401 or a transient error."""
        retry_delays, has_renewed_token = iter(RETRY_DELAYS_SEC), False
        while True:
            try:
                return run_git(self._build_git_environment())
            except GitError as error:
                if AUTH_ERROR_PATTERN.search(str(error)):
                    if has_renewed_token or self._token_provider is None:
                        raise GitHubError(str(error), 401) from error
                    self._token_provider.invalidate_token()
                    has_renewed_token = True
                elif not TRANSIENT_ERROR_PATTERN.search(str(error)):
                    raise _build_permanent_error(error) from error
                elif delay_sec := next(retry_delays, None):
                    time.sleep(delay_sec)
                else:
                    raise GitHubUnavailable(str(error)) from error

    def _build_git_environment(self) -> dict[str, str]:
        authorization = self.build_auth_headers().get("Authorization")
        if authorization is None:
            return {**ANONYMOUS_ENV, **build_git_config_env(STALL_TIMEOUT_CONFIG)}
        header = {f"http.{self._url}.extraHeader": f"Authorization: {authorization}"}
        return build_git_config_env({**header, **STALL_TIMEOUT_CONFIG})


def _build_permanent_error(error: GitError) -> GitHubError:
    if "error: 403" in str(error):
        return GitHubError(f"{error} The token needs `contents: write`.", 403)
    return GitHubError(str(error))


def _parse_rejection_reasons(output: str) -> str:
    lines = output.splitlines()
    ref_reasons = (line.rpartition("\t")[2] for line in lines if line.startswith("!\t"))
    remote_messages = (
        line.removeprefix("remote:").strip() for line in lines if line.startswith("remote:")
    )
    return " ".join(dict.fromkeys(filter(None, (*ref_reasons, *remote_messages))))[:1000]
