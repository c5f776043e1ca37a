"""The format of a cache entry: a tar archive, compressed, then encrypted and authenticated.

The `tar` program is several times faster than `tarfile`, and keeps the nanoseconds of modification
times, which git and build tools compare.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

from bot.cancellation import CancellationToken
from bot.github.actions_cache import CHUNK_BYTES, CacheError

# Before compression, so that it also stops a huge sparse file.
MAX_ARCHIVE_BYTES = 4 * 2**30


def write_archive(
    root: Path, paths: Sequence[Path], key: bytes, sink: IO[bytes], cancel: CancellationToken
) -> None:
    """Write `paths`, which are under `root`, to `sink`. Symbolic links are not followed."""
    compressor = zstd.ZstdCompressor(level=1)
    encryptor = Cobblestone256Encryptor(key, b"")
    with tempfile.TemporaryFile() as listing:
        listing.writelines(os.fsencode(path.relative_to(root)) + b"\0" for path in paths)
        listing.seek(0)
        arguments = ("-c", "--format=posix", "--null", "-T", "-")
        with _run_tar(root, arguments, stdin=listing, stdout=PIPE) as tar:
            assert tar.stdout
            byte_count = 0
            while chunk := tar.stdout.read(CHUNK_BYTES):
                cancel.raise_if_cancelled()
                if (byte_count := byte_count + len(chunk)) > MAX_ARCHIVE_BYTES:
                    raise CacheError(f"The files exceed {MAX_ARCHIVE_BYTES >> 30} GiB.")
                sink.write(encryptor.update(compressor.compress(chunk)))
    sink.write(encryptor.update(compressor.flush()) + encryptor.finalize())


def extract_archive(
    chunks: Iterable[bytes], key: bytes, empty_directory: Path, cancel: CancellationToken
) -> None:
    """Extract `chunks`, but only after all of them are authenticated. Raise CacheError."""
    decryptor = Cobblestone256Decryptor(key, b"")
    with tempfile.TemporaryFile(dir=empty_directory) as compressed:
        try:
            for chunk in chunks:
                cancel.raise_if_cancelled()
                compressed.write(decryptor.update(chunk))
            compressed.write(decryptor.finalize())
        except InvalidTag:
            raise CacheError("The entry is corrupt, or Proofbot did not write it.") from None
        compressed.seek(0)
        arguments = ("-x", "--preserve-permissions", "--no-same-owner")
        with (
            zstd.open(compressed) as archive,
            _run_tar(empty_directory, arguments, stdin=PIPE, stdout=DEVNULL) as tar,
        ):
            assert tar.stdin
            shutil.copyfileobj(archive, tar.stdin, CHUNK_BYTES)


@contextmanager
def _run_tar(
    directory: Path, arguments: Sequence[str], *, stdin: IO[bytes] | int, stdout: int
) -> Iterator[Popen[bytes]]:
    command = ["tar", "-f", "-", *arguments]
    # Setup chooses the file names in tar's messages, and the runner would execute `::` commands.
    with Popen(command, cwd=directory, stdin=stdin, stdout=stdout, stderr=DEVNULL) as process:
        yield process
    if process.returncode:
        raise CacheError(f"tar exited with {process.returncode}.")
