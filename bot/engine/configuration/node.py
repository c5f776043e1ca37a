"""Executes a `configure` node: detects a config, proves it, and has an agent repair it."""

from copy import replace
from datetime import datetime
from functools import partial

from bot.config.settings import Check, Config
from bot.engine.configuration.repair import repair_config
from bot.engine.events import NodeOutcome
from bot.engine.node_context import NodeContext
from bot.engine.run import Run
from bot.environment.config_builder import add_path_patterns
from bot.environment.config_file import exempt_from_prettier, render_config
from bot.environment.detection import detect_projects
from bot.environment.omissions import list_omitted_ci_steps
from bot.environment.project import RepositoryFiles
from bot.errors import InputError
from bot.formatting import escape_control_characters
from bot.journal.journal import Event
from bot.proof.prover import ConfigProver
from bot.proof.report import (
    format_placeholders,
    format_proof,
    format_selection,
    list_omitted_configs,
)
from bot.proof.results import Proof, ProofCompleted
from bot.proof.search import select_config
from bot.proof.untested_projects import add_placeholder_checks
from bot.recipe.nodes import ConfigureNode


class ConfigProposed(Event, frozen=True):
    """`text` is the config file, which the run's integration saves or publishes."""

    stored_name = "ConfigProposed"

    text: str
    report: str
    has_checks: bool


def find_proposed_config(run: Run) -> ConfigProposed | None:
    entry = run.journal.find_last_entry(ConfigProposed, run.id)
    return entry.event if entry else None


def run_configure(node_context: NodeContext, node: ConfigureNode) -> NodeOutcome:
    if node.proves_existing:
        proof = _prove_config(
            node_context, node_context.run.plan.config, "the config file", fail_fast=False
        )
        return NodeOutcome("completed" if proof.is_proved else "failed", format_proof(proof))
    try:
        proposal = _propose_config(node_context, node)
    except InputError as error:  # A manifest is malformed.
        return NodeOutcome("failed", str(error))
    node_context.log.append_events(proposal)
    return NodeOutcome(output=proposal.report)


def _propose_config(node_context: NodeContext, node: ConfigureNode) -> ConfigProposed:
    tree_files = node_context.mirror.get_files(node_context.workspace.snapshot.tree)
    files = RepositoryFiles(tree_files, tree_files.list_files(""))
    projects = detect_projects(files)
    prove_config = partial(_prove_config, node_context)
    committed_at = _read_commit_time(node_context)
    selection = select_config(projects, prove_config, committed_at)
    repair_note = ""
    if node.repair_step and not selection.is_proved:
        selection, repair_note = repair_config(
            node_context, node.repair_step, selection, prove_config, committed_at
        )
    elif not selection.is_proved and projects:
        repair_note = "With a model's API key, an agent would try to repair the config."
    config = _extend_timeouts(selection.proof) if selection.proof else Config()
    config = add_path_patterns(config, projects, files)
    if selection.proof:
        config = add_placeholder_checks(config, selection.proof, projects)
    text = render_config(config, list_omitted_configs(selection))
    report = format_selection(selection, list_omitted_ci_steps(files, config))
    return ConfigProposed(
        exempt_from_prettier(text, files),
        "\n\n".join(filter(None, [report, format_placeholders(config), repair_note])),
        has_checks=bool(config.checks),
    )


def _read_commit_time(node_context: NodeContext) -> datetime:
    """Return the time of the base commit. The run's own commit may be a new one of local edits."""
    commit = node_context.workspace.snapshot.base_commit
    text = node_context.mirror.git.read_output("log", "-1", "--format=%cI", commit)
    return datetime.fromisoformat(text.strip())


def _prove_config(
    node_context: NodeContext, config: Config, origin: str, *, fail_fast: bool = True
) -> Proof:
    """Return the recorded proof of `config`, or else run and record it."""
    for event in node_context.log.list_events(ProofCompleted):
        if event.proof.config == config:
            return event.proof
    run_context = node_context.run_context
    write_output = run_context.services.write_output
    write_output(escape_control_characters(f"Proving the commands from {origin}."))
    prover = ConfigProver(
        config,
        run_context.create_setup_runner(config),
        node_context.workspace.snapshot,
        write_output,
        node_context.cancel,
    )
    proof = prover.prove_config(fail_fast=fail_fast)
    node_context.log.append_events(ProofCompleted(proof))
    return proof


def _extend_timeouts(proof: Proof) -> Config:
    """Return the config of `proof`, with enough time for each check on a slower machine."""

    def extend_timeout(check: Check, duration_sec: float) -> Check:
        return replace(check, timeout_sec=max(check.timeout_sec, 3 * int(duration_sec)))

    durations = (check.record.seconds for check in proof.checks)
    checks = map(extend_timeout, proof.config.checks, durations, strict=True)
    return replace(proof.config, checks=tuple(checks))
