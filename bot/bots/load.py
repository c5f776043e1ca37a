"""Loads and validates a bot's definition file."""

import re
from collections.abc import Iterable
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from cronsim import CronSimError

from bot.bots.definition import BOT_NAME_PATTERN, BOTS_DIRECTORY, BotDefinition
from bot.bots.events import DefinitionLoaded
from bot.bots.timers import compute_next_cron_time, parse_iso_timestamp
from bot.config.load import build_config, read_config_document
from bot.document.diagnostics import (
    Diagnostic,
    DiagnosticCollector,
    InvalidDocumentError,
    build_document_error,
    quote_text,
)
from bot.document.file_source import FileSource
from bot.document.reader import MAX_DOCUMENT_READ_BYTES, parse_document
from bot.document.schema import validate_against_schema
from bot.document.value import DocumentValue
from bot.recipe.catalog import SourceFile, list_recipe_names
from bot.recipe.model_ids import resolve_model_id

SCHEMA_PATH = Path(__file__).with_name("bot.schema.json")
# The labels `proofbot:review` and `proofbot:watching` have other meanings.
RESERVED_NAMES = ("review", "watching")
BOT_NAME_REQUIREMENTS = (
    "up to 40 lower-case letters, digits and hyphens, and neither review nor watching"
)


def is_bot_name(name: str) -> bool:
    return bool(re.fullmatch(BOT_NAME_PATTERN, name)) and name not in RESERVED_NAMES


def list_bot_files(files: FileSource) -> dict[str, str]:
    """Return the bot name for each definition file's path, including invalid names."""
    paths = (path for path in files.list_files(BOTS_DIRECTORY) if path.endswith((".yml", ".yaml")))
    return {path: path.removeprefix(f"{BOTS_DIRECTORY}/").rpartition(".")[0] for path in paths}


def list_bot_names(files: FileSource) -> list[str]:
    return sorted(filter(is_bot_name, set(list_bot_files(files).values())))


def find_bot_file(name: str, files: FileSource) -> SourceFile | None:
    for path in (f"{BOTS_DIRECTORY}/{name}.yml", f"{BOTS_DIRECTORY}/{name}.yaml"):
        if (content := files.read_file(path, MAX_DOCUMENT_READ_BYTES)) is not None:
            return SourceFile(path, content)
    return None


def load_definition(source: SourceFile, files: FileSource) -> BotDefinition:
    """Parse `source`. Raises InvalidDocumentError with all of its errors."""
    diagnostics = DiagnosticCollector()
    root = _parse_bot_file(source, files, diagnostics)
    diagnostics.raise_if_errors()
    return msgspec.convert(root.to_builtins(), BotDefinition, strict=False)


def load_definition_event(
    name: str, files: FileSource, last_valid_definition: BotDefinition | None
) -> DefinitionLoaded:
    """Load the bot `name`. If its file is invalid, return the error and `last_valid_definition`."""
    source = find_bot_file(name, files)
    try:
        return DefinitionLoaded(load_definition(source, files) if source else None)
    except InvalidDocumentError as error:
        return DefinitionLoaded(last_valid_definition, str(error))


def validate_bot_file(path: str, files: FileSource) -> list[Diagnostic]:
    diagnostics = DiagnosticCollector()
    name = list_bot_files(files)[path]
    if not is_bot_name(name):
        diagnostics.add_error(
            DocumentValue(path, 1), f"a bot's name must be {BOT_NAME_REQUIREMENTS}"
        )
    elif (active_file := find_bot_file(name, files)) and active_file.path != path:
        diagnostics.add_error(
            DocumentValue(path, 1), f"{active_file.path} exists too; keep one of them"
        )
    _parse_bot_file(
        SourceFile(path, files.read_file(path, MAX_DOCUMENT_READ_BYTES) or b""), files, diagnostics
    )
    return diagnostics.list_diagnostics()


def _parse_bot_file(
    source: SourceFile, files: FileSource, diagnostics: DiagnosticCollector
) -> DocumentValue:
    with diagnostics.collect_errors():
        root = parse_document(source.path, source.content)
        if not root:
            raise build_document_error(root, "a bot needs 'description': what the bot is for")
        validate_against_schema(root, SCHEMA_PATH, diagnostics, strict_keys=True)
        _validate_recipes_and_model(root, files, diagnostics)
        _validate_goals(root, diagnostics)
        _validate_timezone(root["checkIns"]["timezone"], diagnostics)
        _validate_unique_ids(root["schedules"].elements, diagnostics)
        for schedule in root["schedules"].elements:
            _validate_schedule(schedule, diagnostics)
        return root
    return DocumentValue(source.path, 1)


def _validate_recipes_and_model(
    root: DocumentValue, files: FileSource, diagnostics: DiagnosticCollector
) -> None:
    recipe_names = list_recipe_names(files) if root["recipes"] else []
    for recipe in (
        element for element in root["recipes"].elements if element.text not in recipe_names
    ):
        diagnostics.add_error(
            recipe, f"there is no recipe {quote_text(recipe.text)}", (recipe.text, recipe_names)
        )
    if model := root["model"]:
        # The config's own errors are reported when the config is loaded.
        config = build_config(
            read_config_document(files, DiagnosticCollector()), DiagnosticCollector()
        )
        if resolve_model_id(model.text, config) is None:
            diagnostics.add_error(
                model, f"{quote_text(model.text)} needs an entry in the config's 'models'"
            )


def _validate_goals(root: DocumentValue, diagnostics: DiagnosticCollector) -> None:
    goals = root["goals"].elements
    _validate_unique_ids(goals, diagnostics)
    for goal in goals:
        _validate_unique_ids(goal["milestones"].elements, diagnostics)
    enabled_by_key = {
        "heartbeat": root["heartbeat"].get_or_default("off") != "off",
        "checkIns": any(
            root["checkIns"][period].get_or_default(False)
            for period in ("daily", "weekly", "monthly")
        ),
    }
    for key in (key for key, is_enabled in enabled_by_key.items() if is_enabled and not goals):
        diagnostics.add_error(
            root[key].key_location, f"'{key}' needs at least one goal under 'goals'"
        )


def _validate_unique_ids(items: Iterable[DocumentValue], diagnostics: DiagnosticCollector) -> None:
    line_by_id: dict[str, int] = {}
    for id_value in (item["id"] for item in items if item["id"]):
        if id_value.text in line_by_id:
            diagnostics.add_error(
                id_value,
                f"the id {quote_text(id_value.text)} is already used "
                f"on line {line_by_id[id_value.text]}",
            )
        line_by_id[id_value.text] = id_value.line


def _validate_schedule(schedule: DocumentValue, diagnostics: DiagnosticCollector) -> None:
    if sum(key in schedule.entries for key in ("cron", "every", "at")) != 1:
        diagnostics.add_error(schedule, "a schedule needs exactly one of 'cron', 'every' and 'at'")
    _validate_timezone(schedule["timezone"], diagnostics)
    if cron := schedule["cron"]:
        try:
            if compute_next_cron_time(cron.text, "UTC", 0) is None:
                diagnostics.add_error(cron, "'cron' never matches any date")
        except CronSimError as error:
            diagnostics.add_error(cron, f"'cron' is not valid: {str(error).lower()}")
    if at := schedule["at"]:
        try:
            parse_iso_timestamp(at.text, "UTC")
        except ValueError, OverflowError:
            diagnostics.add_error(
                at, f"'at' must be like 2027-03-01T09:00, but is {quote_text(at.text)}"
            )


def _validate_timezone(timezone: DocumentValue, diagnostics: DiagnosticCollector) -> None:
    try:
        ZoneInfo(timezone.text or "UTC")
    except ZoneInfoNotFoundError, ValueError, OSError:
        diagnostics.add_error(
            timezone, f"{quote_text(timezone.text)} is not a time zone; use one like Europe/Paris"
        )
