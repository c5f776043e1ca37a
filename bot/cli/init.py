"""`proofbot init`: writes a repository's config and workflow file."""

import re
import secrets
from pathlib import Path

import click

from bot.cli.options import no_sandbox_option
from bot.config.load import CONFIG_PATH, find_config_path, load_config
from bot.document.file_source import DirectoryFiles
from bot.environment.config_builder import add_path_patterns, build_unproved_config
from bot.environment.config_file import exempt_from_prettier, render_config
from bot.environment.detection import detect_projects
from bot.environment.project import RepositoryFiles
from bot.errors import InputError
from bot.git.user_checkout import UserCheckout
from bot.onboarding.workflow_file import (
    ACTION_PLACEHOLDER,
    PLACEHOLDER_HINT,
    WORKFLOW_PATH,
    get_installed_action_reference,
    render_workflow,
)
lazy from bot.cli.proof import propose_config

ACTION_REFERENCE_PATTERN = re.compile(r"\w[\w.-]*(/[\w.-]+)+@[\w./+-]+", re.ASCII)
KEPT_MESSAGE = "Kept {path}. Use --force to overwrite it."
NEXT_STEPS = """
Next:
1. Review the config. After an edit, prove it again:  proofbot doctor --prove
2. Store two secrets, under Settings > Secrets and variables > Actions, or with:
     gh secret set ANTHROPIC_API_KEY
     gh secret set PROOFBOT_STATE_KEY
   This new state key is not saved anywhere. If you have already stored a key, keep that
   one: it encrypts the state of suspended runs.
     {key}
3. To let Proofbot open pull requests, allow it under Settings > Actions > General.
4. Commit both files to the default branch. Then comment `/proofbot review` on a pull request."""


@click.command("init")
@click.option("--force", "overwrite", is_flag=True, help="Overwrite existing files.")
@click.option("--no-verify", is_flag=True, help="Write the detected config without running it.")
@click.option(
    "--action",
    "action_reference",
    metavar="OWNER/REPO@REF",
    default=get_installed_action_reference,
    help="The action that the workflow uses. Defaults to the source of this installation.",
)
@no_sandbox_option
def initialize_repository(
    overwrite: bool, no_verify: bool, action_reference: str, no_sandbox: bool
) -> None:
    """Write the config and the workflow file for this repository. Existing files are kept.

    The detected commands run in the sandbox first, and a test command is written only if it fails
    on deliberately broken source. If none works and a model's key is set, an agent proposes others.
    """
    if not ACTION_REFERENCE_PATTERN.fullmatch(action_reference):
        raise InputError(f"--action must have the form OWNER/REPO@REF, got {action_reference!r}.")
    checkout = UserCheckout(Path.cwd())
    files = DirectoryFiles(checkout.root)
    existing_path = find_config_path(files)
    config_path = existing_path or CONFIG_PATH
    if existing_path and not overwrite:
        click.echo(KEPT_MESSAGE.format(path=config_path))
    else:
        if no_verify:
            files.write_file(config_path, _render_unproved_config(checkout), overwrite=overwrite)
        else:
            propose_config(checkout, overwrite=overwrite, unconfined=no_sandbox)
        click.echo(f"Wrote {config_path}")
    config = load_config(files)
    check_names = ", ".join(check.name for check in config.checks)
    click.echo(f"Checks: {check_names or 'none. Add your own to the config.'}")
    if (checkout.root / WORKFLOW_PATH).exists() and not overwrite:
        click.echo(KEPT_MESSAGE.format(path=WORKFLOW_PATH))
        return
    repository_files = RepositoryFiles.from_checkout(checkout.root)
    workflow = render_workflow(repository_files, config, action_reference)
    files.write_file(
        WORKFLOW_PATH, exempt_from_prettier(workflow, repository_files), overwrite=overwrite
    )
    click.echo(f"Wrote {WORKFLOW_PATH}")
    if action_reference == ACTION_PLACEHOLDER:
        click.echo(PLACEHOLDER_HINT)
    else:
        click.echo(f"The workflow uses the action {action_reference}.")
    click.echo(NEXT_STEPS.format(key=secrets.token_hex(32)))


def _render_unproved_config(checkout: UserCheckout) -> str:
    files = RepositoryFiles.from_checkout(checkout.root)
    projects = detect_projects(files)
    config = add_path_patterns(build_unproved_config(projects), projects, files)
    return exempt_from_prettier(render_config(config), files)
