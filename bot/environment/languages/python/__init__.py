"""Detects how to install and test a Python project."""

from bot.environment.candidate import ProjectSettings
from bot.environment.languages.python import layout
from bot.environment.languages.python.candidates import list_candidates
from bot.environment.languages.python.runners import PYTEST_CONFIG_FILES
from bot.environment.project import Project

NAME = "python"
MANIFESTS = layout.MANIFESTS
GENERATED_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")
# A nested project has its own dependencies, so it gets its own checks.
TESTS_COVER_SUBPROJECTS = False
CONFIG_FILES = (
    *PYTEST_CONFIG_FILES,
    *("tox.ini", "tox.toml", "noxfile.py", "hatch.toml", "runtests.py", "run_tests.py"),
    *("ruff.toml", ".ruff.toml", "mypy.ini", ".mypy.ini", ".flake8", ".pylintrc"),
    ".pre-commit-config.yaml",
)


def detect_settings(project: Project) -> ProjectSettings:
    if not layout.list_test_files(project):
        return ProjectSettings(())
    candidates = tuple(list_candidates(project))
    # The script or Makefile that a check runs decides its result, as a config file does.
    words = candidates[0].test_command.replace("make ", "Makefile ").split()
    scripts = (word.removeprefix("./") for word in words if not word.endswith(".py"))
    config_files = project.list_existing_files(*CONFIG_FILES, *scripts)
    return ProjectSettings(
        candidates,
        protected_paths=("conftest.py", *map(project.get_path, config_files)),
        shares_workspace=project.find_enclosing_project("uv.lock") not in (None, project)
        or any("../" in project.read_text(name) for name in MANIFESTS),
    )
