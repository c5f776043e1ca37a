"""Git LFS pointers in a tree, and the cache of their content beside a mirror."""

import hashlib
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bot.git.command import FetchError, decode_path
from bot.git.mirror import Mirror

MAX_POINTER_BYTES = 1024
POINTER_PATTERN = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize (\d+)\n"
)
ATTRIBUTES_ENTRY = re.compile(rb"([0-9a-f]{40})\t((?:[^\0]*/)?\.gitattributes)\0")
FILE_ENTRY = re.compile(rb"(?:^|\0)100\d{3} blob ([0-9a-f]{40}) +(\d+)\t([^\0]+)")


@dataclass(frozen=True)
class LfsPointer:
    oid: str
    size: int

    def get_path(self, objects_directory: Path) -> Path:
        """Return the object's location in a store that has Git LFS's layout."""
        return objects_directory / self.oid[:2] / self.oid[2:4] / self.oid


def list_attribute_files(mirror: Mirror, tree: str) -> dict[str, str]:
    """Return the blob id of each `.gitattributes` file in `tree`, by path."""
    listing = mirror.list_tree(tree)
    entries = ATTRIBUTES_ENTRY.findall(listing) if b".gitattributes\0" in listing else []
    return {decode_path(path): blob.decode() for blob, path in entries}


def list_lfs_pointers(mirror: Mirror, tree: str) -> dict[str, LfsPointer]:
    """Return the pointer of each file in `tree` that has the attribute `filter=lfs`, by path."""
    attribute_files = mirror.read_blobs(list_attribute_files(mirror, tree).values())
    if not any(b"filter=lfs" in content for content in attribute_files.values()):
        return {}
    entries = FILE_ENTRY.findall(mirror.git.run_command("ls-tree", "-rlz", tree).stdout)
    blobs = {path: blob.decode() for blob, size, path in entries if int(size) < MAX_POINTER_BYTES}
    with mirror.open_index(tree) as index:
        arguments = ("check-attr", "--cached", "-z", "--stdin", "filter")
        fields = mirror.git.run_command(
            *arguments, stdin=b"\0".join(blobs), env=index
        ).stdout.split(b"\0")
    filters = zip(fields[0::3], fields[2::3], strict=False)
    lfs_paths = [path for path, filter_name in filters if filter_name == b"lfs"]
    contents = mirror.read_blobs(blobs[path] for path in lfs_paths)
    return {
        decode_path(path): LfsPointer(match[1].decode(), int(match[2]))
        for path in lfs_paths
        if (match := POINTER_PATTERN.fullmatch(contents[blobs[path]]))
    }


def store_lfs_object(mirror: Mirror, pointer: LfsPointer, chunks: Iterable[bytes]) -> None:
    """Add `chunks` to the cache. Raise FetchError unless they have the pointer's hash and size."""
    destination = pointer.get_path(mirror.lfs_directory)
    destination.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with tempfile.NamedTemporaryFile(dir=destination.parent, delete_on_close=False) as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
            if file.tell() > pointer.size:
                break
        if (digest.hexdigest(), file.tell()) != (pointer.oid, pointer.size):
            raise FetchError(f"The content of LFS object {pointer.oid[:12]} does not match its id.")
        file.close()
        Path(file.name).replace(destination)
