"""Reads the tool versions that a project declares for version managers and for CI."""

import re

from bot.environment.project import Project

MISE_FILES = ("mise.toml", ".mise.toml", ".config/mise.toml")


def read_pinned_version(project: Project, *tool_names: str) -> str:
    """Return the version of one of `tool_names` in the nearest `.tool-versions` or mise file."""
    owner = project.find_enclosing_project(".tool-versions", *MISE_FILES) or project
    versions = dict(re.findall(r"^(\S+)[ \t]+([^\s#]+)", owner.read_text(".tool-versions"), re.M))
    for file_name in MISE_FILES:
        versions |= owner.read_toml(file_name, "tools")
    version = next((versions[name] for name in tool_names if name in versions), "")
    if isinstance(version, list):
        version = next(iter(version), "")
    return str(version.get("version", "") if isinstance(version, dict) else version)


def list_ci_versions(project: Project, action: str, input_name: str) -> list[str]:
    """Return the versions that CI passes to `action`, such as "actions/setup-go", as written."""
    jobs = project.ci_jobs
    return [version for job in jobs for version in job.list_input_values(action, input_name)]
