"""Builds an agent's system prompt, task prompt and feedback."""

from collections.abc import Iterable, Mapping

from bot.agents.prompts import render_prompt
from bot.agents.untrusted_text import wrap_untrusted_text
from bot.config.settings import Config, Service
from bot.engine.node_context import NodeContext
from bot.recipe.agent import Agent
from bot.recipe.nodes import StepNode
from bot.verification.events import CommandRecorded
from bot.verification.finding import Finding
from bot.verification.reasons import ReasonKind
from bot.verification.results import CommandRecord
from bot.verification.verdict import Verdict
lazy from bot.workspace.services.builtin import SERVICE_TYPES


def build_system_prompt(node_context: NodeContext, agent: Agent) -> str:
    run, plan = node_context.run, node_context.run.plan
    sections = [
        agent.prompt.strip(),
        render_prompt(
            "runtime",
            workdir=node_context.workspace.workdir,
            branch=run.branch,
            base_branch=run.start_event.origin.base_branch,
            network=_describe_network(plan.config),
            checks=_describe_checks(plan.config),
            provisions=describe_provisions(plan.config),
        ),
        render_prompt("review" if agent.is_reviewer else "work"),
        format_files_section("The repository's guidance", plan.guidance),
        format_files_section(
            "The repository's review guidance", plan.review_guidance if agent.is_reviewer else {}
        ),
        format_files_section("Your resources", agent.resources),
    ]
    return "\n\n".join(filter(None, sections))


def _describe_network(config: Config) -> str:
    hosts = [*config.network, *(f"localhost:{port}" for port in config.ports)]
    return f"You can reach only {', '.join(hosts)}." if hosts else "There is no network."


def describe_provisions(config: Config) -> str:
    """Return a list item, after a newline, for each of `tools`, `env` and `services` in use."""
    items = []
    if config.tools:
        items.append(f"These tools are installed: {', '.join(config.tools)}.")
    if config.env:
        items.append(f"These variables are set: {', '.join(config.env)}.")
    if config.services:
        service_list = "".join(
            f"\n  - {service.name}: {_describe_service(service, config)}"
            for service in config.services
        )
        items.append(
            "The runtime starts these services for your shell commands, so do not start them. "
            "They start empty, and do not reload edited code. The checks get new instances, "
            f"without your data.{service_list}"
        )
    return "".join(f"\n- {item}" for item in items)


def _describe_service(service: Service, config: Config) -> str:
    address = f"localhost:{service.effective_port}"
    if not service.type:
        return f"`{service.run}` on {address}"
    definition = SERVICE_TYPES[service.type].define_server(service.effective_port, config.env)
    return f"{service.type} on {address}, which sets {', '.join(definition.client_env)}"


def _describe_checks(config: Config) -> str:
    if not config.checks:
        return "The repository has no check for the runtime to run."
    check_list = "".join(
        f"\n  - {check.name}: `{check.run}`" + (f" in {check.cwd}" if check.cwd != "." else "")
        for check in config.checks
    )
    return (
        "The runtime runs these checks itself, in a clean checkout, and accepts only its own "
        f"results. It does not approve a change to {', '.join(config.protect)}. It also runs the "
        "original tests on the new code, so a test that is weakened, skipped or removed blocks "
        f"approval, unless a reviewer accepts that the task requires it.{check_list}"
    )


def build_task_prompt(
    node_context: NodeContext, step: StepNode, artifacts: Mapping[str, str]
) -> str:
    run = node_context.run
    prompt = node_context.render_prompt(step.prompt).strip()
    request = run.start_event.origin.request.strip()
    sections = [prompt]
    if run.plan.recipe.inject_request and request and request not in prompt:
        sections.append(f"For context, the user who started this run wrote:\n\n{request}")
    if artifacts:
        sections.append(f"Before you finish, write: {', '.join(artifacts.values())}")
    return "\n\n".join(sections)


def build_feedback_prompt(node_context: NodeContext) -> str:
    """Return the previous round's failures, objections and open findings, for an agent to fix."""
    evidence = node_context.verifier.collect_evidence(node_context.workspace.snapshot.tree)
    feedback = node_context.feedback or _format_earlier_failures(node_context)
    sections = [
        f"The runtime's verdict on the work so far:\n\n{feedback}" if feedback else "",
        *(
            wrap_untrusted_text(f"summary from step {review.node_id}", review.summary)
            for review in evidence.active_reviews
            if review.decision == "CHANGES_REQUESTED"
        ),
        format_findings("Open findings", evidence.open_findings),
    ]
    if any(finding.status == "reproduced" for finding in evidence.open_findings):
        sections.append("When you fix a reproduced finding, keep its reproduction as a test.")
    return "\n\n".join(filter(None, sections))


def _format_earlier_failures(node_context: NodeContext) -> str:
    """Return the checks that failed on the current tree in the topic's other runs."""
    run, snapshot = node_context.run, node_context.workspace.snapshot
    records = [
        entry.event.record
        for entry in run.journal.list_entries(CommandRecorded)
        if entry.run_id != run.id
    ]
    if not any(record.failed for record in records):
        return ""
    tree = node_context.verifier.compute_scope(snapshot).checked_tree
    latest_records = {
        record.name: record for record in records if record.kind == "check" and record.tree == tree
    }
    return "\n\n".join(
        format_command_record(record) for record in latest_records.values() if record.failed
    )


def format_failure_reasons(verdict: Verdict, *, checks_only: bool = False) -> str:
    """Return the reasons for `verdict`, each followed by its command's output."""
    check_kinds = (ReasonKind.FAILURE, ReasonKind.NO_CHECK)
    return "\n\n".join(
        f"{reason.text}\n{format_command_record(reason.record)}" if reason.record else reason.text
        for reason in verdict.reasons
        if not checks_only or reason.record or reason.kind in check_kinds
    )


def format_command_record(record: CommandRecord) -> str:
    exit_status = "timed out" if record.timed_out else f"exit code {record.exit_code}"
    label = " ".join(dict.fromkeys((record.kind, record.name)))
    return wrap_untrusted_text(label, f"$ {record.command}\n{record.output}[{exit_status}]")


def format_findings(heading: str, findings: Iterable[Finding]) -> str:
    text = "\n\n".join(map(_format_finding, findings))
    return f"{heading}:\n{wrap_untrusted_text('findings', text)}" if text else ""


def _format_finding(finding: Finding) -> str:
    status = "no reproduction" if finding.status == "opinion" else finding.status
    label = f"{finding.id} ({finding.severity}, {status})"
    lines = [f"{label} {finding.path}:{finding.line}: {finding.title}", finding.detail]
    if finding.suggestion is not None:
        lines.append(f"Suggested line: {finding.suggestion}")
    if finding.reproduction_script:
        lines.append(f"Reproduction: {finding.reproduction_script}")
    return "\n".join(filter(None, (*lines, finding.note)))


def format_files_section(heading: str, files: Mapping[str, str]) -> str:
    sections = "".join(f"\n\n## {path}\n\n{text.strip()}" for path, text in files.items())
    return f"# {heading}{sections}" if files else ""
