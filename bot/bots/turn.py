"""Runs one turn of a bot's coordinator, which replies to the queued messages."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bot.agents.loop import Conversation, summarize_transcript
from bot.agents.prompts import render_prompt
from bot.agents.tools.base import Tool, needs_approval
from bot.agents.transcript import (
    CONVERSATION_EVENT_TYPES,
    ConversationStarted,
    MessageAdded,
    Transcript,
    get_reply_text,
)
from bot.bots import prompts
from bot.bots.auto_pause import BUDGET_PAUSE_REASON, build_pause_events, build_turn_failure_events
from bot.bots.budget import BotBudgetExhausted, compute_next_midnight
from bot.bots.events import (
    ConversationReplaced,
    MessageQueued,
    MessageReceived,
    TurnEnded,
    TurnStarted,
    TurnSuspended,
)
from bot.bots.keys import parse_conversation_key
from bot.bots.state import Bot
from bot.bots.worker_sync import build_approval_notice, import_bot_events
from bot.cancellation import CancellationError, CancellationToken
from bot.config.settings import Config
from bot.engine.agent_session import require_approval
from bot.engine.budget.tracker import BudgetTracker, list_billed_usage
from bot.engine.report import ApprovalRequest
from bot.engine.run import get_run
from bot.engine.run_context import RunServices
from bot.errors import PauseSuspension, ProofbotError, Suspension
from bot.journal.journal import Event, Journal, ScopedLog
from bot.journal.store import DatabaseError, Store, WriteConflict
from bot.masking import mask_secrets
from bot.model.protocol import Json, ModelReply, ModelRequest

# Above this size, the next turn starts a new conversation in a new journal.
MAX_CONVERSATION_TOKENS = 60_000
# A transcript up to this size is copied verbatim, which saves a model call.
MAX_VERBATIM_CHARS = 12_000


@dataclass(frozen=True)
class TurnContext:
    """The dependencies of a turn. `config` includes the bot's model and permissions."""

    services: RunServices
    config: Config
    system_prompt: str
    tools: Sequence[Tool]


class BotTurn:
    """Starts a turn for all queued messages, or continues a suspended or interrupted turn."""

    def __init__(
        self, bot: Bot, open_store: Callable[[str], Store], cancel: CancellationToken
    ) -> None:
        if bot.active_turn is None and (pending_messages := bot.pending_messages):
            bot.log.append_events(
                TurnStarted(pending_messages[0].sequence - 1, pending_messages[-1].sequence)
            )
        self.bot = bot
        self.cancel = cancel
        self._start_entry = bot.active_turn
        self._open_store = open_store
        self.messages = bot.list_turn_messages(self._start_entry.event) if self._start_entry else []
        self.log = self._open_conversation_log()

    @property
    def is_quiet(self) -> bool:
        return all(message.is_quiet for message in self.messages)

    @property
    def has_user_message(self) -> bool:
        return any(message.kind == "person" for message in self.messages)

    def run_turn(self, build_context: Callable[[], TurnContext]) -> None:
        """Run the turn and record its outcome. A reset cancels it, and nothing is recorded."""

        def cancel_on_reset(_run_id: str, event: Event) -> None:
            if isinstance(event, ConversationReplaced) and event.is_reset:
                self.cancel.request_cancellation()

        with self.bot.journal.register_listener(cancel_on_reset):
            events = self._run_and_collect_events(build_context) if self.bot.active_turn else []
        if events and self.bot.active_turn == self._start_entry:
            self.bot.log.append_events(*events)

    def _run_and_collect_events(self, build_context: Callable[[], TurnContext]) -> list[Event]:
        initial_sequence = self.bot.journal.last_sequence
        try:
            answer = self._run_agent_loop(build_context())
        except CancellationError:
            return []
        except Suspension as suspension:
            return self._build_suspension_events(suspension)
        except WriteConflict, DatabaseError:
            raise
        except ProofbotError as error:
            return self._build_failure_events(mask_secrets(str(error)))
        finally:
            # Persist a tool's effects before the record that the tool completed.
            if self.bot.journal.last_sequence > initial_sequence:
                self.bot.journal.store.flush_writes()
            self.log.journal.store.flush_writes()
        replies = [MessageQueued(mask_secrets(answer))] if answer and not self.is_quiet else []
        return [TurnEnded(cost_usd=self._compute_cost_usd()), *replies]

    def _run_agent_loop(self, context: TurnContext) -> str:
        tools = [tool.definition for tool in context.tools]
        expected_start = ConversationStarted(context.config.model, context.system_prompt, tools, [])
        import_bot_events(self.bot, get_run(self.log.journal, self.log.run_id))
        if not self._find_start_sequence():
            self._replace_stale_conversation(expected_start, context)
        if self.log.find_last_event(ConversationStarted) is None:
            replacement = (
                self.bot.log.find_last_event(ConversationReplaced) or ConversationReplaced()
            )
            initial_messages = prompts.build_initial_messages(self.bot, replacement.summary)
            Conversation.record_start(
                self.log, copy.replace(expected_start, initial_messages=initial_messages)
            )
        with _TurnLoopHooks(self.log, context, self.cancel, self._compute_cost_usd) as hooks:
            conversation = Conversation(self.log, hooks, context.tools)
            added_causes = {event.cause for event in self.log.list_events(MessageAdded)}
            for message in self.messages:
                if _build_message_cause(message) not in added_causes:
                    conversation.add_message(
                        MessageAdded(
                            prompts.format_received_message(message), _build_message_cause(message)
                        )
                    )
            conversation.run_turn()
        return get_reply_text(reply) if (reply := conversation.transcript.last_reply) else ""

    def _replace_stale_conversation(
        self, expected_start: ConversationStarted, context: TurnContext
    ) -> None:
        """Start a new conversation if this one is too long or differs from `expected_start`.

        A transcript cannot be edited, so a changed prompt, model or tool requires a new one.
        """
        start_event = self.log.find_last_event(ConversationStarted)
        if start_event is None:
            return
        transcript = Transcript.from_events(self.log.list_events(*CONVERSATION_EVENT_TYPES))
        is_short = transcript.prompt_tokens <= MAX_CONVERSATION_TOKENS
        if is_short and copy.replace(start_event, initial_messages=[]) == expected_start:
            return
        replacement = ConversationReplaced(transcript.format_text())
        if len(replacement.summary) > MAX_VERBATIM_CHARS:
            request = ModelRequest(expected_start.model, render_prompt("bot-summary"), (), ())
            with _TurnLoopHooks(self.log, context, self.cancel, self._compute_cost_usd) as hooks:
                summary_event = summarize_transcript(transcript, request, hooks)
            replacement = ConversationReplaced(
                summary_event.summary, cost_usd=summary_event.reply.usage.cost_usd
            )
        self.cancel.raise_if_cancelled()
        self.bot.log.append_events(replacement)
        self.log = self._open_conversation_log()

    def _build_suspension_events(self, suspension: Suspension) -> list[Event]:
        reason = str(suspension)
        for request in get_run(self.log.journal, self.log.run_id).open_input_requests:
            if request.kind == "approval":
                approval_request = ApprovalRequest(request.id, request.text)
                return [
                    TurnSuspended(reason, approval_request=approval_request),
                    build_approval_notice(self.bot.name, approval_request),
                ]
        event = TurnSuspended(reason, suspension.resume_at or compute_next_midnight())
        waiting_text = f"It waits for: {reason}"
        notices: list[Event] = []
        if isinstance(suspension, PauseSuspension):
            notices = build_pause_events(self.bot, waiting_text)
        elif isinstance(suspension, BotBudgetExhausted):
            notices = build_pause_events(self.bot, BUDGET_PAUSE_REASON)
        log = self.bot.log
        is_first_suspension = log.get_last_sequence(TurnSuspended) < log.get_last_sequence(
            TurnStarted
        )
        if self.has_user_message and is_first_suspension and not notices:
            notices = [MessageQueued(f"{self.bot.name} cannot answer yet. {waiting_text}")]
        return [event, *notices]

    def _build_failure_events(self, error: str) -> list[Event]:
        notices = (
            [MessageQueued(f"{self.bot.name} could not answer: {error}")]
            if self.has_user_message
            else []
        )
        return [
            TurnEnded(error, self._compute_cost_usd()),
            *notices,
            *build_turn_failure_events(self.bot, error),
        ]

    def _open_conversation_log(self) -> ScopedLog:
        return ScopedLog(
            Journal(self._open_store(self.bot.conversation_key)), self.bot.conversation_key
        )

    def _find_start_sequence(self) -> int:
        """Return the sequence number of this turn's first message in the conversation, or 0."""
        causes = set(map(_build_message_cause, self.messages))
        return next(
            (
                entry.sequence
                for entry in self.log.list_entries(MessageAdded)
                if entry.event.cause in causes
            ),
            0,
        )

    def _compute_cost_usd(self) -> float:
        start_sequence = self._find_start_sequence() or math.inf
        billed_usage = list_billed_usage(self.log.journal, self.log.run_id)
        return sum(
            usage.cost_usd for entry, usage in billed_usage if entry.sequence > start_sequence
        )


def _build_message_cause(message: MessageReceived) -> str:
    return f"message/{message.id}"


class _TurnLoopHooks:
    """Agent loop hooks that apply the run budget to each turn, not to the whole conversation."""

    def __init__(
        self,
        log: ScopedLog,
        context: TurnContext,
        cancel: CancellationToken,
        compute_cost_usd: Callable[[], float],
    ) -> None:
        self._log = log
        self._turn_context = context
        self._cancel = cancel
        self._compute_cost_usd = compute_cost_usd
        budget = context.config.budget
        operator_limit = context.services.operator_limit
        self._limit_usd = min(budget.run_usd, (operator_limit or budget).run_usd)
        self._budget_tracker = BudgetTracker(
            log,
            copy.replace(budget, run_usd=math.inf),
            context.services.ledger,
            (f"bot {parse_conversation_key(log.run_id)}", None),
            operator_limit and copy.replace(operator_limit, run_usd=math.inf),
        )

    def __enter__(self) -> _TurnLoopHooks:
        return self

    def __exit__(self, *_: object) -> None:
        self._budget_tracker.release_reservations()

    def request_reply(self, request: ModelRequest) -> ModelReply:
        if self._compute_cost_usd() >= self._limit_usd:
            raise ProofbotError(f"The turn reached its limit of ${self._limit_usd:g} (`runUsd`).")
        return self._budget_tracker.request_reply(
            self._turn_context.services.model, request, self._log, self._cancel
        )

    def authorize_tool_call(self, tool: Tool, call: Json) -> None:
        self._cancel.raise_if_cancelled()
        if needs_approval(tool, self._turn_context.config.permissions, ()):
            require_approval(self._log, call)

    def capture_snapshot(self) -> None:
        """Do nothing, because a coordinator cannot change the repository's files."""

    def list_pending_user_messages(self) -> Sequence[MessageAdded]:
        """Return no messages: those that arrive during a turn wait for the next turn."""
        return ()
