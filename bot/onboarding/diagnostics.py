"""Checks each component that Proofbot depends on, and reports how to fix a failure."""

import os
import shutil
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, cast

lazy import anthropic

from bot.config.load import CONFIG_PATH, find_config_path, load_config
from bot.config.settings import Config
from bot.document.file_source import DirectoryFiles
from bot.environment.executables import find_missing_executables, parse_executable_names
from bot.environment.project import RepositoryFiles
from bot.errors import InputError
from bot.git.command import check_git_version
from bot.git.user_checkout import UserCheckout
from bot.model.credentials import ModelCredentials
from bot.model.protocol import ModelError
from bot.onboarding.workflow_file import (
    ACTION_PLACEHOLDER,
    PLACEHOLDER_HINT,
    WORKFLOW_PATH,
    list_outdated_sections,
)
from bot.runtime.resources import ensure_state_directory
from bot.sandbox.command import Sandbox
from bot.sandbox.selection import open_sandbox
lazy from bot.model.errors import classify_error
lazy from bot.model.providers import create_sdk_client
lazy from bot.model.streaming import REQUEST_ERRORS


class HealthCheckResult(NamedTuple):
    component: str
    # "warn" marks a problem that affects only some uses of Proofbot.
    status: Literal["ok", "warn", "fail"]
    detail: str


def run_health_checks(directory: Path, environ: Mapping[str, str]) -> Iterator[HealthCheckResult]:
    """Yield one result per component, skipping components whose prerequisite failed."""
    sandbox = config = None
    try:
        sandbox = open_sandbox()
        yield HealthCheckResult("sandbox", "ok", "runs commands")
    except InputError as error:
        yield HealthCheckResult("sandbox", "fail", str(error))
    yield _diagnose_state_directory(environ)
    git_result = _diagnose_git()
    yield git_result
    if git_result.status == "ok":
        config = yield from _diagnose_repository(directory, sandbox)
    yield _diagnose_model(ModelCredentials(environ), (config or Config()).model)


def _diagnose_git() -> HealthCheckResult:
    path = shutil.which("git")
    if path is None:
        return HealthCheckResult(
            "git", "fail", "Not found. Install it: `sudo apt-get install git`."
        )
    try:
        check_git_version()
    except InputError as error:
        return HealthCheckResult("git", "fail", str(error))
    return HealthCheckResult("git", "ok", path)


def _diagnose_repository(
    directory: Path, sandbox: Sandbox | None
) -> Generator[HealthCheckResult, None, Config | None]:
    """Yield the results for the checkout at `directory`, and return its config if it is valid."""
    try:
        checkout = UserCheckout(directory)
    except InputError as error:
        yield HealthCheckResult("repository", "fail", str(error))
        return None
    if checkout.resolve_commit("HEAD"):
        yield HealthCheckResult("repository", "ok", str(checkout.root))
    else:
        yield HealthCheckResult("repository", "fail", "HEAD has no commit. Create one.")
    try:
        config = load_config(DirectoryFiles(checkout.root))
    except InputError as error:
        yield HealthCheckResult("config", "fail", str(error))
        return None
    if config_path := find_config_path(DirectoryFiles(checkout.root)):
        yield HealthCheckResult("config", "ok", f"{config_path} is valid")
    else:
        yield HealthCheckResult(
            "config", "warn", f"There is no {CONFIG_PATH}. `proofbot init` writes one."
        )
    yield _diagnose_checks(config, sandbox)
    yield _diagnose_workflow(RepositoryFiles.from_checkout(checkout.root), config)
    return config


def _diagnose_checks(config: Config, sandbox: Sandbox | None) -> HealthCheckResult:
    if not config.checks:
        hint = f"No check runs locally, so APPROVED depends on CI. Add `checks` to {CONFIG_PATH}."
        return HealthCheckResult("checks", "warn", hint)
    check_names = ", ".join(check.name for check in config.checks)
    if sandbox is None:
        return HealthCheckResult(
            "checks", "warn", f"{check_names}: not tested, because no sandbox is available."
        )
    scripts = [*config.setup, *(check.run for check in config.checks)]
    missing_executables = find_missing_executables(
        sandbox, (name for script in scripts for name in parse_executable_names(script))
    )
    # Which programs a package provides is known only once it is installed.
    if not missing_executables or config.tools or config.services:
        return HealthCheckResult(
            "checks", "ok", f"{check_names}; `proofbot doctor --prove` runs them"
        )
    problem = f"Not found in the sandbox: {', '.join(missing_executables)}."
    hint = "Install the missing executables in a directory on PATH, or in `setup`."
    if config.setup and set(missing_executables).isdisjoint(
        parse_executable_names(config.setup[0])
    ):
        return HealthCheckResult(
            "checks", "warn", f"{problem} Unless `setup` provides them: {hint}"
        )
    return HealthCheckResult("checks", "fail", f"{problem} {hint}")


def _diagnose_workflow(repository_files: RepositoryFiles, config: Config) -> HealthCheckResult:
    if WORKFLOW_PATH not in repository_files.paths:
        hint = f"The Action needs {WORKFLOW_PATH}. `proofbot init` writes it."
        return HealthCheckResult("workflow", "warn", hint)
    try:
        outdated_sections = list_outdated_sections(repository_files, config)
    except InputError as error:
        return HealthCheckResult("workflow", "fail", str(error))
    if outdated_sections:
        sections = ", ".join(outdated_sections)
        hint = f"Out of date: {sections}. Delete {WORKFLOW_PATH} and run `proofbot init`."
        return HealthCheckResult("workflow", "warn", hint)
    if ACTION_PLACEHOLDER in repository_files.read_text(WORKFLOW_PATH):
        return HealthCheckResult("workflow", "warn", PLACEHOLDER_HINT)
    return HealthCheckResult("workflow", "ok", f"{WORKFLOW_PATH} is current")


def _diagnose_state_directory(environ: Mapping[str, str]) -> HealthCheckResult:
    try:
        directory = ensure_state_directory(environ)
    except InputError as error:
        return HealthCheckResult("state", "fail", str(error))
    if not os.access(directory, os.W_OK):
        return HealthCheckResult(
            "state", "fail", f"Cannot write to {directory}. Set PROOFBOT_HOME."
        )
    return HealthCheckResult("state", "ok", str(directory))


def _diagnose_model(credentials: ModelCredentials, model: str) -> HealthCheckResult:
    try:
        credentials.validate_environment()
        if credentials.provider != "anthropic":
            return HealthCheckResult(
                "model", "ok", f"{model} on {credentials.provider}, not tested"
            )
        return _probe_model_api(credentials, model)
    except (InputError, ModelError) as error:
        return HealthCheckResult("model", "fail", str(error))


def _probe_model_api(credentials: ModelCredentials, model: str) -> HealthCheckResult:
    """Validate `credentials` and the id `model` with one unbilled API request."""
    try:
        cast(anthropic.Anthropic, create_sdk_client(credentials)).models.retrieve(model, timeout=20)
    except REQUEST_ERRORS as error:
        reason = classify_error(error, model).reason
        return HealthCheckResult(
            "model", "fail", f"The API is not available ({reason}). Try again later."
        )
    return HealthCheckResult("model", "ok", f"the credential can use {model}")
