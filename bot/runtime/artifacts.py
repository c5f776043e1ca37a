"""Stores a stopped run's diff and artifacts, so that a host without a mirror can display them."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from bot.engine.events import RunEnded, RunSuspended
from bot.engine.run import Run, list_runs
from bot.git.diff import compute_patches
from bot.git.mirror import Mirror
from bot.git.snapshot import Snapshot, is_under_any
from bot.journal.journal import Event, Journal, compute_blob_digest
from bot.masking import mask_secrets
from bot.runtime.channels import DEFAULT_POLL_INTERVAL_SEC, Poller, Publisher
from bot.runtime.resources import HostResources

CONTEXT_LINES = 3
MAX_FILE_PATCH_CHARS = 100_000
MAX_TOTAL_PATCH_CHARS = 2_000_000
MAX_ARTIFACTS = 100
MAX_ARTIFACT_BYTES = 5_000_000
MAX_TOTAL_ARTIFACT_BYTES = 20_000_000
# Matches the end of a patch's header: the first hunk, or git's notice for a binary file.
PATCH_BODY_PATTERN = re.compile(r"^(@@|Binary files)", re.MULTILINE)


class FilePatch(Struct, frozen=True):
    """One file's diff. If `is_truncated`, it was too large to store, and `hunks` is empty."""

    path: str
    old_path: str
    added: int
    removed: int
    hunks: str
    is_truncated: bool = msgspec.field(name="is_cut")


class Artifact(Struct, frozen=True):
    """One artifact file. `blob_digest` is empty if the file was too large to store."""

    path: str
    size: int = 0
    blob_digest: str = msgspec.field(default="", name="blob")


class ArtifactsStored(Event, frozen=True):
    """Belongs to the topic, since an event of the run would end the run's suspension.

    `stop_seq` is the sequence number at which the run stopped. `patch_digest` identifies a blob
    that contains a JSON list of `FilePatch`.
    """

    stored_name = "Exhibited"

    run_id: str = msgspec.field(name="run")
    stop_seq: int = msgspec.field(name="stop")
    patch_digest: str = msgspec.field(name="patch")
    artifacts: tuple[Artifact, ...] = ()
    omitted_artifact_count: int = msgspec.field(default=0, name="unlisted_artifacts")


def list_artifacts(run: Run, mirror: Mirror) -> list[str]:
    """Return the files in the run's snapshot that are, or lie under, a declared artifact."""
    roots = run.artifacts.values()
    paths = mirror.get_files(run.snapshot.workspace_tree).list_files("") if roots else ()
    return [path for path in paths if is_under_any(path, roots)]


def get_stored_artifacts(journal: Journal) -> dict[str, ArtifactsStored]:
    """Return each run's latest `ArtifactsStored`, by run id."""
    return {entry.event.run_id: entry.event for entry in journal.list_entries(ArtifactsStored)}


def load_file_patches(journal: Journal, event: ArtifactsStored) -> list[FilePatch]:
    return msgspec.json.decode(journal.store.read_blob(event.patch_digest), type=list[FilePatch])


class ArtifactRecorder(Publisher, Poller):
    """Stores a run's diff and artifacts each time the run ends or is suspended."""

    interval_sec = DEFAULT_POLL_INTERVAL_SEC

    def __init__(self, resources: HostResources) -> None:
        self._resources = resources

    def needs_publishing(self, journal: Journal) -> bool:
        return any(self._iter_unrecorded_runs(journal))

    def sync_state(self, journal: Journal) -> None:
        self.publish_state(journal)

    def publish_state(self, journal: Journal) -> None:
        for run, stop_sequence, mirror in self._iter_unrecorded_runs(journal):
            snapshot = run.snapshot
            patch_blob = msgspec.json.encode(list(_iter_file_patches(mirror, snapshot)))
            paths = list_artifacts(run, mirror)
            artifacts, blobs = _collect_artifacts(mirror, snapshot, paths[:MAX_ARTIFACTS])
            omitted_count = len(paths[MAX_ARTIFACTS:])
            event = ArtifactsStored(
                run.id, stop_sequence, compute_blob_digest(patch_blob), artifacts, omitted_count
            )
            journal.append_events(event, blobs=[patch_blob, *blobs])

    def _iter_unrecorded_runs(self, journal: Journal) -> Iterator[tuple[Run, int, Mirror]]:
        """Yield each run that has stopped since it was recorded, its stop sequence and mirror."""
        recorded_sequences = {
            run_id: event.stop_seq for run_id, event in get_stored_artifacts(journal).items()
        }
        for run in list_runs(journal):
            stop_sequence = max(
                run.log.get_last_sequence(RunEnded), run.log.get_last_sequence(RunSuspended)
            )
            if stop_sequence > recorded_sequences.get(run.id, 0):
                mirror = self._resources.open_mirror(run.start_event.origin.repository)
                # The objects are missing if the run stopped on another host, which then crashed.
                if mirror.has_objects(*run.snapshot.object_ids):
                    yield run, stop_sequence, mirror


def _iter_file_patches(mirror: Mirror, snapshot: Snapshot) -> Iterator[FilePatch]:
    """Yield each file's diff from the merge base to `snapshot`, the range that reviewers see."""
    base = mirror.find_merge_base(snapshot.base_commit, snapshot.commit) or snapshot.base_commit
    remaining_chars = MAX_TOTAL_PATCH_CHARS
    for change, patch in compute_patches(mirror, base, snapshot.commit, CONTEXT_LINES).items():
        body_match = PATCH_BODY_PATTERN.search(patch)
        body = mask_secrets(patch[body_match.start() :] if body_match else patch.partition("\n")[2])
        added_count, removed_count = body.count("\n+"), body.count("\n-")
        is_truncated = len(body) > min(remaining_chars, MAX_FILE_PATCH_CHARS)
        hunks = "" if is_truncated else body
        remaining_chars -= len(hunks)
        yield FilePatch(
            change.path, change.old_path, added_count, removed_count, hunks, is_truncated
        )


def _collect_artifacts(
    mirror: Mirror, snapshot: Snapshot, paths: list[str]
) -> tuple[tuple[Artifact, ...], list[bytes]]:
    """Return an `Artifact` for each of `paths`, and the masked content of those that fit."""
    files, remaining_bytes = mirror.get_files(snapshot.workspace_tree), MAX_TOTAL_ARTIFACT_BYTES
    artifacts, blobs = [], []
    for path in paths:
        max_bytes = min(remaining_bytes, MAX_ARTIFACT_BYTES)
        content = files.read_file(path, max_bytes + 1)
        if content is None or len(content) > max_bytes:
            artifacts.append(Artifact(path))
            continue
        masked_text = mask_secrets(content.decode(errors="surrogateescape"))
        blob = masked_text.encode(errors="surrogateescape")
        artifacts.append(Artifact(path, len(blob), compute_blob_digest(blob)))
        blobs.append(blob)
        remaining_bytes -= len(blob)
    return tuple(artifacts), blobs
