"""The checkout in which a user runs Proofbot. Its files, index and branch are never changed."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from bot.errors import InputError
from bot.git.command import GitRunner, build_git_config_env, parse_tag_listing
from bot.git.mirror import TAGS_REFSPEC, Mirror
from bot.git.repository_reader import RepositoryReader
from bot.git.working_tree import WorkingTree, commit_working_tree

DEFAULT_BRANCH_CANDIDATES = ("main", "master", "origin/main", "origin/master")
NO_SIDE_EFFECTS_CONFIG = frozendict(
    {"core.hooksPath": os.devnull, "core.splitIndex": "false", "maintenance.auto": "false"}
)


class UserCheckout:
    def __init__(self, directory: Path) -> None:
        self.root = RepositoryReader(directory).discover_root()
        self._reader = RepositoryReader(self.root)
        self._git = GitRunner(self.root, build_git_config_env(NO_SIDE_EFFECTS_CONFIG))

    def resolve_commit(self, ref: str) -> str | None:
        return self._git.read_optional_output(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}"
        )

    def detect_default_branch(self) -> str:
        remote_head = self._git.read_optional_output(
            "symbolic-ref", "-q", "--short", "refs/remotes/origin/HEAD"
        )
        names = filter(None, (remote_head, *DEFAULT_BRANCH_CANDIDATES))
        return next((name for name in names if self.resolve_commit(name)), "HEAD")

    def find_branch_point(self) -> str | None:
        """Return the commit at which the current branch left the default branch, if it has."""
        default_branch = self.detect_default_branch()
        branch = self._git.read_optional_output("symbolic-ref", "-q", "--short", "HEAD")
        head = self.resolve_commit("HEAD")
        if head is None or branch in (None, self.get_base_branch_name(default_branch)):
            return None
        commit = self._git.read_optional_output("merge-base", default_branch, "HEAD")
        return None if commit == head else commit

    def get_origin_url(self) -> str:
        return self._reader.get_origin_url()

    def get_base_branch_name(self, ref: str) -> str:
        """Return the branch name of `ref`, or "base" if `ref` is not a branch."""
        options = ("-q", "--verify", "--symbolic-full-name", "--end-of-options")
        full_name = self._git.read_optional_output("rev-parse", *options, ref) or ""
        match = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", full_name)
        return match[1] if match else "base"

    def capture_working_tree(self, secrets: Collection[str] = ()) -> WorkingTree:
        """Commit the uncommitted changes on top of HEAD, without moving any ref."""
        head = self.resolve_commit("HEAD")
        if head is None:
            raise InputError(f"{self.root} has no commit yet. Create a commit first.")
        return commit_working_tree(self._git, head, secrets)

    def copy_commits_to(self, mirror: Mirror, *commits: str) -> None:
        """Fetch `commits` into `mirror`, with a ref for each so that later fetches are small."""
        if mirror.shallow_commits or not mirror.has_objects(*commits):
            self._fetch_missing_objects(commits)
            refspecs = (f"{commit}:refs/seen/{commit}" for commit in set(commits))
            # A clone that was shallow at the previous fetch may have more history now.
            options = ["--unshallow"] if mirror.shallow_commits else []
            mirror.fetch_refs(
                "checkout", *refspecs, options=options, env=build_local_remote(self.root)
            )

    def copy_tags_to(self, mirror: Mirror) -> None:
        tags, copied_tags = self._reader.list_tags(), mirror.list_tags()
        skipped_tags = (
            self._list_tags_outside(mirror) if tags and self._is_partial_clone() else set()
        )
        if {name: tags[name] for name in tags.keys() - skipped_tags} == copied_tags:
            return
        # `--prune` keeps a tag that a negative refspec matches.
        for name in skipped_tags & copied_tags.keys():
            mirror.git.run_command("update-ref", "-d", name)
        refspecs = (TAGS_REFSPEC, *(f"^{name}" for name in skipped_tags))
        mirror.fetch_refs(
            "checkout", *refspecs, options=["--prune"], env=build_local_remote(self.root)
        )

    def _list_tags_outside(self, mirror: Mirror) -> set[str]:
        """Return the tags whose commits `mirror` lacks. A partial clone may lack their blobs."""
        listing = os.fsdecode(self._git.run_command("show-ref", "--tags", "--dereference").stdout)
        # The line `NAME^{}`, which has an annotated tag's commit, follows the line `NAME`.
        targets = {
            name.removesuffix("^{}"): object_id
            for name, object_id in parse_tag_listing(listing).items()
        }
        request = "\n".join(targets.values()).encode()
        results = mirror.git.read_output("cat-file", "--batch-check", stdin=request).splitlines()
        return {
            name
            for name, result in zip(targets, results, strict=True)
            if result.endswith(" missing")
        }

    def _is_partial_clone(self) -> bool:
        return bool(
            self._git.read_optional_output("config", "--get-regexp", r"^remote\..*\.promisor$")
        )

    def _fetch_missing_objects(self, commits: Sequence[str]) -> None:
        """Make a partial clone fetch the missing objects, which `upload-pack` would not do."""
        if not self._is_partial_clone():
            return
        listing = self._git.read_output(
            "rev-list", "--objects", "--missing=print", "--quiet", *commits
        )
        if missing_ids := listing.replace("?", ""):
            self._git.run_command(
                "pack-objects", "--stdout", "--window=0", stdin=f"{missing_ids}\n".encode()
            )

    def update_branch(self, name: str, mirror: Mirror, commit: str) -> bool:
        """Point the branch `name` at `commit`, and return whether that succeeded.

        The update fails if the user has the branch checked out or has committed to it.
        """
        current_commit = self.resolve_commit(f"refs/heads/{name}")
        last_export_ref = f"refs/handed/{name}"
        if current_commit != commit:
            is_unmodified = current_commit == mirror.git.read_optional_output(
                "rev-parse", "-q", "--verify", last_export_ref
            )
            refspec = f"{'+' if is_unmodified else ''}{commit}:refs/heads/{name}"
            options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
            result = self._git.run_command(
                "fetch", *options, str(mirror.path), refspec, allowed_exit_codes=(0, 1, 128)
            )
            if result.returncode:
                return False
        mirror.git.run_command("update-ref", last_export_ref, commit)
        return True


def build_local_remote(directory: Path) -> dict[str, str]:
    """Return the environment that defines `directory` as the remote `checkout`."""
    return build_git_config_env(
        {
            "remote.checkout.url": str(directory),
            # The user's config lets git read this directory, but the mirror ignores that config.
            "remote.checkout.uploadpack": "git -c safe.directory='*' upload-pack",
        }
    )
