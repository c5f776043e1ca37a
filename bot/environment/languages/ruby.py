"""Detects how to test a Ruby gem or application."""

import re
import shlex
from collections.abc import Iterator

from bot.environment.candidate import Candidate, Linter, ProjectSettings
from bot.environment.entry_points import find_project_command
from bot.environment.project import Project
from bot.environment.tool_versions import list_ci_versions, read_pinned_version
from bot.environment.versions import format_version, parse_version, select_newest_version

NAME = "ruby"
MANIFESTS = ("Gemfile", "Rakefile")
GENERATED_FILES = ("Gemfile.lock",)
TESTS_COVER_SUBPROJECTS = True
CONFIG_FILES = ("Rakefile", ".rspec", ".rubocop.yml", ".standard.yml")
SPEC_FILE_PATTERN = re.compile(r"spec/.*_spec\.rb")
TEST_FILE_PATTERN = re.compile(r"test/(.*/)?((test|spec)_[^/]*|[^/]*_(test|spec))\.rb")
TEST_LOADER = 'Dir["test/**/{test_*,*_test,spec_*,*_spec}.rb"].each { |path| require "./#{path}" }'
BUNDLE_COMMAND = "bundle config set --global path ~/gems && bundle install"
RSPEC_INSTALL_COMMAND = "gem install --user-install --bindir ~/.local/bin rspec"
# conda-forge's Ruby builds native extensions only with conda-forge's compilers.
EXTENSION_TOOLS = ("c-compiler", "cxx-compiler", "make")


def detect_settings(project: Project) -> ProjectSettings:
    has_specs = any(map(SPEC_FILE_PATTERN.fullmatch, project.paths))
    has_tests = any(map(TEST_FILE_PATTERN.fullmatch, project.paths))
    if not (has_specs or has_tests):
        return ProjectSettings(())
    test_commands = list(_iter_test_commands(project)) if has_tests else []
    if has_specs:
        command_lists = [*(["rspec", command] for command in test_commands[:1]), ["rspec"]]
    else:
        command_lists = [[command] for command in test_commands]
    ruby_tool = _select_ruby_tool(project)
    bundler_candidates = [
        Candidate(
            "Gemfile",
            " && ".join(f"bundle exec {command}" for command in commands),
            setup=(project.build_setup_command(BUNDLE_COMMAND),),
            linters=tuple(_iter_linters(project)),
            tools=(ruby_tool, *EXTENSION_TOOLS),
        )
        for commands in command_lists
        if project.has_file("Gemfile")
    ]
    # Ruby includes Rake, minitest and test-unit.
    plain_candidates = [
        Candidate(
            "Ruby's conventions",
            " && ".join(commands),
            setup=(RSPEC_INSTALL_COMMAND,) if has_specs else (),
            tools=(ruby_tool,),
        )
        for commands in command_lists
    ]
    return ProjectSettings(
        (*bundler_candidates, *plain_candidates),
        project.list_existing_paths(*CONFIG_FILES),
        shares_workspace="../" in project.read_text("Gemfile"),
    )


def _iter_test_commands(project: Project) -> Iterator[str]:
    if project.has_file("bin/rails"):
        yield "rails test"
    elif re.search(r"TestTask|task\W+test\b", project.read_text("Rakefile")):
        yield "rake test"
    yield f"ruby -Ilib -Itest -e {shlex.quote(TEST_LOADER)}"


def _iter_linters(project: Project) -> Iterator[Linter]:
    if command := find_project_command(project, r"(rake )?(rubocop|standard(rb)?)( |$)"):
        yield Linter("lint", command.text)


def _select_ruby_tool(project: Project) -> str:
    # Bundler rejects any other version than the Gemfile's.
    if match := re.search(r"""^ruby ["'](\d[\d.]*)["']""", project.read_text("Gemfile"), re.M):
        return f"ruby={match[1]}"
    pins = (project.read_text(".ruby-version"), read_pinned_version(project, "ruby"))
    for texts in (pins, list_ci_versions(project, "ruby/setup-ruby", "ruby-version")):
        if version := select_newest_version(texts):
            return f"ruby={format_version(parse_version(version)[:2])}"
    return "ruby"
