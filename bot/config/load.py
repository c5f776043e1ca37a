"""Loading and validation of .github/proofbot.yml."""

import re
from pathlib import Path

from bot.config.environment_keys import parse_env, parse_services, parse_tools
from bot.config.patterns import compile_path_matcher
from bot.config.settings import (
    ALWAYS_PROTECTED_PATTERNS,
    BudgetConfig,
    Check,
    CiCheck,
    Config,
    TriggerConfig,
)
from bot.document.diagnostics import DiagnosticCollector, build_document_error, quote_text
from bot.document.file_source import FileSource, normalize_repository_path
from bot.document.reader import MAX_DOCUMENT_READ_BYTES, parse_document
from bot.document.schema import validate_against_schema
from bot.document.value import DocumentValue

CONFIG_PATH = ".github/proofbot.yml"
CONFIG_PATHS = (CONFIG_PATH, ".github/proofbot.yaml")
SCHEMA_PATH = Path(__file__).with_name("config.schema.json")


def load_config(files: FileSource) -> Config:
    """Return the config in `files`, or the defaults if its file is missing or empty.

    Raises `InvalidDocumentError` with all diagnostics if the file is invalid.
    """
    diagnostics = DiagnosticCollector()
    config = build_config(read_config_document(files, diagnostics), diagnostics)
    diagnostics.raise_if_errors()
    return config


def read_config_document(files: FileSource, diagnostics: DiagnosticCollector) -> DocumentValue:
    """Parse the config file, adding errors to `diagnostics` and making invalid values absent."""
    with diagnostics.collect_errors():
        contents = {path: files.read_file(path, MAX_DOCUMENT_READ_BYTES) for path in CONFIG_PATHS}
        path, *duplicate_paths = [path for path in contents if contents[path] is not None] or [
            CONFIG_PATH
        ]
        if duplicate_paths:
            raise build_document_error(
                DocumentValue(duplicate_paths[0], 1), f"{path} also exists; keep one of them"
            )
        return parse_config_document(path, contents[path] or b"", diagnostics)
    return DocumentValue(CONFIG_PATH, 1)


def parse_config_document(
    path: str, content: bytes, diagnostics: DiagnosticCollector
) -> DocumentValue:
    root = parse_document(path, content)
    if root:
        validate_against_schema(root, SCHEMA_PATH, diagnostics, strict_keys=True)
    return root


def find_config_path(files: FileSource) -> str | None:
    return next((path for path in CONFIG_PATHS if files.read_file(path, 1) is not None), None)


def build_config(root: DocumentValue, diagnostics: DiagnosticCollector) -> Config:
    defaults = Config()
    checks = [
        _parse_check(name, value, diagnostics) for name, value in root["checks"].entries.items()
    ]
    protected_patterns = _parse_patterns(root["protect"], diagnostics)
    model = root["model"].get_or_default("auto")
    return Config(
        setup=root["setup"].texts,
        checks=tuple(check for check in checks if isinstance(check, Check)),
        ci_checks=tuple(check for check in checks if isinstance(check, CiCheck)),
        # The last matching pattern wins, so no `!` pattern can override these.
        protect=(
            *(
                pattern
                for pattern in protected_patterns
                if pattern not in ALWAYS_PROTECTED_PATTERNS
            ),
            *ALWAYS_PROTECTED_PATTERNS,
        ),
        ignore=_parse_patterns(root["ignore"], diagnostics),
        model=defaults.model if model == "auto" else model,
        models={name: value.text for name, value in root["models"].entries.items()},
        budget=BudgetConfig(
            run_usd=root["budget"]["runUsd"].get_or_default(defaults.budget.run_usd),
            day_usd=root["budget"]["dayUsd"].get_or_default(defaults.budget.day_usd),
            month_usd=root["budget"]["monthUsd"].get_or_default(defaults.budget.month_usd),
        ),
        permissions=root["permissions"].get_or_default(defaults.permissions),
        blocked_commands=root["blockedCommands"].texts,
        network=root["network"].texts,
        ports=tuple(int(port.get_or_default(0)) for port in root["ports"].elements),
        secrets=root["secrets"].texts,
        trusted_bots=root["trustedBots"].texts,
        triggers=_parse_triggers(root["triggers"], diagnostics),
        tools=parse_tools(root, diagnostics),
        services=parse_services(root, diagnostics),
        env=parse_env(root, diagnostics),
    )


def _parse_check(
    name: str, value: DocumentValue, diagnostics: DiagnosticCollector
) -> Check | CiCheck:
    if not isinstance(value.content, dict):
        return Check(name, value.text)
    if ("run" in value.entries) == ("github" in value.entries):
        diagnostics.add_error(value, f"the check {quote_text(name)} needs either 'run' or 'github'")
    paths = _parse_patterns(value["paths"], diagnostics)
    timeout_argument = (
        {"timeout_sec": value["timeoutSec"].to_builtins()} if value["timeoutSec"] else {}
    )
    if value["github"]:
        for key in (key for key in ("cwd", "retries") if value[key]):
            diagnostics.add_error(
                value[key], f"'{key}' is valid only with 'run', not with 'github'"
            )
        return CiCheck(name, value["github"].text, paths, **timeout_argument)
    cwd = normalize_repository_path(value["cwd"].get_or_default("."))
    if cwd is None:
        diagnostics.add_error(
            value["cwd"], "'cwd' must be a directory in the repository, relative to its root"
        )
    retries = int(value["retries"].get_or_default(0))
    return Check(name, value["run"].text, cwd or ".", paths, retries=retries, **timeout_argument)


def _parse_patterns(value: DocumentValue, diagnostics: DiagnosticCollector) -> tuple[str, ...]:
    for pattern in value.elements:
        try:
            compile_path_matcher([pattern.text])
        except ValueError, re.error:
            diagnostics.add_error(
                pattern, f"{quote_text(pattern.text)} is not a valid gitignore pattern"
            )
        if re.search(r"\{[^{},]*,[^{}]*\}", pattern.text):
            diagnostics.add_error(
                pattern, "patterns do not support {a,b}; write one pattern for each"
            )
    return value.texts


def _parse_triggers(value: DocumentValue, diagnostics: DiagnosticCollector) -> TriggerConfig:
    def parse_recipe_name(key: str, default: str | None) -> str | None:
        if value[key].content is True or value[key].text.lower() in ("yes", "no", "on", "off"):
            diagnostics.add_error(value[key], f"'{key}' must be a recipe name or false")
        return value[key].get_or_default(default) or None

    defaults = TriggerConfig()
    labels = {label: name.text for label, name in value["labels"].entries.items()}
    return TriggerConfig(
        pull_request=parse_recipe_name("pullRequest", defaults.pull_request),
        ci_failure=parse_recipe_name("ciFailure", defaults.ci_failure),
        labels=labels if isinstance(value["labels"].content, dict) else defaults.labels,
    )
