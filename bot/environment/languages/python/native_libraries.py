"""Lists the client libraries of database drivers that publish no Linux wheel.

GitHub's runners have them installed, so a project's CI does not name them.
"""

import re

from bot.environment.languages.python.dependencies import list_requirement_files
from bot.environment.languages.python.metadata import list_strings, read_pyproject
from bot.environment.project import Project

TOOLS_BY_DRIVER_PATTERN = frozendict(
    {"mysqlclient": ("mysql-devel", "zlib", "pkg-config"), "psycopg2?": ("libpq",)}
)


def list_driver_tools(project: Project) -> list[str]:
    text = _read_dependency_text(project)
    return [
        tool
        for pattern, tools in TOOLS_BY_DRIVER_PATTERN.items()
        if re.search(rf"^{pattern}(?![\w-]|\[.*binary)", text, re.MULTILINE | re.IGNORECASE)
        for tool in tools
    ]


def _read_dependency_text(project: Project) -> str:
    """Return text in which each direct dependency starts a line."""
    paths = [*list_requirement_files(project, includes_development=True), "requirements.txt"]
    return "\n".join(
        [
            *map(project.read_text, [*paths, "requirements/base.txt", "Pipfile"]),
            *list_strings(read_pyproject(project, "project").get("dependencies")),
            *read_pyproject(project, "tool", "poetry", "dependencies"),
        ]
    )
