"""Builds the tools and the system prompt of a bot's coordinator agent."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import count
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

from bot.agents.prompts import render_prompt
from bot.agents.tools.base import Tool
from bot.agents.tools.files import build_read_tools
from bot.agents.transcript import ToolCompleted
from bot.bots.commands import build_worker_control
from bot.bots.definition import BOTS_DIRECTORY
from bot.bots.events import DefinitionLoaded, DefinitionProposed, MessageQueued, WorkerStarted
from bot.bots.files import BotWorkspace
from bot.bots.host import BotHost, BranchHead, open_setup_runner
from bot.bots.keys import build_worker_key
from bot.bots.load import find_bot_file, load_definition
from bot.bots.memory import BotMemory
from bot.bots.memory_tools import MemoryTools, build_text_tool
from bot.bots.prompts import build_system_prompt, format_bullet_list, format_goals_and_workers
from bot.bots.turn import BotTurn, TurnContext
from bot.bots.worker_sync import build_worker_report
from bot.document.reader import parse_document
from bot.engine.control import ControlAction
from bot.engine.events import RunStarted
from bot.engine.run import get_run
from bot.errors import InputError
from bot.git.commits import CommitBuilder
from bot.journal.journal import compute_blob_digest
from bot.masking import mask_secrets
from bot.recipe.catalog import SourceFile, find_recipe, list_bundled_recipe_names
from bot.recipe.guidance import load_guidance
from bot.recipe.inputs import is_builtin_input
from bot.recipe.load import load_plan
from bot.recipe.plan import Plan
from bot.sandbox.command import CommandResult, SandboxCommand
from bot.workspace.checkout import Checkout

MAX_TASK_CHARS = 160

MessageText = Annotated[str, Meta(min_length=1, max_length=20_000)]


class DelegateArguments(Struct):
    """Start a worker, which runs `recipe` on the default branch. Its report starts a new turn."""

    recipe: str
    inputs: dict[str, str | int | bool] = {}


class InspectWorkerArguments(Struct):
    """Show the status of `worker`. If it is empty, show your measurements and recent workers."""

    worker: str = ""


class SteerWorkerArguments(Struct):
    """Send `text` to `worker`, to answer its question or to redirect it while it runs."""

    worker: str
    text: MessageText


class CancelWorkerArguments(Struct):
    """Cancel `worker`. Its commits stay on its branch."""

    worker: str


class ProposeArguments(Struct):
    """Propose a change to your definition file. It takes effect when a maintainer merges it.

    `definition` is the complete new file, as YAML. Validation errors are returned to you.
    """

    reason: MessageText
    definition: Annotated[str, Meta(max_length=100_000)]


class SendMessageArguments(Struct):
    """Post `message` in the thread now, even in a turn whose reply is not posted."""

    message: MessageText


class Coordinator:
    """The coordinator's tools. They are idempotent, so a call can be replayed after a crash."""

    def __init__(self, host: BotHost, turn: BotTurn, exit_stack: ExitStack) -> None:
        self._host = host
        self._turn = turn
        self._bot = turn.bot
        self._exit_stack = exit_stack

    def build_turn_context(self) -> TurnContext:
        bot = self._bot
        files = self._host.get_files()
        self._host.resources.model.validate_credentials()
        self._host.resources.model.preload_sdk()
        system_prompt = build_system_prompt(
            bot, self._definition_path, dict(self._describe_recipes()), load_guidance(files)
        )
        services = self._host.build_services(bot, "turn")
        return TurnContext(
            services, self._host.load_bot_config(bot), system_prompt, self._build_tools()
        )

    def _build_tools(self) -> list[Tool]:
        journal = self._bot.journal
        loaders = (lambda: BotMemory.from_journal(journal), lambda: BotWorkspace(journal))
        return [
            *build_read_tools(self._run_read_command),
            *self._host.build_tools(),
            *MemoryTools(journal, self._bot.name, *loaders).build_tools(),
            build_text_tool("delegate", DelegateArguments, None, self._delegate_task),
            build_text_tool("inspect_worker", InspectWorkerArguments, None, self._inspect_worker),
            build_text_tool("steer_worker", SteerWorkerArguments, None, self._steer_worker),
            build_text_tool("cancel_worker", CancelWorkerArguments, None, self._cancel_worker),
            build_text_tool("propose", ProposeArguments, "write", self._propose_definition),
            build_text_tool("send_message", SendMessageArguments, None, self._send_message),
        ]

    @property
    def _definition_path(self) -> str:
        source = find_bot_file(self._bot.name, self._host.get_files())
        return source.path if source else f"{BOTS_DIRECTORY}/{self._bot.name}.yml"

    @property
    def _allowed_recipes(self) -> tuple[str, ...]:
        recipes = self._bot.definition.recipes
        return tuple(list_bundled_recipe_names()) if recipes is None else recipes

    def _describe_recipes(self) -> Iterator[tuple[str, str]]:
        """Yield the signature and description of each allowed recipe that can be parsed."""
        files = self._host.get_files()
        for name in self._allowed_recipes:
            with suppress(InputError):
                root = parse_document(*astuple(find_recipe(name, files)))
                inputs = [
                    input_name
                    for input_name in root["inputs"].entries
                    if not is_builtin_input(input_name, {})
                ]
                yield f"{name}({', '.join(inputs)})", " ".join(root["description"].text.split())

    @cached_property
    def _checkout(self) -> Checkout:
        """A checkout of the default branch, without setup, because the coordinator only reads."""
        host = self._host
        branch_head = self._host.fetch_branch_head()
        config = copy.replace(host.load_bot_config(self._bot), setup=(), tools=(), services=())
        setup_runner = self._exit_stack.enter_context(
            open_setup_runner(host.build_services(self._bot, "turn"), config, branch_head)
        )
        return setup_runner.prepare_checkout(branch_head.snapshot, self._turn.cancel).checkout

    def _run_read_command(self, command: SandboxCommand) -> CommandResult:
        return self._checkout.run_command(command, self._turn.cancel)

    def _delegate_task(self, arguments: DelegateArguments) -> str:
        bot = self._bot
        digest = self._compute_call_digest()
        run_id = next((worker.id for worker in bot.workers if worker.id.endswith(digest)), None)
        if run_id is None:
            inputs = {name: _format_input_value(value) for name, value in arguments.inputs.items()}
            plan = self._build_worker_plan(arguments.recipe, inputs)
            self._turn.log.journal.store.flush_writes()
            run_id = self._start_worker(digest, plan, inputs)
            task = mask_secrets(" ".join(" ".join(inputs.values()).split()))[:MAX_TASK_CHARS]
            bot.journal.append_events(
                WorkerStarted(arguments.recipe, task, self._turn.is_quiet), run_id=run_id
            )
        return f"Worker {run_id} has started. Its report will start a new turn."

    def _compute_call_digest(self) -> str:
        """Return a digest that identifies the current tool call, also when it is replayed."""
        log = self._turn.log
        created_at = self._bot.log.list_entries(DefinitionLoaded)[0].timestamp
        call_index = len(log.list_entries(ToolCompleted))
        call_key = f"{self._host.repository}/{created_at}/{log.run_id}/{call_index}"
        return compute_blob_digest(call_key.encode())[:8]

    def _build_worker_plan(self, recipe: str, inputs: dict[str, str]) -> Plan:
        """Return the plan for `recipe`, or raise InputError if the bot may not start it now."""
        bot = self._bot
        definition = self._bot.definition
        if recipe not in self._allowed_recipes:
            raise InputError(
                f"Your workers may run only: {', '.join(self._allowed_recipes) or 'nothing'}."
            )
        if bot.active_pause and not self._turn.has_user_message:
            raise InputError(
                f"You are paused, so you may start a worker only at a user's request. "
                f"{bot.active_pause.reason}"
            )
        running_ids = [worker.id for worker in bot.active_workers if worker.status != "waiting"]
        if len(running_ids) >= definition.max_workers:
            raise InputError(
                f"The concurrency limit is reached (`maxWorkers` is {definition.max_workers}). "
                f"Wait for one of {', '.join(running_ids)}."
            )
        self._host.fetch_branch_head()
        plan = load_plan(recipe, self._host.get_files())
        if builtin_inputs := [
            name for name in inputs if is_builtin_input(name, plan.recipe.inputs)
        ]:
            raise InputError(f"Omit {', '.join(builtin_inputs)} from `inputs`: set by the runtime.")
        config = copy.replace(
            plan.config, permissions=definition.permissions or plan.config.permissions
        )
        rules = (
            definition.rules
            and f"The bot's rules also apply to you:\n\n{format_bullet_list(definition.rules)}"
        )
        worker_guidance = {
            self._definition_path: render_prompt("bot-worker", bot=bot.name, rules=rules or "")
        }
        return copy.replace(plan, config=config, guidance=plan.guidance | worker_guidance)

    def _start_worker(self, digest: str, plan: Plan, inputs: dict[str, str]) -> str:
        """Start a worker under the next free number, and return its run id.

        A killed process may already have started this worker, or another with the same number.
        """
        numbers = count(len(self._bot.workers) + 1)
        while True:
            run_id = f"{build_worker_key(self._bot.name, next(numbers))}-{digest}"
            started_run_ids = [
                entry.run_id
                for entry in self._host.load_worker_journal(run_id).list_entries(RunStarted)
            ]
            if not started_run_ids:
                self._host.start_worker(run_id, plan, inputs, self._bot.name)
            if not started_run_ids or run_id in started_run_ids:
                return run_id

    def _inspect_worker(self, arguments: InspectWorkerArguments) -> str:
        if not arguments.worker:
            return format_goals_and_workers(self._bot)
        worker_id = self._bot.get_worker(arguments.worker).id
        journal = self._host.load_worker_journal(worker_id)
        return (
            build_worker_report(get_run(journal, worker_id), []).text
            if journal.last_sequence
            else "The worker's journal was deleted."
        )

    def _steer_worker(self, arguments: SteerWorkerArguments) -> str:
        return self._send_control(arguments.worker, "tell", arguments.text)

    def _cancel_worker(self, arguments: CancelWorkerArguments) -> str:
        return self._send_control(arguments.worker, "cancel", "")

    def _send_control(self, worker_id: str, verb: ControlAction, text: str) -> str:
        self._bot.journal.append_batch(
            [build_worker_control(self._bot, worker_id, verb, text, self._bot.name)]
        )
        return f"Sent `{verb}` to the worker."

    def _propose_definition(self, arguments: ProposeArguments) -> str:
        bot = self._bot
        branch_head = self._host.fetch_branch_head()
        content = mask_secrets(f"{arguments.definition.rstrip()}\n").encode(errors="replace")
        source = SourceFile(self._definition_path, content)
        definition = load_definition(source, self._host.get_files())
        if definition.rules != bot.definition.rules:
            raise InputError("Only maintainers may change `rules`. Keep them unchanged.")
        if definition == bot.definition and not bot.definition_event.error:
            raise InputError("`definition` is identical to your current definition.")
        digest = compute_blob_digest(content + branch_head.snapshot.commit.encode())[:6]
        branch = f"proofbot/{bot.name}-change-{digest}"
        proposals = bot.log.list_events(DefinitionProposed)
        proposal = next((event for event in proposals if event.branch == branch), None)
        if proposal is None:
            location = self._publish_proposal(branch, source, branch_head, arguments.reason)
            proposal = DefinitionProposed(branch, location)
            notice = f"{bot.name} proposes a change to its definition. To approve, merge {location}"
            bot.log.append_events(proposal, MessageQueued(notice))
        return f"Proposed, and announced in the thread: {proposal.location}"

    def _publish_proposal(
        self, branch: str, source: SourceFile, branch_head: BranchHead, reason: str
    ) -> str:
        """Commit `source` on top of `branch_head` as `branch`, and return where to review it."""
        mirror = self._host.resources.open_mirror(self._host.repository)
        title = f"Change {self._bot.name}"
        blob = mirror.write_blob(source.content)
        tree = mirror.edit_tree(branch_head.snapshot.tree, {source.path.encode(): f"100644 {blob}"})
        commit = CommitBuilder(mirror, self._bot.conversation_key).create_commit(
            tree, [branch_head.snapshot.commit], f"{title}\n\n{reason}"
        )
        return self._host.propose_commit(branch, commit, branch_head, title, mask_secrets(reason))

    def _send_message(self, arguments: SendMessageArguments) -> str:
        self._bot.log.append_events(MessageQueued(mask_secrets(arguments.message)))
        return "Posted."


def _format_input_value(value: str | int | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
