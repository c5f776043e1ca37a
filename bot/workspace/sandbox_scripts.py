"""Builds the shell scripts that move a snapshot into and out of a checkout."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from bot.digests import compute_short_digest
from bot.git.external_content import (
    ContentFetcher,
    SubmoduleCheckout,
    compute_attributes_digest,
)
from bot.git.mirror import Mirror
from bot.git.snapshot import UNCOMMITTED_DIRECTORIES, Snapshot

SCRIPTS_DIRECTORY = Path(__file__).with_name("scripts")
# Generated files that are excluded even if the repository does not ignore them.
CACHE_PATTERNS = (
    *("__pycache__/", ".*_cache/", ".hypothesis/", ".tox/", ".venv/", ".coverage"),
    *(".nyc_output/", "node_modules/"),
)
NO_CONVERSION_ATTRIBUTES = "-text -eol -filter -ident -working-tree-encoding"
MAX_DISCARDED_PATHS = 50


class SetupOutputs(Struct, frozen=True):
    """The paths that setup created. Files that agents add to `empty_directories` are committed."""

    paths: tuple[str, ...] = ()
    empty_directories: tuple[str, ...] = ()


def build_restore_script(
    mirror: Mirror,
    fetcher: ContentFetcher,
    snapshot: Snapshot,
    outputs: SetupOutputs,
    **variables: str,
) -> str:
    submodules = fetcher.fetch_content(snapshot.workspace_tree).submodules
    # This may fetch history, so it must precede the read of `mirror.shallow_commits`.
    tags = fetcher.fetch_tags()
    has_uncommitted_changes = snapshot.workspace_tree != snapshot.tree or bool(snapshot.refs)
    return build_script(
        SCRIPTS_DIRECTORY / "restore.sh",
        **variables,
        objects=str(mirror.objects_directory),
        lfs_objects=str(mirror.lfs_directory),
        lfs_filter=_read_script(SCRIPTS_DIRECTORY / "lfs_filter.sh"),
        shallow=mirror.shallow_commits,
        workspace_tree=snapshot.workspace_tree,
        has_uncommitted_changes="yes" if has_uncommitted_changes else "",
        merge_head=snapshot.refs.get("MERGE_HEAD", ""),
        packed_tags="".join(f"{object_id} {name}\n" for name, object_id in tags.items()),
        attributes_digest=compute_attributes_digest(mirror, snapshot.workspace_tree),
        attribute_overrides=_format_attribute_overrides(snapshot),
        excludes=_format_cache_excludes() + _format_excludes(outputs.paths),
        uncommitted_excludes=_format_excludes(
            [*UNCOMMITTED_DIRECTORIES, *snapshot.uncommitted_paths, *snapshot.reviewer_files]
        ),
        empty_directories=outputs.empty_directories,
        available_module_keys=[_get_module_key(module) for module in submodules if module.mirror],
        submodule_arguments=[
            argument
            for module in submodules
            for argument in _list_submodule_arguments(module, outputs)
        ],
    )


def build_capture_script(mirror: Mirror, before: Snapshot, outputs: SetupOutputs) -> str:
    return build_script(
        SCRIPTS_DIRECTORY / "capture_submodules.sh",
        SCRIPTS_DIRECTORY / "capture_normalization.sh",
        SCRIPTS_DIRECTORY / "capture.sh",
        committed_tree=before.tree,
        previous_workspace_tree=before.workspace_tree,
        existing_ids=sorted(before.object_ids),
        uncommitted_paths=[*UNCOMMITTED_DIRECTORIES, *before.uncommitted_paths],
        setup_outputs=outputs.paths,
        cache_excludes=[f"--exclude={pattern}" for pattern in CACHE_PATTERNS],
        attributes_digest=compute_attributes_digest(mirror, before.workspace_tree),
        attribute_overrides=_format_attribute_overrides(before),
        max_discarded=str(MAX_DISCARDED_PATHS),
    )


def build_script(*sources: Path, **variables: str | Sequence[str]) -> str:
    """Return the scripts at `sources`, preceded by `variables` as bash strings and arrays."""
    return _format_variables(variables) + "".join(map(_read_script, sources))


def _format_variables(variables: Mapping[str, str | Sequence[str]]) -> str:
    return "".join(
        f"{name}={shlex.quote(value) if isinstance(value, str) else f'({shlex.join(value)})'}\n"
        for name, value in variables.items()
    )


@cache
def _read_script(source: Path) -> str:
    return source.read_text()


def _list_submodule_arguments(module: SubmoduleCheckout, outputs: SetupOutputs) -> list[str]:
    """Return the arguments of `restore_submodule` in restore.sh."""
    identity = [_get_module_key(module), module.path, module.commit]
    if module.mirror is None:
        return [*identity, "", "", "", ""]
    prefix = f"{module.path}/"
    module_outputs = (
        path.removeprefix(prefix) for path in outputs.paths if path.startswith(prefix)
    )
    return [
        *identity,
        str(module.mirror.objects_directory),
        str(module.mirror.lfs_directory),
        compute_attributes_digest(module.mirror, module.commit),
        _format_cache_excludes() + _format_excludes(module_outputs),
    ]


def _get_module_key(module: SubmoduleCheckout) -> str:
    return compute_short_digest(module.path)


def _format_attribute_overrides(snapshot: Snapshot) -> str:
    """Artifacts are never committed, so they are stored byte for byte and not through LFS."""
    patterns = (
        f"/{_escape_glob(path)}{suffix}"
        for path in (*UNCOMMITTED_DIRECTORIES, *snapshot.uncommitted_paths)
        for suffix in ("", "/**")
    )
    return "".join(
        f"{json.dumps(pattern, ensure_ascii=False)} {NO_CONVERSION_ATTRIBUTES}\n"
        for pattern in patterns
    )


def _format_cache_excludes() -> str:
    return "".join(f"{pattern}\n" for pattern in CACHE_PATTERNS)


def _format_excludes(paths: Iterable[str]) -> str:
    return "".join(f"/{_escape_glob(path)}\n" for path in paths)


def _escape_glob(path: str) -> str:
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)
