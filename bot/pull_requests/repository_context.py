"""The API client, mirror and host options that a topic uses for one GitHub repository."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from bot.config.settings import Config
from bot.digests import compute_short_digest
from bot.git.mirror import Mirror
from bot.github.remote import GitHubRemote
from bot.github.repository import GitHubRepository
from bot.journal.journal import Journal
from bot.runtime.resources import HostResources
from bot.sandbox.command import NetworkPolicy

# This depth includes nearly every merge base. Otherwise the full history is fetched.
INITIAL_FETCH_DEPTH = 100


@dataclass(frozen=True)
class HostOptions:
    """The settings that differ between the command line, the Action and the App."""

    # Identifies the repository in a database that has several, whatever its current name.
    repository_key: str = ""
    # The workflow that runs Proofbot, which is not part of the repository's CI.
    own_workflow: str = ""
    # Whether the host receives webhooks for check run buttons.
    supports_buttons: bool = False
    # Returns the dashboard URL for a run id, or "".
    get_run_url: Callable[[str], str] = lambda _run_id: ""
    # Applies the operator limits to a repository's config. May raise InputError.
    restrict_config: Callable[[Config], Config] = lambda config: config
    network_limit: NetworkPolicy | None = None
    # Returns the poll interval of a waiting topic. It is nonzero only if the host has webhooks.
    get_poll_interval_sec: Callable[[Journal], float] = lambda _journal: 0
    # Whether to fetch shallowly, which suits a mirror that exists for only one job.
    shallow: bool = False


@dataclass(frozen=True)
class RepositoryContext:
    resources: HostResources
    repository: GitHubRepository
    # The mirror's name, if it differs from the repository's full name.
    mirror_name: str = ""
    options: HostOptions = field(default_factory=HostOptions)

    @property
    def repository_key(self) -> str:
        return self.options.repository_key or self.repository.full_name

    @cached_property
    def mirror(self) -> Mirror:
        return self.resources.open_mirror(self.mirror_name or self.repository.full_name)

    @cached_property
    def remote(self) -> GitHubRemote:
        client = self.repository.client
        return GitHubRemote(
            client.endpoints, client.token_provider, self.repository.full_name, self.mirror
        )

    def fetch_refs(self, *names: str) -> list[str]:
        """Fetch the refs or commit ids `names` into the mirror, and return the commit of each."""
        unique_names = list(dict.fromkeys(names))
        with self.mirror.lock:
            is_shallow_fetch = (
                self.options.shallow and not (self.mirror.path / "FETCH_HEAD").exists()
            )
            # Local refs let the next fetch advertise the commits that the mirror already has.
            refspecs = (f"+{name}:refs/seen/{_hash_ref_name(name)}" for name in unique_names)
            options = (f"--depth={INITIAL_FETCH_DEPTH}",) if is_shallow_fetch else ()
            commits = dict(
                zip(unique_names, self.remote.fetch_refs(*refspecs, options=options), strict=True)
            )
        return [commits[name] for name in names]

    def fetch_missing_commits(self, *commits: str) -> None:
        if not self.mirror.has_objects(*commits):
            self.fetch_refs(*commits)

    def fetch_merge_base(self, head: str, base: str) -> None:
        """Unshallow the mirror if it lacks the merge base of `head` and `base`."""
        if self.mirror.shallow_commits and not self.mirror.has_common_ancestor(head, base):
            self.remote.fetch_refs(head, base, options=("--unshallow",))


def _hash_ref_name(name: str) -> str:
    """Return a flat ref name: refs are never pruned, and git cannot store both `a` and `a/b`."""
    return compute_short_digest(name)
