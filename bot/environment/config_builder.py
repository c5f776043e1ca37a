"""Builds configs from detected candidates."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.config.settings import Check, Config
from bot.config.tool_spec import ToolSpec
from bot.environment.candidate import Candidate, DetectedProject, Linter
from bot.environment.detection import list_ignored_patterns
from bot.environment.project import Project, RepositoryFiles

BUILD_CHECK_NAME = "build"
TEST_CHECK_NAME = "tests"
# A project with more files is not searched, and is assumed to import its siblings.
MAX_SEARCHED_FILES = 300


@dataclass(frozen=True)
class ProjectScope:
    """A project, and the prefix that distinguishes its checks from those of other projects."""

    project: DetectedProject
    name_prefix: str

    def build_config(self, candidate: Candidate) -> Config:
        commands = {
            BUILD_CHECK_NAME: candidate.build_command,
            **{linter.name: linter.command for linter in candidate.linters},
            TEST_CHECK_NAME: candidate.test_command,
        }
        linter_setup = (command for linter in candidate.linters for command in linter.setup)
        return Config(
            tools=candidate.tools,
            env=dict(candidate.env),
            services=candidate.services,
            setup=_deduplicate([*candidate.setup, *linter_setup]),
            checks=tuple(
                Check(self.name_prefix + name, command, str(self.project.directory))
                for name, command in commands.items()
                if command
            ),
        )

    def has_check(self, check: Check) -> bool:
        return check.name.startswith(self.name_prefix) and check.cwd == str(self.project.directory)

    def get_check_name(self, linter: Linter) -> str:
        return self.name_prefix + linter.name


def iter_project_scopes(projects: Sequence[DetectedProject]) -> Iterator[ProjectScope]:
    """Yield the scope of each of `projects`. A sole project needs no prefix."""
    if len(projects) == 1:
        yield ProjectScope(projects[0], "")
        return
    label_counts: Counter[str] = Counter()
    for project in projects:
        directory = project.directory
        label = re.sub(r"[^a-z0-9]+", "-", str(directory).lower()).strip("-") or project.language
        label_counts[label] += 1
        prefix = f"{label}-{label_counts[label]}-" if label_counts[label] > 1 else f"{label}-"
        yield ProjectScope(project, prefix)


def merge_configs(configs: Sequence[Config]) -> Config:
    """Merge several projects' configs. In a conflict, the earliest of `configs` wins."""
    tools: dict[str, str] = {}
    for tool in (tool for config in configs for tool in config.tools):
        tools.setdefault(ToolSpec.from_text(tool).package, tool)
    services = {
        service.name: service for config in reversed(configs) for service in config.services
    }
    return Config(
        tools=tuple(tools.values()),
        env={name: value for config in reversed(configs) for name, value in config.env.items()},
        services=tuple(services.values()),
        setup=_deduplicate(command for config in configs for command in config.setup),
        checks=tuple(check for config in configs for check in config.checks),
    )


def build_unproved_config(projects: Sequence[DetectedProject]) -> Config:
    """Return the config that has each project's first candidate."""
    return merge_configs(
        [
            scope.build_config(scope.project.settings.candidates[0])
            for scope in iter_project_scopes(projects)
        ]
    )


def add_path_patterns(
    config: Config, projects: Sequence[DetectedProject], files: RepositoryFiles
) -> Config:
    """Return `config` with the `paths`, `protect` and `ignore` patterns that were detected."""
    checks = config.checks
    for scope in iter_project_scopes(projects):
        paths = _list_check_paths(scope.project, projects, files)
        checks = tuple(
            replace(check, paths=paths) if scope.has_check(check) else check for check in checks
        )
    protected_paths = (path for project in projects for path in project.settings.protected_paths)
    return replace(
        config,
        checks=checks,
        protect=_deduplicate(protected_paths),
        ignore=tuple(list_ignored_patterns(files)),
    )


def build_directory_pattern(directory: PurePosixPath) -> str:
    """Return the pattern for the files under `directory`."""
    return "/".join([*(re.sub(r"([*?\[\]\\!#])", r"\\\1", part) for part in directory.parts), "**"])


def _list_check_paths(
    project: DetectedProject, projects: Sequence[DetectedProject], files: RepositoryFiles
) -> tuple[str, ...]:
    """Exclude only the other projects' directories, since any project may use a shared file."""
    directory = project.directory
    siblings = [
        other
        for other in projects
        if not (other.directory.is_relative_to(directory) or other.directory in directory.parents)
    ]
    importable_names = [
        other.directory.name for other in siblings if other.language == project.language
    ]
    if (
        not siblings
        or project.settings.shares_workspace
        or _may_mention_any(Project(files, directory), importable_names)
    ):
        return ()
    return _deduplicate(
        ["**", *(f"!{build_directory_pattern(other.directory)}" for other in siblings)]
    )


def _may_mention_any(project: Project, words: Sequence[str]) -> bool:
    if not words:
        return False
    pattern = re.compile(rf"(?<![a-z])({'|'.join(map(re.escape, words))})(?![a-z])", re.IGNORECASE)
    texts = map(project.read_text, project.paths)
    return len(project.paths) > MAX_SEARCHED_FILES or any(map(pattern.search, texts))


def _deduplicate(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values))
