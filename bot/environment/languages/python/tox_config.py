"""Reads the settings of tox's environments, from its INI or TOML format."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, override

from bot.environment.languages.python.metadata import parse_ini, read_ini, read_pyproject
from bot.environment.project import Project

MAX_ENVIRONMENT_COUNT = 500
MAX_SUBSTITUTION_COUNT = 50
GROUP_PATTERN = re.compile(r"\{([^{}]*)\}")
CONDITION_PATTERN = re.compile(r"((?:[\w.!-]|,\s*|\{[\w.!,\s-]*\})+):(?:\s+|$)(.*)")
SUBSTITUTION_PATTERN = re.compile(
    r"\{(?:(?:posargs(?::(?P<arguments>[^{}]*))?)|\[(?P<section>[^\]]+)\](?P<key>\w+)"
    r"|env:(?P<variable>\w+)(?::(?P<default>[^{}]*))?|(?P<name>[\w/:]+))\}"
)
SUBSTITUTIONS = frozendict(
    {"toxinidir": ".", "toxroot": ".", "envpython": "python", "/": "/", ":": ":"}
)


class ToxConfig(ABC):
    """Keys are written without underscores, since tox accepts `set_env` and `setenv`."""

    def __init__(self, file_name: str) -> None:
        self.file_name = file_name
        # The arguments after `--`, which replace the default of `{posargs}`.
        self.posargs = ""

    @property
    @abstractmethod
    def default_names(self) -> list[str]:
        """The environments that `tox` runs without arguments."""

    @abstractmethod
    def _read_raw_lines(self, environment: str, key: str) -> list[str]: ...

    def read_lines(self, environment: str, key: str) -> list[str]:
        """Return the setting `key`. A substitution whose value is unknown becomes `$(NAME)`."""
        text = "\n".join(self._read_raw_lines(environment, key))
        for _ in range(MAX_SUBSTITUTION_COUNT):
            text = SUBSTITUTION_PATTERN.sub(
                lambda match: self._substitute(environment, match), text, count=1
            )
        return [line.strip() for line in text.splitlines() if line.strip()]

    def _read_referenced_lines(self, environment: str, section: str, key: str) -> list[str]:
        return []

    def _substitute(self, environment: str, match: re.Match[str]) -> str:
        if match["section"]:
            key = _normalize_key(match["key"])
            return "\n".join(self._read_referenced_lines(environment, match["section"], key))
        if match["variable"]:
            lines = "\n".join(self._read_raw_lines(environment, "setenv"))
            values = re.findall(rf"^{match['variable']}\s*=\s*([^{{\n]*)$", lines, re.MULTILINE)
            return values[-1] if values else match["default"] or ""
        if match["name"]:
            return SUBSTITUTIONS.get(_normalize_key(match["name"]), f"$({match['name']})")
        return self.posargs or match["arguments"] or ""


class _IniConfig(ToxConfig):
    def __init__(self, file_name: str, sections: dict[str, dict[str, str]]) -> None:
        super().__init__(file_name)
        self._sections = {
            name: {_normalize_key(key): value for key, value in options.items()}
            for header, options in sections.items()
            for name in expand_names(header)
        }

    @property
    @override
    def default_names(self) -> list[str]:
        core = self._sections.get("tox") or self._sections.get("tox:tox", {})
        return expand_names(re.sub(r"#.*", "", core.get("envlist", "")))

    @override
    def _read_raw_lines(self, environment: str, key: str) -> list[str]:
        own_section = f"testenv:{environment}"
        base = self._sections.get(own_section, {}).get("base", "testenv")
        for section in (own_section, base, f"testenv:{base}"):
            if key in self._sections.get(section, {}):
                return self._read_referenced_lines(environment, section, key)
        return []

    @override
    def _read_referenced_lines(self, environment: str, section: str, key: str) -> list[str]:
        text = self._sections.get(section, {}).get(key, "")
        lines = []
        for line in re.sub(r"\s#.*", "", text).replace("\\\n", " ").splitlines():
            match = CONDITION_PATTERN.fullmatch(line)
            if not match or _matches_condition(environment, match[1]):
                lines.append(match[2] if match else line)
        return lines


class _TomlConfig(ToxConfig):
    def __init__(self, file_name: str, table: dict[str, Any]) -> None:
        super().__init__(file_name)
        self._table = table

    @property
    @override
    def default_names(self) -> list[str]:
        values = self._iter_values(_get_setting(self._table, "envlist"))
        return [value for value in values if isinstance(value, str)]

    @override
    def _read_raw_lines(self, environment: str, key: str) -> list[str]:
        value = _get_setting(self._table, "env", environment, key)
        if value is None:
            value = _get_setting(self._table, "env_run_base", key)
        lines = []
        for element in self._iter_values(value):
            if isinstance(element, dict):
                lines += [
                    f"{name}={text}" for name, text in element.items() if isinstance(text, str)
                ]
            elif isinstance(element, list):
                lines.append(shlex.join(map(str, self._iter_values(element))))
            else:
                lines.append(str(element))
        return lines

    def _iter_values(self, value: object, follows_references: bool = True) -> Iterator[object]:
        """Yield the elements of `value`, with each `replace` table resolved."""
        for element in value if isinstance(value, list) else [value]:
            match element:
                case {"replace": "ref", "of": list(keys)} if follows_references:
                    yield from self._iter_values(_get_setting(self._table, *keys), False)
                case {"replace": "ref", "env": name, "key": key} if follows_references:
                    yield from self._iter_values(_get_setting(self._table, "env", name, key), False)
                case {"replace": _, **fields}:
                    yield from self._iter_values(fields.get("default"), follows_references)
                case _ if element is not None:
                    yield element


def read_tox_config(project: Project) -> ToxConfig | None:
    """Return the config in the first file that configures tox, in tox's own order."""
    for name in ("tox.ini", "setup.cfg"):
        sections = read_ini(project, name)
        if any(section.startswith("testenv") for section in sections):
            return _IniConfig(name, sections)
    table = read_pyproject(project, "tool", "tox")
    if isinstance(text := table.get("legacy_tox_ini"), str):
        return _IniConfig("pyproject.toml", parse_ini(project.get_path("pyproject.toml"), text))
    if table:
        return _TomlConfig("pyproject.toml", table)
    table = project.read_toml("tox.toml")
    return _TomlConfig("tox.toml", table) if table else None


def expand_names(text: str) -> list[str]:
    """Return the names in a generative list such as "py{312,313}-django5{1-2}, lint"."""
    pending = re.findall(r"(?:\{[^{}]*\}|[^,\s{}])+", text)
    names: list[str] = []
    while pending and len(names) < MAX_ENVIRONMENT_COUNT:
        name = pending.pop(0)
        if group := GROUP_PATTERN.search(name):
            before, after = name[: group.start()], name[group.end() :]
            pending[:0] = (before + factor + after for factor in _iter_alternatives(group[1]))
        else:
            names.append(name)
    return names


def _iter_alternatives(text: str) -> Iterator[str]:
    for alternative in map(str.strip, text.split(",")):
        if bounds := re.fullmatch(r"(\d{1,3})-(\d{1,3})", alternative):
            yield from map(str, range(int(bounds[1]), int(bounds[2]) + 1))
        else:
            yield alternative


def _matches_condition(environment: str, condition: str) -> bool:
    factors = {*environment.split("-"), "linux"}
    return any(
        all((factor.lstrip("!") in factors) != factor.startswith("!") for factor in name.split("-"))
        for name in expand_names(condition)
    )


def _normalize_key(key: object) -> str:
    return str(key).replace("_", "")


def _get_setting(table: object, *keys: object) -> object:
    # A reference in pyproject.toml starts at the root of the file.
    for key in keys[2:] if keys[:2] == ("tool", "tox") else keys:
        entries = table.items() if isinstance(table, dict) else ()
        table = {_normalize_key(name): value for name, value in entries}.get(_normalize_key(key))
    return table
