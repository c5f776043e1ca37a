"""Reads what an installed conda prefix says about its packages."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec


class _PackageRecord(msgspec.Struct, frozen=True):
    name: str
    files: tuple[str, ...]


def read_package_programs(prefix: Path, package: str) -> dict[str, str]:
    """Return a shell command for each program of `package`, without those of its dependencies."""
    return {
        path.name: shlex.quote(str(prefix / path))
        for record in _decode_files(prefix, "conda-meta/*.json", _PackageRecord)
        if record.name == package
        for path in map(PurePosixPath, record.files)
        if path.parent == PurePosixPath("bin") and path.name != ".."
    }


def read_declared_env(prefix: Path) -> dict[str, str]:
    """Return the variables that packages declare as data instead of in an activation script."""
    declarations = _decode_files(prefix, "etc/conda/env_vars.d/*.json", dict[str, str])
    return {name: value for env in declarations for name, value in env.items()}


def _decode_files[T](prefix: Path, pattern: str, content_type: type[T]) -> Iterator[T]:
    for file in sorted(prefix.glob(pattern)):
        # A package could link to a file of the host, which the sandbox must not see.
        if file.is_file() and file.resolve().is_relative_to(prefix.resolve()):
            with suppress(msgspec.DecodeError):
                yield msgspec.json.decode(file.read_bytes(), type=content_type)
