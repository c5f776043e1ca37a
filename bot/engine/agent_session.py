"""Runs one agent's conversation within a step."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import replace
from functools import partial

from bot.agents.loop import Conversation
from bot.agents.tools.base import Tool, ToolError, ToolResult, find_blocking_pattern, needs_approval
from bot.agents.tools.compare import COMPARE_TOOL_NAME, build_compare_tool
from bot.agents.tools.files import build_read_tools, build_write_tools
from bot.agents.tools.mcp import open_mcp_tools
from bot.agents.tools.message import AgentMessage, build_message_tool, parse_agent_messages
from bot.agents.tools.shell import build_bash_tool
from bot.agents.transcript import ConversationStarted, MessageAdded, ToolCompleted, format_tool_call
from bot.engine.comparison import compare_with_base
from bot.engine.conditions import evaluate_condition
from bot.engine.events import NodeEnded, NodeOutcome, UserMessageSent, format_user_message_cause
from bot.engine.node_context import NodeContext, NodeFailed
from bot.engine.prompts import build_system_prompt
from bot.engine.user_input import request_input
from bot.errors import ProofbotError
from bot.git.snapshot import Snapshot
from bot.journal.journal import ScopedLog
from bot.model.protocol import Json, ModelReply, ModelRequest
from bot.recipe.nodes import CompletionSignal, StepNode

SIGNALS_BY_SEVERITY: Mapping[str, CompletionSignal] = frozendict(
    success="success", warning="need_input", error="error"
)

# Inspects a conversation that is about to end, and returns a message if it must continue.
type FollowUp = Callable[[AgentSession], MessageAdded | None]


def require_approval(log: ScopedLog, call: Json) -> None:
    """Raise PauseSuspension until a user decides on the tool `call`, and ToolError if denied."""
    key = f"call/{len(log.list_entries(ToolCompleted))}"
    if not request_input(log, key, "approval", format_tool_call(call)).granted:
        raise ToolError("A user denied this call. Do not attempt the same action by other means.")


class AgentSession:
    """Runs the conversation of a step's agent, and implements the agent loop's `LoopHooks`."""

    def __init__(
        self,
        node_context: NodeContext,
        step: StepNode,
        extra_tools: Sequence[Tool] = (),
        *,
        has_message_tool: bool = True,
    ) -> None:
        self.node_context = node_context
        self._step = step
        self._agent = node_context.run.plan.agents[step.agent]
        self._extra_tools = (
            [build_message_tool(), *extra_tools] if has_message_tool else extra_tools
        )
        results = reversed(node_context.log.list_events(ToolCompleted))
        if snapshot := next((result.snapshot for result in results if result.snapshot), None):
            node_context.workspace.reset_to_snapshot(snapshot)
        self._last_snapshot = node_context.workspace.snapshot

    def run_conversation(
        self,
        build_initial_messages: Callable[[], list[str]],
        *follow_ups: FollowUp,
        system_prompt: str = "",
    ) -> NodeOutcome:
        """Start or resume the conversation, and run it until no follow-up message remains.

        `system_prompt` replaces the one that describes a recipe's step.
        """
        log, step = self.node_context.log, self._step
        self.node_context.workspace.prepare_for_agent()
        with self._open_tools() as tools:
            if log.find_last_event(ConversationStarted) is None:
                system_prompt = system_prompt or build_system_prompt(self.node_context, self._agent)
                definitions = [tool.definition for tool in tools]
                start_event = ConversationStarted(
                    step.model, system_prompt, definitions, build_initial_messages(), step.effort
                )
                if not any(start_event.initial_messages):
                    raise NodeFailed("The step's `prompt` is empty after template substitution.")
                Conversation.record_start(log, start_event)
            conversation = Conversation(log, self, tools)
            while True:
                messages = parse_agent_messages(conversation.run_turn())
                last_message = messages[-1] if messages else None
                outcome = self._build_outcome(conversation.transcript.last_text)
                follow_up_message = self._find_follow_up(last_message, outcome, follow_ups)
                if follow_up_message is None:
                    return outcome
                conversation.add_message(follow_up_message)

    def count_messages(self, cause: str) -> int:
        messages = self.node_context.log.list_events(MessageAdded)
        return sum(message.cause == cause for message in messages)

    def request_reply(self, request: ModelRequest) -> ModelReply:
        node_context, step = self.node_context, self._step
        model, cancel = node_context.model, node_context.cancel
        if node_context.run.start_event.model_script:
            round_index = self._count_earlier_executions()
            request = replace(
                request, step_id=step.id, agent_name=step.agent, round_index=round_index
            )
            return model.generate_reply(request, cancel)
        return node_context.budget_tracker.request_reply(model, request, node_context.log, cancel)

    def authorize_tool_call(self, tool: Tool, call: Json) -> None:
        config = self.node_context.run.plan.config
        if tool.name in ("bash", COMPARE_TOOL_NAME):
            patterns = (*config.blocked_commands, *self._agent.blocked_commands)
            if pattern := find_blocking_pattern(str(call["input"].get("command")), patterns):
                raise ToolError(f"Not run: this repository blocks commands matching `{pattern}`.")
        if needs_approval(tool, config.permissions, self._agent.preapproved):
            require_approval(self.node_context.log, call)

    def capture_snapshot(self) -> Snapshot | None:
        previous_snapshot = self._last_snapshot
        self._last_snapshot = self.node_context.workspace.capture_snapshot(self.node_context.cancel)
        return None if self._last_snapshot == previous_snapshot else self._last_snapshot

    def list_pending_user_messages(self) -> list[MessageAdded]:
        """Return the user messages that this conversation has yet to receive.

        A message goes to every step that is running when it arrives, or else to the next steps.
        """
        log = self.node_context.log
        user_entries = self.node_context.run.log.list_entries(UserMessageSent)
        if not user_entries:
            return []
        # A delivery to an earlier attempt of this step was discarded with that conversation.
        delivered_causes = {
            entry.event.cause
            for entry in log.journal.list_entries(MessageAdded, run_id=log.run_id)
            if (entry.sequence < log.after_sequence) != (entry.path == log.path)
        }
        return [
            MessageAdded(f"{entry.event.author or 'The user'} says:\n\n{entry.event.text}", cause)
            for entry in user_entries
            if (cause := format_user_message_cause(entry.sequence)) not in delivered_causes
        ]

    def _count_earlier_executions(self) -> int:
        run = self.node_context.run
        return sum(
            entry.event.node_id == self._step.id and entry.event.outcome.status != "skipped"
            for entry in run.journal.list_entries(NodeEnded, run_id=run.id)
        )

    def _build_outcome(self, last_text: str) -> NodeOutcome:
        messages = [
            message
            for message in parse_agent_messages(self.node_context.log.list_events(ToolCompleted))
            if message.severity != "info"
        ]
        if not messages:
            return NodeOutcome(output=last_text)
        signal = SIGNALS_BY_SEVERITY[messages[-1].severity]
        if signal == "error":
            return NodeOutcome("failed", messages[-1].message, signal)
        return NodeOutcome(output=last_text or messages[-1].message, signal=signal)

    def _find_follow_up(
        self,
        agent_message: AgentMessage | None,
        outcome: NodeOutcome,
        follow_ups: Sequence[FollowUp],
    ) -> MessageAdded | None:
        """Return the message that continues the conversation, or None if it may end."""
        if outcome.is_failure:
            return None
        completion = self._step.completion
        is_question = agent_message is not None and agent_message.severity == "warning"
        is_complete = (
            (is_question or not agent_message)
            and completion
            and evaluate_condition(completion, self.node_context, outcome)
        )
        if agent_message and is_question and not is_complete:
            return self._request_answer(agent_message.message)
        if self._is_last_step() and (pending_messages := self.list_pending_user_messages()):
            return pending_messages[0]
        for follow_up in follow_ups:
            if message := follow_up(self):
                return message
        if completion and not agent_message and not is_complete:
            return self._request_answer(outcome.output or f"How should `{self._step.id}` continue?")
        return None

    def _request_answer(self, question: str) -> MessageAdded:
        key = f"question/{self.count_messages('answer')}"
        answer = request_input(self.node_context.log, key, "question", question)
        return MessageAdded(f"{answer.author or 'The user'} answers:\n\n{answer.text}", "answer")

    def _is_last_step(self) -> bool:
        nodes = self.node_context.nodes_by_id.values()
        steps = [node for node in nodes if isinstance(node, StepNode)]
        return not steps or steps[-1].id == self._step.id

    @contextmanager
    def _open_tools(self) -> Iterator[list[Tool]]:
        node_context, agent = self.node_context, self._agent
        workspace, cancel = node_context.workspace, node_context.cancel
        run_command = partial(workspace.run_command, cancel=cancel)
        run_read_only_command = partial(workspace.run_read_only_command, cancel=cancel)
        tools = [
            *([build_bash_tool(run_command)] if "shell" in agent.access else ()),
            build_compare_tool(partial(compare_with_base, node_context, agent)),
            *build_read_tools(run_read_only_command, agent.denied_paths),
            *build_write_tools(run_command, agent.denied_paths),
            *node_context.integration.build_tools(node_context, agent),
            *node_context.extra_tools(node_context, agent),
        ]
        tools = [tool for tool in tools if tool.access in (None, *agent.access)]
        with ExitStack() as exit_stack:
            if agent.mcp_servers:
                tools += self._start_mcp_tools(exit_stack)
            yield [*tools, *self._extra_tools]

    def _start_mcp_tools(self, exit_stack: ExitStack) -> list[Tool]:
        workspace, cancel = self.node_context.workspace, self.node_context.cancel

        def call_tool(tool: Tool, arguments: Json) -> ToolResult:
            workspace.prepare_checkout(cancel)
            return tool.handler(arguments)

        start_process = partial(workspace.start_process, cancel=cancel)
        try:
            tools = exit_stack.enter_context(
                open_mcp_tools(self._agent.mcp_servers, start_process, cancel)
            )
        except ProofbotError as error:
            raise NodeFailed(str(error)) from error
        return [replace(tool, handler=partial(call_tool, tool)) for tool in tools]
