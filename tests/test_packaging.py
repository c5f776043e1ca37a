"""Checks the pinned requirements, the wheel and the declared Python version."""

import ast
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
DEPENDENCY_GROUPS = PYPROJECT["dependency-groups"]
RUNTIME_REQUIREMENTS = PROJECT["dependencies"] + DEPENDENCY_GROUPS["build"]
DEV_REQUIREMENTS = (
    RUNTIME_REQUIREMENTS + PROJECT["optional-dependencies"]["postgres"] + DEPENDENCY_GROUPS["dev"]
)


def read_pins(file_name):
    text = (ROOT / "requirements" / file_name).read_text()
    return set(re.findall(r"^([\w.-]+)==(\S+)", text, re.M))


@pytest.mark.parametrize(
    ("file_name", "requirements"),
    [("runtime.txt", RUNTIME_REQUIREMENTS), ("dev.txt", DEV_REQUIREMENTS)],
)
def test_pinned_versions_satisfy_pyproject(file_name, requirements):
    versions = dict(read_pins(file_name))
    for requirement in map(Requirement, requirements):
        version = versions.get(canonicalize_name(requirement.name))
        assert version, f"{file_name} does not pin {requirement.name}: run `make requirements`"
        assert version in requirement.specifier, f"{file_name} is stale: run `make requirements`"


def test_runtime_pins_are_subset_of_dev_pins():
    assert read_pins("runtime.txt") <= read_pins("dev.txt")


@pytest.mark.integration
def test_wheel_contains_all_files_with_loadable_recipes(tmp_path):
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build_command, cwd=ROOT, check=True, capture_output=True)
    site_packages = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site_packages)
    for source_directory, installed_directory in (
        (ROOT / "bot", site_packages / "bot"),
        (ROOT / "recipes", site_packages / "bot/recipes"),
    ):
        paths = (path for path in source_directory.rglob("*") if "__pycache__" not in path.parts)
        relative_paths = (path.relative_to(source_directory) for path in paths if path.is_file())
        assert [path for path in relative_paths if not (installed_directory / path).exists()] == []
    env = {"PYTHONPATH": str(site_packages), "PATH": os.environ["PATH"]}
    command = [os.environ["PROOFBOT"], "validate", "review"]
    process = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=False)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    ("path", "expected_template"),
    [
        ("pyproject.toml", 'requires-python = ">={}"'),
        ("pyproject.toml", 'python_version = "{}"'),
        (".pre-commit-hooks.yaml", "language_version: python{}\n"),
        (".github/workflows/ci.yml", "name: Python {}\n"),
        (".github/proofbot.yml", 'github: "Python {}"'),
    ],
)
def test_declared_python_version_matches_version_file(path, expected_template):
    version = (ROOT / ".python-version").read_text().strip()
    assert expected_template.format(version) in (ROOT / path).read_text()


def test_python_downloader_parses_on_oldest_bootstrap_version():
    ast.parse((ROOT / "scripts/download-python.py").read_text(), feature_version=(3, 10))
