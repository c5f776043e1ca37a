"""A bare repository that only the runtime writes. Verdicts and pushes refer to its objects."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from pathlib import Path

from filelock import FileLock

from bot.digests import compute_short_digest
from bot.git.command import (
    LIST_TAGS_ARGUMENTS,
    GitError,
    GitRunner,
    check_git_version,
    decode_path,
    parse_tag_listing,
)
from bot.masking import mask_secrets

COMMITTER_NAME, COMMITTER_EMAIL = "Proofbot", "proofbot@users.noreply.github.com"
IDENTITY_ENV = frozendict(
    GIT_AUTHOR_NAME=COMMITTER_NAME,
    GIT_AUTHOR_EMAIL=COMMITTER_EMAIL,
    GIT_COMMITTER_NAME=COMMITTER_NAME,
    GIT_COMMITTER_EMAIL=COMMITTER_EMAIL,
)
# No ref points at a snapshot, so git must never collect garbage here.
MIRROR_CONFIG = (
    "[core]\nbare = true\nquotePath = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
)
MAX_CONFIG_BYTES = 2**20
TAGS_REFSPEC = "+refs/tags/*:refs/tags/*"
ABSENT_ENTRY = "000000 " + "0" * 40


class MergeConflict(Exception):
    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = sorted(set(paths))
        super().__init__(", ".join(self.paths))


class Mirror:
    """A bare repository. Methods take full object ids, so their results can be cached."""

    def __init__(self, path: Path) -> None:
        self.path = path
        env = {"GIT_DIR": str(path), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self.git = GitRunner(path, {**env, **IDENTITY_ENV})
        self.lock = FileLock(path / "proofbot.lock")
        self.get_tree = lru_cache(256)(self._get_tree)
        self.get_files = lru_cache(4)(partial(TreeFiles, self))
        self.list_tree = lru_cache(4)(self._list_tree)
        self.find_merge_base = lru_cache(256)(self._find_merge_base)
        if not (path / "HEAD").exists():
            self._initialize_repository()

    @property
    def objects_directory(self) -> Path:
        return self.path / "objects"

    @property
    def lfs_directory(self) -> Path:
        """Inside `objects`, which is the only part of the mirror that a sandbox can read."""
        return self.objects_directory / "lfs"

    @property
    def shallow_commits(self) -> str:
        """The content of git's `shallow` file, which every checkout needs a copy of."""
        file = self.path / "shallow"
        return file.read_text() if file.exists() else ""

    def fetch_refs(
        self,
        url: str,
        *refspecs: str,
        options: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Fetch `refspecs` from `url`, and return the commit that each resolved to."""
        base_options = ("--quiet", "--no-tags", "--update-shallow", "--no-recurse-submodules")
        with self.lock:
            result = self.git.run_command(
                "fetch",
                *base_options,
                *options,
                "--",
                url,
                *refspecs,
                env=env,
                allowed_exit_codes=(0, 1),
            )
            # A shallow fetch of a pattern that matches nothing exits with 1 and prints no error.
            if result.returncode and result.stderr:
                stderr = mask_secrets(result.stderr.decode(errors="replace"))
                raise GitError(f"git fetch failed: {stderr}")
            fetch_head = (self.path / "FETCH_HEAD").read_bytes()
        return [line[:40].decode() for line in fetch_head.splitlines()]

    def fetch_without_history(self, url: str, commit: str, env: Mapping[str, str]) -> None:
        self.fetch_refs(url, f"{commit}:refs/seen/{commit}", options=["--depth=1"], env=env)

    def has_fetched(self, commit: str) -> bool:
        """Return whether `commit` was fetched completely. An interrupted fetch leaves objects."""
        return (self.path / "refs/seen" / commit).exists()

    def open_submodule_mirror(self, location: str) -> Mirror:
        """Return the mirror for the submodule at `location`, a URL or a path."""
        digest = compute_short_digest(os.fsencode(location), 32)
        return Mirror(self.objects_directory / "modules" / digest)

    def list_tags(self) -> dict[str, str]:
        """Return each tag's object id, by its full ref name."""
        return parse_tag_listing(os.fsdecode(self.git.run_command(*LIST_TAGS_ARGUMENTS).stdout))

    def read_blobs(self, blobs: Iterable[str]) -> dict[str, bytes]:
        """Return the content of each blob, by its id."""
        if not (ids := list(blobs)):
            return {}
        request = "\n".join(ids).encode()
        output = io.BytesIO(self.git.run_command("cat-file", "--batch", stdin=request).stdout)
        return {blob: output.read(int(output.readline().split()[2]) + 1)[:-1] for blob in ids}

    def read_config(self, tree: str, path: str) -> dict[str, str]:
        """Parse a file in git's config format. An absent or invalid file has no settings."""
        # With `--blob`, git rejects a byte order mark.
        content = self.get_files(tree).read_file(path, MAX_CONFIG_BYTES) or b""
        arguments = ("config", "--no-includes", "-z", "--list", "--file", "-")
        listing = decode_path(
            self.git.run_command(*arguments, stdin=content, allowed_exit_codes=(0, 128)).stdout
        )
        return dict(entry.partition("\n")[::2] for entry in listing.split("\0")[:-1])

    @contextmanager
    def open_index(self, tree: str) -> Iterator[dict[str, str]]:
        """Yield the environment that selects a temporary index of `tree`."""
        with tempfile.TemporaryDirectory() as directory:
            env = {"GIT_INDEX_FILE": f"{directory}/index"}
            self.git.run_command("read-tree", tree, env=env)
            yield env

    def has_objects(self, *objects: str) -> bool:
        request = "\n".join(objects).encode()
        return "missing" not in self.git.read_output("cat-file", "--batch-check", stdin=request)

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return self.find_merge_base(ancestor, descendant) == ancestor

    def has_common_ancestor(self, first: str, second: str) -> bool:
        """Return whether a merge base exists. Not cached: fetching history changes the result."""
        return self._find_merge_base(first, second) is not None

    def write_blob(self, content: bytes) -> str:
        return self.git.read_output("hash-object", "-w", "--stdin", stdin=content)

    def find_existing_paths(self, tree: str, paths: Iterable[str]) -> set[str]:
        """Return the `paths` that are a file or a directory in `tree`."""
        return {path for path in paths if self.git.read_output("ls-tree", tree, "--", path)}

    def contains_any_text(self, tree: str, texts: Iterable[str]) -> bool:
        patterns = (f"-e{text}" for text in texts)
        return self.git.read_optional_output("grep", "-qIF", *patterns, tree) is not None

    def edit_tree(self, tree: str, entries: Mapping[bytes, str]) -> str:
        """Return `tree` with each path in `entries` set to its `MODE ID`, or to ABSENT_ENTRY."""
        if not entries:
            return tree
        deletions_first = sorted(entries.items(), key=lambda item: item[1] != ABSENT_ENTRY)
        lines = b"".join(b"%s\t%s\0" % (entry.encode(), path) for path, entry in deletions_first)
        with self.open_index(tree) as index:
            self.git.run_command("update-index", "-z", "--index-info", stdin=lines, env=index)
            return self.git.read_output("write-tree", env=index)

    def create_commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        options = [option for parent in parents for option in ("-p", parent)]
        return self.git.read_output("commit-tree", tree, *options, stdin=message.encode())

    def compute_merge_tree(self, ours: str, theirs: str) -> str:
        """Return the tree that merges two commits, or raise MergeConflict."""
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        result = self.git.run_command(
            "merge-tree", *options, ours, theirs, allowed_exit_codes=(0, 1)
        )
        tree, *paths = map(decode_path, result.stdout.rstrip(b"\0").split(b"\0"))
        if result.returncode:
            raise MergeConflict(paths)
        return tree

    def pack_objects(self, included_ids: Iterable[str], excluded_ids: Iterable[str]) -> bytes:
        """Return a pack of the objects that `included_ids` reach and `excluded_ids` do not."""
        revisions = [*included_ids, *(f"^{object_id}" for object_id in excluded_ids)]
        request = "".join(f"{revision}\n" for revision in revisions).encode()
        return self.git.run_command("pack-objects", "--revs", "--stdout", stdin=request).stdout

    def unpack_objects(self, pack: bytes) -> None:
        """Import `pack`. Git derives each id from the content, and rejects malformed objects."""
        self.git.run_command("unpack-objects", "-q", "--strict", stdin=pack)

    def _get_tree(self, commit: str) -> str:
        return self.git.read_output("rev-parse", "--verify", f"{commit}^{{tree}}")

    def _list_tree(self, tree: str) -> bytes:
        return self.git.run_command("ls-tree", "-rz", tree).stdout

    def _find_merge_base(self, first: str, second: str) -> str | None:
        return (
            first if first == second else self.git.read_optional_output("merge-base", first, second)
        )

    def _initialize_repository(self) -> None:
        check_git_version()
        for directory in ("objects", "refs"):
            (self.path / directory).mkdir(parents=True, exist_ok=True)
        with self.lock:
            (self.path / "config").write_text(MIRROR_CONFIG)
            (self.path / "HEAD.new").write_text("ref: refs/heads/unborn\n")
            (self.path / "HEAD.new").replace(self.path / "HEAD")


class TreeFiles:
    """The regular files of a tree or commit. Symbolic links resolve only within the tree."""

    def __init__(self, mirror: Mirror, tree: str) -> None:
        self._mirror = mirror
        self._tree = tree

    def read_file(self, path: str, limit: int) -> bytes | None:
        if path not in self._paths or "\n" in path:
            return None
        request = f"{self._tree}:{path}\n".encode()
        response = self._mirror.git.run_command(
            "cat-file", "--batch", "--follow-symlinks", stdin=request
        ).stdout
        header, _, content = response.partition(b"\n")
        return content[:-1][:limit] if b" blob " in header else None

    def list_files(self, directory: str) -> Sequence[str]:
        prefix = f"{directory.rstrip('/')}/" if directory else ""
        return sorted(path for path in self._paths if path.startswith(prefix))

    @cached_property
    def _paths(self) -> frozenset[str]:
        entries = decode_path(self._mirror.list_tree(self._tree)).split("\0")[:-1]
        return frozenset(entry.partition("\t")[2] for entry in entries)
