"""The run behind `proofbot new`: one agent step that submits a recipe, which is then saved."""

import copy
import re
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec

from bot.agents.tools.base import Tool, ToolError, ToolResult, build_typed_tool
from bot.agents.transcript import ToolCompleted
from bot.config.load import build_config, read_config_document
from bot.document.diagnostics import DiagnosticCollector
from bot.document.file_source import DirectoryFiles
from bot.engine.node_context import NodeContext, NodeFailed, NoPullRequest
from bot.engine.run import Run
from bot.errors import InputError
from bot.recipe.agent import Agent
from bot.recipe.builder import RECIPE_WRITER_AGENT
from bot.recipe.catalog import SourceFile, list_recipe_names, load_agent
from bot.recipe.inputs import is_builtin_input
from bot.recipe.load import compile_recipe, validate_recipe
from bot.recipe.model_ids import resolve_model_id
from bot.recipe.nodes import InputSpec, Recipe, StepNode, TemplateReference
from bot.recipe.plan import Plan

SUBMIT_TOOL_NAME = "submit_recipe"
DESCRIPTION_INPUT = "description"
RECIPES_DIRECTORY = ".github/proofbot/recipes"
MAX_SUBMIT_ATTEMPTS = 5
_FILE_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9-]{0,59}")


class SubmitRecipeArguments(msgspec.Struct, frozen=True):
    """Submit the complete recipe as YAML. Validation errors are returned to you.

    Its `name` becomes the file name, so use only lower-case letters, digits and hyphens.
    """

    recipe: str


class AcceptedRecipe(msgspec.Struct, frozen=True):
    """A submitted recipe that passed validation. `command` is the command line that runs it."""

    path: str
    text: str
    command: str


def build_authoring_plan(files: DirectoryFiles) -> Plan:
    diagnostics = DiagnosticCollector()
    config = build_config(read_config_document(files, diagnostics), diagnostics)
    diagnostics.raise_if_errors()
    agent = load_agent(RECIPE_WRITER_AGENT, files)
    model_name = agent.model or config.model
    model = resolve_model_id(model_name, config)
    if model is None:
        raise InputError(f"The model {model_name!r} needs an entry under `models` in the config.")
    prompt = (
        "Write a recipe for this:\n\n",
        TemplateReference("input", DESCRIPTION_INPUT),
        f"\n\nYou must submit it with {SUBMIT_TOOL_NAME}. "
        "To ask a question first, use send_message with `warning`.",
    )
    step = StepNode(id="write", agent=agent.name, prompt=prompt, model=model, effort=agent.effort)
    recipe = Recipe("new", (step,), inputs={DESCRIPTION_INPUT: InputSpec(type="prompt")})
    # Setup is skipped, because the agent only reads.
    return Plan(recipe, copy.replace(config, setup=()), {agent.name: agent})


def find_accepted_recipe(run: Run) -> AcceptedRecipe | None:
    for entry in reversed(run.journal.list_entries(ToolCompleted, run_id=run.id)):
        if entry.event.tool_name == SUBMIT_TOOL_NAME and entry.event.data:
            return msgspec.convert(entry.event.data, AcceptedRecipe)
    return None


class RecipeAuthoringIntegration(NoPullRequest):
    def build_tools(self, node_context: NodeContext, agent: Agent) -> Sequence[Tool]:
        return [
            build_typed_tool(
                SUBMIT_TOOL_NAME, SubmitRecipeArguments, None, partial(_submit_recipe, node_context)
            )
        ]

    def push_changes(self, node_context: NodeContext) -> None:
        recipe = find_accepted_recipe(node_context.run)
        if recipe is None:
            raise NodeFailed("The agent submitted no recipe. Describe it in more detail.")
        file = Path(node_context.run.start_event.origin.checkout_path, recipe.path)
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with file.open("xb") as output:
                output.write(recipe.text.encode())
        except FileExistsError as error:
            if file.read_bytes() != recipe.text.encode():
                raise NodeFailed(f"{recipe.path} already exists. Move it, then `retry`.") from error


def _submit_recipe(node_context: NodeContext, arguments: SubmitRecipeArguments) -> ToolResult:
    files = DirectoryFiles(Path(node_context.run.start_event.origin.checkout_path))
    text = f"{arguments.recipe.rstrip()}\n"
    source = SourceFile("recipe.yaml", text.encode())
    attempt_count = 1 + sum(
        event.tool_name == SUBMIT_TOOL_NAME for event in node_context.log.list_events(ToolCompleted)
    )
    # A warning is usually a misspelled key, but may be intended, so it is returned only once.
    diagnostics = validate_recipe(source, files)
    errors = [
        str(diagnostic)
        for diagnostic in diagnostics
        if not diagnostic.is_warning or (attempt_count, diagnostic.file) == (1, source.path)
    ]
    if not errors:
        recipe = compile_recipe(source, files).recipe
        if _FILE_NAME_PATTERN.fullmatch(recipe.name) and recipe.name not in list_recipe_names(
            files
        ):
            accepted_recipe = AcceptedRecipe(
                f"{RECIPES_DIRECTORY}/{recipe.name}.yaml", text, _format_run_command(recipe)
            )
            return ToolResult(
                "The recipe is valid.", ends_turn=True, data=msgspec.to_builtins(accepted_recipe)
            )
        errors = [
            f"The name {recipe.name!r} is in use or is not a valid file name. Choose another."
        ]
    if attempt_count >= MAX_SUBMIT_ATTEMPTS:
        raise NodeFailed(
            "\n".join([f"The recipe is still not valid after {attempt_count} attempts:", *errors])
        )
    raise ToolError("\n".join(errors))


def _format_run_command(recipe: Recipe) -> str:
    placeholders = (
        f"{shlex.quote(name)}=..."
        for name, spec in recipe.inputs.items()
        if spec.default is None and not is_builtin_input(name, recipe.inputs)
    )
    return " ".join(["proofbot run", recipe.name, *placeholders])
