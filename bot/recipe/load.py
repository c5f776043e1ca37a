"""Compilation of a recipe, with its agents and the config, into a `Plan`."""

from copy import replace

from bot.config.load import build_config, read_config_document
from bot.document.diagnostics import Diagnostic, DiagnosticCollector, InvalidDocumentError
from bot.document.file_source import FileSource
from bot.recipe.builder import RecipeBuilder
from bot.recipe.catalog import SourceFile, find_recipe
from bot.recipe.guidance import load_guidance, load_review_guidance
from bot.recipe.plan import Plan
from bot.recipe.tree import RecipeTree


def load_plan(recipe: str, files: FileSource, *, from_disk: bool = False) -> Plan:
    """Return the plan for `recipe`: a name, `bundled://NAME` or a path.

    `from_disk` allows a path outside the repository, so only the CLI may set it. Raises
    `UnknownRecipeError` or `InvalidDocumentError`.
    """
    plan = compile_recipe(find_recipe(recipe, files, from_disk=from_disk), files, strict=True)
    if not plan.needs_model:
        return plan
    return replace(plan, guidance=load_guidance(files), review_guidance=load_review_guidance(files))


def compile_recipe(source: SourceFile, files: FileSource, *, strict: bool = False) -> Plan:
    """Return the plan for `source` without guidance, or raise `InvalidDocumentError`."""
    return _compile_plan(source, files, DiagnosticCollector(), strict)


def validate_recipe(source: SourceFile, files: FileSource) -> list[Diagnostic]:
    """Return the diagnostics for `source`, its includes, its agents and the config."""
    diagnostics = DiagnosticCollector()
    try:
        _compile_plan(source, files, diagnostics, strict=False)
    except InvalidDocumentError as error:
        return error.diagnostics
    return diagnostics.list_diagnostics()


def _compile_plan(
    source: SourceFile, files: FileSource, diagnostics: DiagnosticCollector, strict: bool
) -> Plan:
    config = build_config(read_config_document(files, diagnostics), diagnostics)
    with diagnostics.collect_errors():
        tree = RecipeTree(source, files, diagnostics)
        builder = RecipeBuilder(tree, config, files, diagnostics, strict=strict)
        plan = Plan(builder.build_recipe(), config, builder.agents)
    diagnostics.raise_if_errors()
    return plan
