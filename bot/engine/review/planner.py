"""Plans a review: which changes and findings it receives, given the earlier reviews."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec import Struct

from bot.agents.untrusted_text import wrap_untrusted_text
from bot.engine.budget.tracker import BudgetTracker
from bot.engine.prompts import format_findings
from bot.engine.review.chunks import (
    MAX_CHUNK_CHARS,
    PatchSegment,
    add_line_numbers,
    pack_segments,
    split_patch,
)
from bot.engine.run import Run
from bot.git.commits import CommitBuilder
from bot.git.diff import FileChange, compute_patches
from bot.git.mirror import Mirror
from bot.git.snapshot import Snapshot
from bot.journal.journal import Event
from bot.model.protocol import Model
from bot.recipe.nodes import StepNode
from bot.verification.change_scope import list_reviewable_changes, require_merge_base
from bot.verification.events import ReviewCompleted
from bot.verification.evidence import Evidence
from bot.verification.finding import Finding

DIFF_CONTEXT_LINES = 12
MAX_LISTED_FILES = 300
MAX_COMMIT_MESSAGE_CHARS = 5000
# A chunk's cost as a multiple of its input price: cache writes, cache reads and output.
CHUNK_COST_FACTOR = 3
CHARS_PER_TOKEN = 3


class ReviewChunk(Struct, frozen=True):
    """The input of one conversation. The review closes each of `finding_ids` that it omits."""

    segments: list[PatchSegment] = msgspec.field(default=[], name="pieces")
    finding_ids: list[str] = msgspec.field(default=[], name="findings")


class ReviewPlanned(Event, frozen=True):
    stored_name = "Assigned"

    chunks: list[ReviewChunk] = msgspec.field(name="portions")
    replaced_review_ids: tuple[str, ...] = msgspec.field(default=(), name="replaces")
    merged_review_ids: tuple[str, ...] = msgspec.field(default=(), name="merges")


def list_covered_changes(chunks: Iterable[ReviewChunk]) -> tuple[str, ...]:
    """Return the digests of the changes that have all their segments in `chunks`."""
    counts = Counter((digest, total) for chunk in chunks for digest, _, total in chunk.segments)
    return tuple(digest for (digest, total), count in counts.items() if count == total)


@dataclass(frozen=True, kw_only=True)
class ReviewPlanner:
    """Selects the changes and findings that the reviewer of `step` receives for `snapshot`."""

    run: Run
    step: StepNode
    snapshot: Snapshot
    evidence: Evidence
    mirror: Mirror
    commit_builder: CommitBuilder
    model: Model
    budget_tracker: BudgetTracker

    @property
    def is_aggregator(self) -> bool:
        return self.run.plan.agents[self.step.agent].role == "aggregator"

    @property
    def withdrawable_findings(self) -> dict[str, Finding]:
        """The findings that the reviewer may withdraw, by id.

        An aggregator has not read the code, so it cannot withdraw a reproduced finding.
        """
        findings = dict(self.evidence.findings)
        if self.is_aggregator:
            for finding in self.evidence.reproducible_findings:
                del findings[finding.id]
        return findings

    def plan_review(self) -> ReviewPlanned:
        """Return the review's chunks, and the earlier reviews that it replaces or merges."""
        active_reviews = self.evidence.active_reviews
        replaced_reviews = list(filter(self._should_replace_review, active_reviews))
        peer_reviews = [review for review in active_reviews if review not in replaced_reviews]
        replaced_ids = tuple(review.id for review in replaced_reviews)
        if not self.is_aggregator:
            return ReviewPlanned(self._build_chunks(peer_reviews), replaced_ids)
        merged_ids = tuple(
            review.id
            for review in peer_reviews
            if review.tree == self.snapshot.tree
            and review.decision
            and not self._is_continued(review)
        )
        open_findings = self._list_open_findings_except(filter(self._is_continued, peer_reviews))
        finding_ids = [finding.id for finding in open_findings]
        return ReviewPlanned([ReviewChunk([], finding_ids)], replaced_ids, merged_ids)

    def build_initial_messages(self, plan: ReviewPlanned, chunk: ReviewChunk) -> tuple[str, str]:
        """Return the message that parallel reviewers share, and the one for this reviewer.

        The shared message comes first, so that the prompt cache covers it.
        """
        findings = self.evidence.findings
        shared_sections = [self._format_change_description()]
        open_findings = (findings[finding_id] for finding_id in chunk.finding_ids)
        reviewer_sections = [format_findings("Open findings", open_findings)]
        if self.is_aggregator:
            reviewer_sections += [
                wrap_untrusted_text(f"{review.decision} from {review.node_id}", review.summary)
                for review in self.evidence.reviews
                if review.id in plan.merged_review_ids
            ]
        else:
            shared_sections.append(self._format_diff(chunk, is_split=len(plan.chunks) > 1))
        dismissed_findings = (
            finding for finding in findings.values() if finding.status == "dismissed"
        )
        reviewer_sections.append(
            format_findings("Dismissed by users, not to be reported again", dismissed_findings)
        )
        return (
            "\n\n".join(filter(None, shared_sections)),
            "\n\n".join(filter(None, reviewer_sections)),
        )

    def _is_continued(self, review: ReviewCompleted) -> bool:
        """Return whether `review` was copied from a local run that left files of this tree unread.

        Its files are not read again, so its decision and findings must stay.
        """
        return (
            self.run.start_event.origin.kind == "local"
            and review.tree == self.snapshot.tree
            and not review.id.startswith(f"{self.run.id}/")
        )

    def _should_replace_review(self, review: ReviewCompleted) -> bool:
        """Return whether this review supersedes the earlier `review`.

        Within a run, all reviews of one tree count, and a review of a newer tree replaces them.
        """
        if self._is_continued(review) and review.decision:
            return False
        if not review.id.startswith(f"{self.run.id}/"):
            return not self.is_aggregator
        is_equivalent = review.agent_name == self.step.agent or bool(review.merged_review_ids)
        is_stale = is_equivalent and review.tree != self.snapshot.tree
        return is_stale or review.node_id == self.step.id

    def _build_chunks(self, peer_reviews: Collection[ReviewCompleted]) -> list[ReviewChunk]:
        """Split the changes into chunks, and assign each open finding to its file's first chunk."""
        findings = self._list_open_findings_except(peer_reviews)
        changes = self._list_changes_to_review(peer_reviews, {finding.path for finding in findings})
        chunks = [ReviewChunk(segments, []) for segments in self._pack_within_budget(changes)]
        paths_by_digest = {change.digest: change.path for change in self._patches}
        first_chunk_by_path = {
            paths_by_digest[digest]: chunk
            for chunk in reversed(chunks)
            for digest, _, _ in chunk.segments
        }
        for finding in findings:
            first_chunk_by_path.get(finding.path, chunks[0]).finding_ids.append(finding.id)
        return chunks

    def _list_open_findings_except(self, reviews: Iterable[ReviewCompleted]) -> list[Finding]:
        excluded_ids = {finding.id for review in reviews for finding in review.findings}
        return [item for item in self.evidence.open_findings if item.id not in excluded_ids]

    def _list_changes_to_review(
        self, peer_reviews: Collection[ReviewCompleted], finding_paths: Collection[str]
    ) -> list[FileChange]:
        """Return the changes that this agent has not reviewed, or that have an objection."""
        reviewed_digests = {
            digest
            for review in self.evidence.reviews
            if review.agent_name == self.step.agent
            and (review not in peer_reviews or self._is_continued(review))
            for digest in review.covered_changes
        }
        # An objection without findings could apply to any file that its reviewer read.
        for review in self.evidence.active_reviews:
            is_general_objection = review.decision == "CHANGES_REQUESTED" and not review.findings
            if is_general_objection and not self._is_continued(review):
                reviewed_digests -= set(review.covered_changes)
        return [
            change
            for change in self._patches
            if change.digest not in reviewed_digests or change.path in finding_paths
        ]

    def _pack_within_budget(self, changes: Sequence[FileChange]) -> list[list[PatchSegment]]:
        """Pack `changes` into as many chunks as the remaining budget covers, and at least one."""
        digests = {change.digest for change in changes}
        chunks = pack_segments(
            {segment: text for segment, text in self._segments.items() if segment[0] in digests}
        )
        if len(chunks) == 1:
            return chunks
        chunk_tokens = CHUNK_COST_FACTOR * MAX_CHUNK_CHARS / CHARS_PER_TOKEN
        chunk_cost_usd = chunk_tokens * self.model.get_input_price(self.step.model)
        if not chunk_cost_usd:
            return chunks
        return chunks[: max(int(self.budget_tracker.remaining_usd / chunk_cost_usd), 1)]

    def _format_change_description(self) -> str:
        """Return the title and description, or else the users' commit messages."""
        origin = self.run.start_event.origin
        if description := f"{origin.title}\n\n{origin.description}".strip():
            return wrap_untrusted_text("title and description", description)
        text = self.commit_builder.read_user_commit_messages(self._merge_base, self.snapshot.commit)
        if not text:
            return ""
        return wrap_untrusted_text("commit messages", text[:MAX_COMMIT_MESSAGE_CHARS])

    def _format_diff(self, chunk: ReviewChunk, *, is_split: bool) -> str:
        digests = {digest for digest, _, _ in chunk.segments}
        other_paths = [change.path for change in self._patches if change.digest not in digests]
        diff_command = f"git diff {self._merge_base[:12]}"
        if digests:
            diff = "".join(self._segments[segment] for segment in chunk.segments)
            heading = f"The change, as `{diff_command}`, with line numbers after the change:"
            sections = [f"{heading}\n{wrap_untrusted_text('diff', diff)}"]
        else:
            sections = [f"There is nothing new to review. `{diff_command}` shows the whole change."]
        if other_paths:
            path_list = "\n".join(other_paths[:MAX_LISTED_FILES])
            state = "assigned to other reviewers" if is_split else "unchanged since the last review"
            heading = f"The change's other files ({len(other_paths)}) are {state}, and not shown:"
            sections.append(f"{heading}\n{wrap_untrusted_text('paths', path_list)}")
        return "\n\n".join(sections)

    @cached_property
    def _merge_base(self) -> str:
        return require_merge_base(self.mirror, self.snapshot)

    @cached_property
    def _patches(self) -> dict[FileChange, str]:
        patches = compute_patches(
            self.mirror, self._merge_base, self.snapshot.tree, DIFF_CONTEXT_LINES
        )
        changes = list_reviewable_changes(patches, self.run.plan.config)
        return {change: patches[change] for change in changes}

    @cached_property
    def _segments(self) -> dict[PatchSegment, str]:
        texts_by_digest = {
            change.digest: split_patch(add_line_numbers(patch))
            for change, patch in self._patches.items()
        }
        return {
            (digest, index, len(texts)): text
            for digest, texts in texts_by_digest.items()
            for index, text in enumerate(texts)
        }
