"""The patterns and the format of a generated config."""

from pathlib import PurePosixPath

import pytest
import yaml

from bot.config.patterns import compile_path_matcher
from bot.config.settings import Check, Config
from bot.environment.candidate import Candidate, DetectedProject, ProjectSettings
from bot.environment.config_builder import add_path_patterns, build_unproved_config
from bot.environment.config_file import exempt_from_prettier, render_config
from tests.environment.projects import build_files


def make_project(directory, language="node"):
    settings = ProjectSettings((Candidate("CI", "make test"),))
    return DetectedProject(language, PurePosixPath(directory), settings)


@pytest.mark.parametrize(
    ("source", "changed_path", "is_applicable"),
    [
        ("", "web/a.js", True),
        ("", "shared/rates.json", True),
        ("", "core/a.js", False),
        ("// Calls the api.", "my [api]/a.go", False),
        ("require('../core/a')", "core/a.js", True),
    ],
)
def test_check_excludes_only_projects_that_it_does_not_import(source, changed_path, is_applicable):
    projects = [make_project("web"), make_project("core"), make_project("my [api]", "go")]
    files = build_files({"web/a.js": source})
    paths = add_path_patterns(build_unproved_config(projects), projects, files).checks[0].paths
    assert compile_path_matcher(paths or ["**"])(changed_path) == is_applicable


@pytest.mark.parametrize(
    ("contents", "expected_count"),
    [({".prettierrc": ""}, 2), ({"package.json": '"prettier"'}, 2), ({"package.json": "{}"}, 0)],
)
def test_settings_are_exempt_from_prettier_where_it_is_used(contents, expected_count):
    script = "make\nkey: value"
    text = exempt_from_prettier(render_config(Config(setup=(script,))), build_files(contents))
    assert text.count("# prettier-ignore\n") == expected_count
    assert yaml.safe_load(text)["setup"] == [script]


def test_prettier_gets_no_blank_line_before_the_trailing_comments():
    text = render_config(Config(protect=("ci/**",)))
    assert "  - ci/**\n# Not shown" in exempt_from_prettier(text, build_files({".prettierrc": ""}))


def test_timeout_is_written_as_integer():
    config = Config(checks=(Check("tests", "make test", timeout_sec=1800.0),))
    assert "timeoutSec: 1800\n" in render_config(config)
