"""Builds the setup commands that install requirements into `.venv`."""

import re
import shlex
from collections.abc import Iterator
from copy import replace

from bot.environment.languages.python.interpreter import read_version_file
from bot.environment.languages.python.metadata import is_package, read_pyproject
from bot.environment.languages.python.requirements import Requirements
from bot.environment.project import Project
from bot.environment.versions import parse_version

PINNED_ARGUMENT_PATTERN = re.compile(r"^-r |[<=]=|~=|<")
# Later releases remove pkg_resources.
LEGACY_SETUPTOOLS = "setuptools<81"
MANAGER_COMMANDS = frozendict(
    poetry="uvx poetry install", pdm="uvx pdm install", pipenv="uvx pipenv install --dev"
)


def build_environment_commands(
    project: Project, requirements: Requirements, version: str
) -> list[str]:
    """Return the commands that create `.venv` with Python `version` and install into it."""
    install_commands = build_install_commands(project, requirements, version)
    if requirements.manager == "uv":
        return install_commands
    # Projects that were written for `python -m venv` can expect pip, and before 3.12 pkg_resources.
    seed_options = [] if requirements.manager else ["--seed"]
    commands = [" ".join(["uv venv", *seed_options, *_list_python_options(project, version)])]
    if parse_version(version) < (3, 12):
        commands.append(f"uv pip install {shlex.quote(LEGACY_SETUPTOOLS)}")
    return [*map(project.build_setup_command, commands), *install_commands]


def build_install_commands(
    project: Project, requirements: Requirements, version: str, keeps_packages: bool = False
) -> list[str]:
    """Return the commands that install `requirements`, with the project in editable mode."""
    commands = [
        project.build_setup_command(f"uv pip install {' '.join(batch)}")
        for batch in _iter_batches(project, requirements)
    ]
    if requirements.manager:
        commands.insert(0, _build_manager_command(project, requirements, version, keeps_packages))
    return commands


def build_isolated_commands(
    project: Project, requirements: Requirements, version: str, directory: str
) -> list[str]:
    """Return the commands that install pip's `requirements` into a new environment `directory`."""
    commands = [
        " ".join(["uv venv", directory, *_list_python_options(project, version)]),
        *(
            " ".join(["uv pip install --python", directory, *batch])
            for batch in _iter_batches(project, requirements)
        ),
    ]
    return [project.build_setup_command(" && ".join(commands))]


def subtract_requirements(requirements: Requirements, installed: Requirements) -> Requirements:
    """Return the part of `requirements` that is not in `installed`."""
    arguments = {argument for batch in installed.batches for argument in batch}
    options = set(requirements.manager_options) - set(installed.manager_options)
    extras = tuple(extra for extra in requirements.extras if extra not in installed.extras)
    is_synchronized = requirements.manager == installed.manager and not options
    return replace(
        requirements,
        manager=None if is_synchronized else requirements.manager,
        batches=tuple(batch for batch in requirements.batches if not arguments.issuperset(batch)),
        includes_project=bool(extras),
        extras=extras,
    )


def find_environment_owner(project: Project, requirements: Requirements) -> Project:
    """Return the project that has the `.venv`: the members of a uv workspace share the root's."""
    root = project.find_enclosing_project("uv.lock") or project
    is_shared = requirements.manager == "uv" and read_pyproject(root, "tool", "uv", "workspace")
    return root if is_shared else project


def _build_manager_command(
    project: Project, requirements: Requirements, version: str, keeps_packages: bool
) -> str:
    owner = find_environment_owner(project, requirements)
    if requirements.manager == "pdm" and project.has_file("pdm.lock"):
        # uv installs the locked versions, as it does for pip's requirements.
        self_options = ["--editable-self"] if is_package(project) else []
        options = " ".join(["--no-hashes", *self_options, *requirements.manager_options])
        return project.build_setup_command(f"uvx pdm export {options} | uv pip install -r -")
    if requirements.manager == "uv":
        is_member = owner != project
        arguments = [
            "uv sync",
            *(["--frozen"] if owner.has_file("uv.lock") else []),
            *(["--inexact"] if keeps_packages or is_member else []),
            *(["--all-packages"] if is_member else []),
            *_list_python_options(owner, version),
        ]
    elif requirements.manager == "pipenv" and project.has_file("Pipfile.lock"):
        arguments = ["uvx pipenv sync --dev"]
    elif requirements.manager == "poetry" and not is_package(project):
        arguments = ["uvx poetry install --no-root"]
    else:
        arguments = [MANAGER_COMMANDS[str(requirements.manager)]]
    command = " ".join(dict.fromkeys([*arguments, *requirements.manager_options]))
    return owner.build_setup_command(command)


def _list_python_options(project: Project, version: str) -> list[str]:
    """uv would download the exact version in .python-version, and ignore the one in `tools`."""
    return [] if read_version_file(project) in ("", version) else [f"--python {version}"]


def _iter_batches(project: Project, requirements: Requirements) -> Iterator[list[str]]:
    """Yield each batch that limits versions, then the project with all other arguments."""
    last_batch = _list_project_arguments(project, requirements)
    for batch in requirements.batches:
        if any(map(PINNED_ARGUMENT_PATTERN.search, batch)):
            yield list(batch)
        else:
            last_batch += batch
    if not all(argument.startswith("-c ") for argument in last_batch):
        yield list(dict.fromkeys(last_batch))


def _list_project_arguments(project: Project, requirements: Requirements) -> list[str]:
    extras = requirements.extras
    if not requirements.includes_project or (requirements.manager and not extras):
        return []
    if is_package(project):
        return [shlex.join(("-e", f".[{','.join(extras)}]" if extras else "."))]
    if read_pyproject(project, "project"):
        return ["-r pyproject.toml", *(shlex.join(("--extra", extra)) for extra in extras)]
    return []
