"""Builds the input of detection from a mapping of paths to content, without a checkout."""

import json
from pathlib import PurePosixPath

from bot.environment.project import Project, RepositoryFiles
from tests.support.files import MemoryFiles


def build_files(contents):
    return RepositoryFiles(MemoryFiles(contents), contents)


def build_project(contents, directory="."):
    return Project(build_files(contents), PurePosixPath(directory))


def build_workflow(*steps, **job):
    """Return a workflow file with one job. A text in `steps` is a `run` step."""
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    jobs = {"test": {"runs-on": "ubuntu-latest", "steps": steps} | job}
    return {".github/workflows/ci.yml": json.dumps({"on": "pull_request", "jobs": jobs})}
