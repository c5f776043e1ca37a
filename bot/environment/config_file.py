"""Renders a detected config as a commented YAML file for the user to edit."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import yaml

from bot.config.settings import Check, Config, Service
from bot.environment.project import RepositoryFiles
from bot.formatting import escape_control_characters

HEADER_COMMENT = """\
# Proofbot's settings. On GitHub, only the default branch's copy is used.
# `proofbot validate` checks this file, and `proofbot run verify` runs the checks.
"""
TOOLS_COMMENT = "# conda-forge packages, so that every machine uses the same versions.\n"
SERVICES_COMMENT = "# Servers that start empty, inside the sandbox, for checks and agents.\n"
ENV_COMMENT = "# Variables for setup, checks and agents. Never put a secret here.\n"
SETUP_COMMENT = """\
# Runs before the checks, with network access (through http_proxy) and no secrets.
# Anything that it installs in the checkout or under ~ is available to checks and agents.
"""
CHECKS_COMMENT = """\
# Proofbot approves only a tree on which these checks passed. They have no network access.
# Leave tests that need Docker or secrets to your CI:  build: {github: "build*"}
"""
NO_CHECKS_COMMENT = """\
# There is no check. On GitHub your CI is used instead; locally, APPROVED requires a check.
"""
PROTECT_COMMENT = """\
# Changes to these paths by an agent or an external contributor are not approved, because they can
# make a check pass without fixing anything. .github/** and .kiro/** are always included. If a
# manifest contains your test settings and its dependencies rarely change, list it too.
"""
IGNORE_COMMENT = "# Not shown to reviewers. The summary comment lists them.\n"
DEFAULTS_COMMENT = """\
# The defaults:
# model: {model}
# budget:
#   runUsd: {budget.run_usd:g}
#   dayUsd: {budget.day_usd:g}
#   monthUsd: {budget.month_usd:g}
# triggers:
#   pullRequest: review
#   ciFailure: false
"""
# Oxfmt obeys Prettier's comments.
PRETTIER_PATTERN = re.compile("prettier|oxfmt")
FORMATTER_MANIFESTS = ("package.json", ".pre-commit-config.yaml")


class _ConfigDumper(yaml.SafeDumper):
    """Indents lists and writes scripts as literal blocks, as YAML linters expect."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


@dataclass(frozen=True)
class OmittedConfig:
    """Settings that were detected but failed their proof. They are written as a comment."""

    reason: str
    config: Config


def render_config(config: Config, omitted_configs: Sequence[OmittedConfig] = ()) -> str:
    settings = _serialize_commands(config)
    defaults = Config()
    sections = (
        HEADER_COMMENT,
        TOOLS_COMMENT + _render_setting("tools", settings["tools"], example=["python=3.15"]),
        SERVICES_COMMENT
        + _render_setting("services", settings["services"], example={"database": "postgresql"}),
        ENV_COMMENT + _render_setting("env", settings["env"], example={"APP_MODE": "test"}),
        SETUP_COMMENT + _render_setting("setup", settings["setup"], example=["make deps"]),
        CHECKS_COMMENT
        + ("" if config.checks else NO_CHECKS_COMMENT)
        + _render_setting("checks", settings["checks"], example={"tests": "make test"}),
        *(
            _format_comment(f"{omitted.reason}\n{render_commands(omitted.config)}")
            for omitted in omitted_configs
        ),
        PROTECT_COMMENT + _render_setting("protect", list(config.protect), example=["ci/**"]),
        IGNORE_COMMENT + _render_setting("ignore", list(config.ignore), example=["*.lock"]),
        DEFAULTS_COMMENT.format(model=defaults.model, budget=defaults.budget),
    )
    return "\n".join(sections)


def render_commands(config: Config) -> str:
    """Render the settings of `config` that determine how its checks run, without comments."""
    return _dump_yaml({key: value for key, value in _serialize_commands(config).items() if value})


def exempt_from_prettier(text: str, files: RepositoryFiles) -> str:
    """Return the YAML `text`, with `prettier-ignore` comments if the repository uses Prettier.

    No formatting suits all of its options, so a generated file would fail the repository's check.
    """
    root_names = (path for path in files.paths if "/" not in path)
    if not any(
        map(PRETTIER_PATTERN.search, (*root_names, *map(files.read_text, FORMATTER_MANIFESTS)))
    ):
        return text
    # Prettier 3.6 removes a blank line between the last setting and the comments after it.
    text = re.sub(r"\n\n(?=(#.*\n|\n)*\Z)", "\n", text, count=1)
    return re.sub(r"^(?=\w+:)", "# prettier-ignore\n", text, flags=re.MULTILINE)


def _serialize_commands(config: Config) -> dict[str, object]:
    return {
        "tools": list(config.tools),
        "services": {service.name: _serialize_service(service) for service in config.services},
        "env": config.env,
        "setup": list(config.setup),
        "checks": {check.name: _serialize_check(check) for check in config.checks},
    }


def _serialize_service(service: Service) -> object:
    if not service.port:
        return service.type
    return ({"type": service.type} if service.type else {"run": service.run}) | {
        "port": service.port
    }


def _serialize_check(check: Check) -> object:
    defaults = Check(check.name, check.run)
    options = {
        "cwd": check.cwd != defaults.cwd and check.cwd,
        "paths": list(check.paths),
        "timeoutSec": check.timeout_sec != defaults.timeout_sec and math.ceil(check.timeout_sec),
        "retries": check.retries,
    }
    options = {key: value for key, value in options.items() if value}
    return {"run": check.run, **options} if options else check.run


def _render_setting(name: str, value: object, example: object) -> str:
    """Render the key `name` with `value`, or with `example` commented out if `value` is empty."""
    text = _dump_yaml({name: value or example})
    return text if value else _format_comment(text)


def _dump_yaml(settings: dict[str, object]) -> str:
    return yaml.dump(settings, Dumper=_ConfigDumper, sort_keys=False, width=math.inf)


def _format_comment(text: str) -> str:
    return "".join(f"# {escape_control_characters(line)}\n" for line in text.splitlines())
