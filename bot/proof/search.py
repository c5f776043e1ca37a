"""Selects the first detected candidate of each project that passes its proof."""

import re
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass, field
from datetime import datetime

from bot.config.settings import Config
from bot.config.tool_spec import ToolSpec
from bot.environment.candidate import Candidate, DetectedProject, Linter
from bot.environment.config_builder import ProjectScope, iter_project_scopes, merge_configs
from bot.environment.dependency_cutoff import apply_dependency_cutoff
from bot.proof.results import CheckProof, Proof

# Takes a config and a description of its origin.
type ProofRunner = Callable[[Config, str], Proof]


@dataclass(frozen=True)
class OmittedLinter:
    """`config` has only the linter. `proof` is that of the config in which it failed."""

    config: Config
    proof: Proof

    @property
    def check_proof(self) -> CheckProof | None:
        """The linter's result, or None if its setup failed."""
        name = self.config.checks[0].name
        return next((check for check in self.proof.checks if check.record.name == name), None)


@dataclass
class Selection:
    """`proof` is that of the selected config, or None if no config is usable."""

    proof: Proof | None = None
    origins: list[str] = field(default_factory=list)
    omitted_linters: list[OmittedLinter] = field(default_factory=list)
    # For each project that is omitted, the proofs of all its candidates.
    failed_projects: list[list[Proof]] = field(default_factory=list)

    @property
    def is_proved(self) -> bool:
        return bool(self.proof and self.proof.is_proved and not self.failed_projects)


def select_config(
    projects: Sequence[DetectedProject], prove_config: ProofRunner, committed_at: datetime
) -> Selection:
    selection = Selection()
    project_proofs = []
    for scope in iter_project_scopes(projects):
        if proof := _ProjectSearch(scope, prove_config).select_candidate(selection, committed_at):
            project_proofs.append(proof)
    if len(project_proofs) < 2:
        selection.proof = next(iter(project_proofs), None)
        return selection
    merged_config = merge_configs([proof.config for proof in project_proofs])
    selection.proof = prove_config(merged_config, "all projects together")
    if not selection.proof.is_usable:
        # The projects conflict, for example in a tool's version.
        selection.failed_projects.append([selection.proof])
        selection.proof = max(project_proofs, key=lambda proof: proof.passed_count)
    return selection


def _repeats_setup_failure(candidate: Candidate, proof: Proof) -> bool:
    """Return whether `candidate` starts with the setup commands that failed in `proof`."""
    config, failure = proof.config, proof.setup_failure
    if failure is None or failure.command not in config.setup:
        return False
    commands = config.setup[: config.setup.index(failure.command) + 1]
    inputs = (candidate.tools, candidate.env, candidate.services, candidate.setup[: len(commands)])
    return inputs == (config.tools, config.env, config.services, commands)


def _list_failed_requirements(candidate: Candidate, proof: Proof) -> list[str]:
    """Return the optional requirements of `candidate` that made the setup of `proof` fail."""
    if not (failure := proof.setup_failure):
        return []
    if failure.command in proof.config.setup:
        return list(candidate.optional_requirements & {failure.command})
    # The command is `install PACKAGE...` or `start SERVICE...`.
    return [
        tool
        for tool in candidate.optional_requirements.intersection(candidate.tools)
        if re.search(rf" {re.escape(ToolSpec.from_text(tool).package)}\b", failure.command)
    ]


class _ProjectSearch:
    def __init__(self, scope: ProjectScope, prove_config: ProofRunner) -> None:
        self._scope = scope
        self._prove_config = prove_config
        self._omitted_linters: dict[Linter, OmittedLinter] = {}
        self._omitted_requirements: set[str] = set()
        self._proofs: list[Proof] = []
        self._best_candidate: Candidate | None = None
        self._best_proof: Proof | None = None

    def select_candidate(self, selection: Selection, committed_at: datetime) -> Proof | None:
        """Return the best usable proof of the project, and add its details to `selection`."""
        candidates = self._scope.project.settings.candidates
        for candidate in candidates:
            self._evaluate_candidate(candidate)
        # The cutoff comes last, because the maintainers must move it to upgrade a dependency.
        cutoff_candidates = (
            apply_dependency_cutoff(candidate, committed_at)
            for candidate in filter(None, (self._best_candidate, *candidates))
        )
        if cutoff_candidate := next(filter(None, cutoff_candidates), None):
            self._evaluate_candidate(cutoff_candidate)
        if self._best_candidate is None:
            selection.failed_projects.append(self._proofs)
            return None
        selection.origins.append(self._best_candidate.origin)
        selection.omitted_linters += filter(
            None, map(self._omitted_linters.get, self._best_candidate.linters)
        )
        return self._best_proof

    def _evaluate_candidate(self, candidate: Candidate) -> None:
        """Prove `candidate` if it could be better than the best so far, and keep it if it is."""
        candidate = candidate.omit_requirements(self._omitted_requirements)
        if (self._best_proof and self._best_proof.is_proved) or any(
            _repeats_setup_failure(candidate, proof) for proof in self._proofs
        ):
            return
        proof = self._prove_candidate(candidate)
        self._proofs.append(proof)
        if proof.improves_on(self._best_proof):
            self._best_candidate, self._best_proof = candidate, proof

    def _prove_candidate(self, candidate: Candidate) -> Proof:
        """Prove `candidate`, and again without each linter or optional requirement that fails."""
        while True:
            linters = [
                linter for linter in candidate.linters if linter not in self._omitted_linters
            ]
            config = self._scope.build_config(replace(candidate, linters=tuple(linters)))
            proof = self._prove_config(config, candidate.origin)
            failed_linters = [
                linter for linter in linters if self._has_failed(linter, candidate, proof)
            ]
            failed_requirements = _list_failed_requirements(candidate, proof)
            if not (failed_linters or failed_requirements):
                return proof
            self._omitted_requirements.update(failed_requirements)
            candidate = candidate.omit_requirements(failed_requirements)
            for linter in failed_linters:
                linter_config = self._scope.build_config(Candidate("", "", linters=(linter,)))
                self._omitted_linters[linter] = OmittedLinter(linter_config, proof)

    def _has_failed(self, linter: Linter, candidate: Candidate, proof: Proof) -> bool:
        if failure := proof.setup_failure:
            return failure.command in linter.setup and failure.command not in candidate.setup
        name = self._scope.get_check_name(linter)
        return any(check.record.name == name and check.status != "proved" for check in proof.checks)
