"""Builds the commands that prepare and test a Django project."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from bot.environment.project import Project

TEST_SETTINGS_PATTERN = re.compile(
    r"(\w+/)*((tests?\w*/(\w+/)?|test_?)settings|settings[/_]test(s|ing)?)\.py"
)
# Settings either are complete or extend another module.
SETTINGS_CONTENT_PATTERN = re.compile(r"INSTALLED_APPS|^from \S+ import \*", re.MULTILINE)
ROOT_SCRIPT = PurePosixPath("manage.py")


def iter_django_test_commands(project: Project) -> Iterator[str]:
    """Yield the commands of each `manage.py`, then those that need only a settings module."""
    scripts = (path for path in project.paths if re.fullmatch(r"(\w+/)?manage\.py", path))
    for script in sorted(map(PurePosixPath, scripts), key=lambda path: len(path.parts)):
        is_example = re.match(r"example|demo|sample", str(script))
        if "django" in project.read_text(str(script)) and not is_example:
            yield from _list_manage_commands(project, script, "test")
    for option in _list_settings_options(project, PurePosixPath()):
        yield f"python -m django test {option}"


def list_static_file_commands(project: Project) -> list[str]:
    """Return `collectstatic` if the templates need its manifest."""
    settings_paths = (path for path in project.paths if re.search(r"settings.*\.py$", path))
    needs_manifest = project.has_file(str(ROOT_SCRIPT)) and any(
        "ManifestStaticFilesStorage" in project.read_text(path) for path in settings_paths
    )
    commands = _list_manage_commands(project, ROOT_SCRIPT, "collectstatic --noinput")
    return commands[:1] if needs_manifest else []


def _list_manage_commands(project: Project, script: PurePosixPath, arguments: str) -> list[str]:
    """Return the command with the default settings of `script`, then with the test settings."""
    change_directory = f"cd {script.parent} && " if script.parent.parts else ""
    command = f"{change_directory}python manage.py {arguments}"
    options = _list_settings_options(project, script.parent)[:1]
    uses_default = not options or "DJANGO_SETTINGS_MODULE" in project.read_text(str(script))
    return [*([command] if uses_default else []), *(f"{command} {option}" for option in options)]


def _list_settings_options(project: Project, directory: PurePosixPath) -> list[str]:
    """Return an option for each module of test settings that is importable from `directory`."""
    paths = map(PurePosixPath, filter(TEST_SETTINGS_PATTERN.fullmatch, project.paths))
    return [
        f"--settings={'.'.join(path.relative_to(directory).with_suffix('').parts)}"
        for path in paths
        if path.is_relative_to(directory)
        and SETTINGS_CONTENT_PATTERN.search(project.read_text(str(path)))
    ]
