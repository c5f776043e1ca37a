"""The interface of a module in `languages`."""

from collections.abc import Sequence
from typing import Protocol

from bot.environment.candidate import ProjectSettings
from bot.environment.project import Project


class Language(Protocol):
    @property
    def NAME(self) -> str: ...

    @property
    def MANIFESTS(self) -> Sequence[str]:
        """The names of the files that make a directory a project."""

    @property
    def GENERATED_FILES(self) -> Sequence[str]:
        """The names of the files that a review ignores, such as lock files."""

    @property
    def TESTS_COVER_SUBPROJECTS(self) -> bool:
        """Whether a project's tests include those of the projects in its subdirectories."""

    def detect_settings(self, project: Project) -> ProjectSettings: ...
