"""Parsing of an agent file: JSON, or Markdown with front matter."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import convert

from bot.config.patterns import compile_path_matcher
from bot.document.diagnostics import DiagnosticCollector, build_document_error, quote_text
from bot.document.file_source import FileSource, normalize_repository_path
from bot.document.reader import (
    MAX_DOCUMENT_READ_BYTES,
    decode_document,
    parse_document,
    parse_markdown,
)
from bot.document.schema import validate_against_schema
from bot.document.value import DocumentValue
from bot.recipe.agent import Agent, AgentRole
from bot.recipe.agent_file.rules import apply_rules
from bot.recipe.agent_file.tools import AgentToolPolicy
from bot.recipe.guidance import read_excerpt, truncate_excerpts

SCHEMA_PATH = Path(__file__).with_name("agent.schema.json")

_FILE_URL_PREFIX = "file://"


def parse_agent_file(
    name: str, file: str, content: bytes, files: FileSource | None, diagnostics: DiagnosticCollector
) -> Agent:
    """Return the agent that `content` defines, adding any errors to `diagnostics`.

    `files` is None for a bundled agent, which references no files and may have any role.
    """
    with diagnostics.collect_errors():
        is_json = file.endswith(".json")
        root, prompt = (
            (parse_document(file, content), "") if is_json else parse_markdown(file, content)
        )
        if not (root or prompt):
            raise build_document_error(
                root, "the file is empty; an agent needs a prompt and 'tools'"
            )
        if root and files is not None:
            validate_against_schema(root, SCHEMA_PATH, diagnostics)
        policy = AgentToolPolicy(root, diagnostics)
        apply_rules(root, policy)
        return Agent(
            name=name,
            prompt=prompt or ("" if files is None else _load_prompt(root["prompt"], files)),
            description=root["description"].text,
            role=convert(root["role"].get_or_default("worker"), AgentRole),
            access=tuple(sorted(policy.access)),
            preapproved=tuple(dict.fromkeys(policy.preapproved)),
            blocked_commands=tuple(policy.blocked_commands),
            denied_paths=tuple(policy.denied_paths),
            resources={}
            if files is None
            else truncate_excerpts(_load_resources(root["resources"], files, policy)),
            mcp_servers=tuple(policy.servers.values()),
            model=_get_explicit_setting(root["model"]),
            effort=_get_explicit_setting(root["effortLevel"]),
        )
    return Agent(name, "")


def _get_explicit_setting(setting: DocumentValue) -> str | None:
    return None if setting.text in ("", "auto", "inherit") else setting.text


def _load_prompt(value: DocumentValue, files: FileSource) -> str:
    """Return the prompt text. As in Kiro, a `file://` path is relative to the agent file."""
    if not value.text.startswith(_FILE_URL_PREFIX):
        return value.text
    path = normalize_repository_path(
        value.text.removeprefix(_FILE_URL_PREFIX), posixpath.dirname(value.file)
    )
    content = files.read_file(path, MAX_DOCUMENT_READ_BYTES) if path else None
    if path is None or content is None:
        raise build_document_error(
            value, f"the repository has no file {quote_text(path or value.text)}"
        )
    return decode_document(path, content).strip()


def _load_resources(
    resources: DocumentValue, files: FileSource, policy: AgentToolPolicy
) -> Iterator[tuple[str, str]]:
    for resource in resources.elements:
        pattern = resource.text.startswith(_FILE_URL_PREFIX) and normalize_repository_path(
            resource.text.removeprefix(_FILE_URL_PREFIX)
        )
        if not pattern:
            policy.warn_unsupported_feature(
                resource, "resources other than the repository's files, as file://PATH"
            )
            continue
        for path in _expand_glob(pattern, resource, files):
            yield path, read_excerpt(path, files)


def _expand_glob(pattern: str, location: DocumentValue, files: FileSource) -> list[str]:
    wildcard = re.search(r"[*?\[]", pattern)
    if wildcard is None:
        return [pattern]
    try:
        matches_pattern = compile_path_matcher([f"/{pattern}"])
    except ValueError, re.error:
        raise build_document_error(
            location, f"{quote_text(pattern)} is not a valid pattern"
        ) from None
    return list(
        filter(matches_pattern, files.list_files(posixpath.dirname(pattern[: wildcard.start()])))
    )
