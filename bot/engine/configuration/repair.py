"""Lets an agent propose configs. Only the runtime's proof of a proposal counts."""

from copy import replace
from datetime import datetime
from functools import partial

import msgspec

from bot.agents.tools.base import ToolError, ToolResult, build_typed_tool
from bot.agents.transcript import ToolCompleted
from bot.agents.untrusted_text import wrap_untrusted_text
from bot.config.load import CONFIG_PATH, build_config, parse_config_document
from bot.config.settings import Config
from bot.document.diagnostics import DiagnosticCollector
from bot.engine.agent_session import AgentSession
from bot.engine.configuration.plan import MAX_PROPOSALS
from bot.engine.node_context import NodeContext, NodeFailed
from bot.engine.prompts import format_command_record
from bot.environment.config_file import render_commands
from bot.errors import InputError, Suspension
from bot.model.protocol import ModelError
from bot.proof.report import describe_proof
from bot.proof.results import Proof
from bot.proof.search import ProofRunner, Selection
from bot.recipe.nodes import StepNode

TOOL_NAME = "propose_config"
PROPOSAL_ORIGIN = "an agent's proposal"
PROPOSABLE_KEYS = ("tools", "services", "env", "setup", "checks")
MAX_NOTE_CHARS = 1000
MAX_LISTED_PATHS = 150


class ProposeConfigArguments(msgspec.Struct, frozen=True):
    """Propose a complete config as YAML. The runtime runs it, and returns the results."""

    config: str


def repair_config(
    node_context: NodeContext,
    step: StepNode,
    selection: Selection,
    prove_config: ProofRunner,
    committed_at: datetime,
) -> tuple[Selection, str]:
    """Return the best of `selection` and the agent's proposals, and a note for the report."""
    handle_proposal = partial(_handle_proposal, node_context, selection, prove_config)
    tool = build_typed_tool(TOOL_NAME, ProposeConfigArguments, None, handle_proposal)
    node_context.run_context.services.write_output("Asking an agent to repair the config.")
    try:
        outcome = AgentSession(node_context, step, [tool], has_message_tool=False).run_conversation(
            lambda: [_format_file_list(node_context), _build_task_prompt(selection, committed_at)],
            system_prompt=node_context.run.plan.agents[step.agent].prompt,
        )
        note = f"The repair agent's explanation, which is not verified: {outcome.output}"
    except (ModelError, NodeFailed, Suspension) as error:
        # The config so far is more useful than a run that waits for the model or for a budget.
        note = f"The repair stopped early. {error}"
    best_proof = selection.proof
    for text in _list_proposals(node_context):
        proof = prove_config(parse_proposal(text), PROPOSAL_ORIGIN)
        if proof.improves_on(best_proof):
            best_proof = proof
    if best_proof is not selection.proof:
        selection = Selection(best_proof, [PROPOSAL_ORIGIN])
    return selection, "" if selection.is_proved else " ".join(note.split())[:MAX_NOTE_CHARS]


def parse_proposal(text: str) -> Config:
    """Return the config in `text`. Raise InputError if it is invalid or has other settings."""
    diagnostics = DiagnosticCollector()
    root = parse_config_document(CONFIG_PATH, text.encode(), diagnostics)
    config = build_config(root, diagnostics)
    diagnostics.raise_if_errors()
    if root.entries.keys() - PROPOSABLE_KEYS or config.ci_checks:
        raise InputError(f"Use only {', '.join(PROPOSABLE_KEYS)}, and no `github` check.")
    # `paths` could exempt changes from a check, which no proof would show.
    return replace(config, checks=tuple(replace(check, paths=()) for check in config.checks))


def _handle_proposal(
    node_context: NodeContext,
    selection: Selection,
    prove_config: ProofRunner,
    arguments: ProposeConfigArguments,
) -> ToolResult:
    proposal_count = 1 + len(_list_proposals(node_context))
    if proposal_count > MAX_PROPOSALS:
        raise NodeFailed(f"None of the agent's {MAX_PROPOSALS} proposals passed its proof.")
    try:
        config = parse_proposal(arguments.config)
    except InputError as error:
        raise ToolError(f"The config is invalid, and was not run.\n{error}") from error
    proof = prove_config(config, PROPOSAL_ORIGIN)
    is_accepted = proof.is_proved and proof.improves_on(selection.proof)
    if is_accepted:
        conclusion = "The config is proved."
    elif proposal_count == MAX_PROPOSALS:
        conclusion = "Not proved, and no proposal remains. Explain what still fails."
    else:
        conclusion = f"Not proved. Proposals remaining: {MAX_PROPOSALS - proposal_count}."
    if proof.is_proved and not is_accepted and selection.proof:
        conclusion += f" It must execute more tests than the {selection.proof.passed_count} that "
        conclusion += f"already pass, and at least {selection.proof.executed_count}."
    return ToolResult(
        f"{_format_proof(proof)}\n\n{conclusion}", ends_turn=is_accepted, data=arguments.config
    )


def _list_proposals(node_context: NodeContext) -> list[str]:
    """Return the text of each valid proposal so far."""
    events = node_context.log.list_events(ToolCompleted)
    return [event.data for event in events if event.tool_name == TOOL_NAME and event.data]


def _format_file_list(node_context: NodeContext) -> str:
    """List the CI workflows and the files nearest to the root, which saves the agent some turns."""
    paths = node_context.mirror.get_files(node_context.workspace.snapshot.tree).list_files("")
    nearest_first = sorted(
        paths, key=lambda path: 0 if path.startswith(".github/workflows/") else path.count("/")
    )
    listed_paths = sorted(nearest_first[:MAX_LISTED_PATHS])
    listing = wrap_untrusted_text("paths", "\n".join(listed_paths))
    return f"{len(listed_paths)} of the repository's {len(paths)} files:\n{listing}"


def _build_task_prompt(selection: Selection, committed_at: datetime) -> str:
    # Later candidates are fallbacks, so the first and the last failure are the informative ones.
    failed_proofs = [
        proof for proofs in selection.failed_projects for proof in proofs[:1] + proofs[1:][-1:]
    ]
    sections = [
        f"{heading}\n{wrap_untrusted_text('config', render_commands(proof.config))}\n"
        f"{_format_proof(proof)}"
        for heading, proof in [
            *([("The best config so far:", selection.proof)] if selection.proof else []),
            *(("This detected config failed its proof:", proof) for proof in failed_proofs),
        ]
    ]
    summary = "\n\n".join(sections) or "Detection found no project with tests that it recognizes."
    return (
        f"{summary}\n\nThe latest commit is from {committed_at.date()}. "
        f"Find out how this repository's tests run, and call {TOOL_NAME}."
    )


def _format_proof(proof: Proof) -> str:
    records = [
        *filter(None, [proof.setup_failure]),
        *(check.record for check in proof.checks if check.status != "proved"),
    ]
    results = wrap_untrusted_text("results", "\n".join(describe_proof(proof)))
    return "\n".join([results, *map(format_command_record, records)])
