"""Reads a project's packaging metadata from pyproject.toml, setup.cfg and setup.py."""

import ast
import configparser
import re
import warnings
from typing import Any

from bot.environment.project import Project
from bot.errors import InputError

PACKAGE_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")


def read_pyproject(project: Project, *keys: str) -> dict[str, Any]:
    return project.read_toml("pyproject.toml", *keys)


def parse_ini(path: str, text: str) -> dict[str, dict[str, str]]:
    """Return the options of each section in `text`, which is the content of the file `path`."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text, path)
    except configparser.Error as error:
        raise InputError(f"{path} is not a valid INI file: {error}") from error
    return {name: dict(parser[name]) for name in parser.sections()}


def read_ini(project: Project, name: str) -> dict[str, dict[str, str]]:
    return parse_ini(project.get_path(name), project.read_text(name))


def read_module(project: Project, name: str) -> ast.Module:
    """Return the syntax tree of the file `name`, which is empty if this Python cannot parse it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(project.read_text(name))
    except SyntaxError, RecursionError:
        return ast.Module([], [])


def list_strings(value: object) -> list[str]:
    """Return the strings of a TOML value that should be a string or an array of strings."""
    values = value if isinstance(value, list) else [value]
    return [element for element in values if isinstance(element, str)]


def read_manifest_text(project: Project) -> str:
    return "\n".join(map(project.read_text, PACKAGE_MANIFESTS))


def is_package(project: Project) -> bool:
    """Return whether `project` can be built, unlike an application that only lists dependencies."""
    if read_pyproject(project, "tool", "uv").get("package") is False:
        return False
    if "poetry" in str(read_pyproject(project, "build-system")) or _read_poetry(project).get(
        "name"
    ):
        return _has_poetry_package(project)
    has_layout = project.has_directory("src") or read_pyproject(project, "tool", "setuptools")
    return bool(
        re.search(r"\bsetuptools\b|\bdistutils\b|\bsetup\(", project.read_text("setup.py"))
        or read_pyproject(project, "build-system")
        or (read_pyproject(project, "project") and has_layout)
    )


def list_extras(project: Project) -> list[str]:
    return [
        *read_pyproject(project, "project", "optional-dependencies"),
        *read_pyproject(project, "tool", "setuptools", "dynamic", "optional-dependencies"),
        *read_pyproject(project, "tool", "flit", "metadata", "requires-extra"),
        *read_pyproject(project, "tool", "poetry", "extras"),
        *read_ini(project, "setup.cfg").get("options.extras_require", ()),
        *_list_setup_script_extras(project),
    ]


def list_setup_script_test_requirements(project: Project) -> list[str]:
    """Return the literal requirements in `tests_require`, which installers ignore."""
    return [
        node.value
        for value in _list_setup_script_values(project, r"tests?_require(ment)?s?")
        if isinstance(value, ast.List | ast.Tuple)
        for node in value.elts
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]


def _read_poetry(project: Project) -> dict[str, Any]:
    return read_pyproject(project, "tool", "poetry")


def _has_poetry_package(project: Project) -> bool:
    """Poetry builds the listed `packages`, or else the one that is named after the project."""
    settings = read_pyproject(project, "project") | _read_poetry(project)
    module = re.sub(r"[-.]", "_", str(settings.get("name")).lower())
    pattern = re.compile(rf"(src/)?{re.escape(module)}(/|\.py$)")
    has_modules = "packages" in settings or any(map(pattern.match, project.paths))
    return has_modules and settings.get("package-mode") is not False


def _list_setup_script_extras(project: Project) -> list[str]:
    values = _list_setup_script_values(project, r"extras?(_require\w*)?")
    keys = (key for value in values if isinstance(value, ast.Dict) for key in value.keys)
    keywords = (word for value in values if isinstance(value, ast.Call) for word in value.keywords)
    return [
        *(str(key.value) for key in keys if isinstance(key, ast.Constant)),
        *(keyword.arg for keyword in keywords if keyword.arg),
    ]


def _list_setup_script_values(project: Project, name_pattern: str) -> list[ast.expr]:
    """Return the values of the keyword arguments and variables that match `name_pattern`."""
    values = []
    for node in ast.walk(read_module(project, "setup.py")):
        match node:
            case ast.keyword(str(name), value) | ast.Assign([ast.Name(name)], value):
                if re.fullmatch(name_pattern, name, re.IGNORECASE):
                    values.append(value)
    return values
