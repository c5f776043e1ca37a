"""Combines test plans, install modes and Node.js versions into candidates."""

import re
from collections.abc import Iterator, Sequence
from copy import replace

from bot.environment.candidate import Candidate, Linter
from bot.environment.languages.node.entry_points import Plan, list_entry_points
from bot.environment.languages.node.manifest import MANIFEST_FILE, list_dependencies
from bot.environment.languages.node.node_version import (
    select_fallback_node_major,
    select_node_major,
    select_unlocked_node_major,
)
from bot.environment.languages.node.package_manager import (
    MANAGER_NAMES,
    InstallMode,
    PackageManager,
    detect_package_manager,
)
from bot.environment.languages.node.plans import Planner
from bot.environment.languages.node.roles import Role
from bot.environment.languages.node.task_format import format_tasks
from bot.environment.languages.node.tasks import Task, TaskExpander
from bot.environment.project import Project

MAX_LOCKED_CANDIDATES = 2
NX_ENV = frozendict(NX_SKIP_NX_CACHE="true", NX_NO_CLOUD="true")
# A cached result is not a test run, and Turborepo's strict mode hides the reporters' variables.
ENV_BY_TASK_RUNNER = frozendict(
    turbo=frozendict(TURBO_FORCE="true", TURBO_ENV_MODE="loose"), nx=NX_ENV, lerna=NX_ENV
)
DOTENV_TEMPLATES = (".env.example", ".env.sample", ".env.template")


class CandidateBuilder:
    def __init__(self, project: Project, manager: PackageManager) -> None:
        self._project = project
        self._manager = manager
        expander = TaskExpander(manager)
        self._planner = Planner(project, expander)
        self._entry_points = list_entry_points(project, expander)

    def build_candidates(self) -> tuple[Candidate, ...]:
        if not self._entry_points:
            return ()
        project = self._project
        job = next(filter(None, (entry_point.job for entry_point in self._entry_points)), None)
        plans = list(self._planner.iter_plans(self._entry_points))
        node_major = select_node_major(project, job)
        candidates: dict[tuple[str, str], Candidate] = {}
        for plan in plans:
            candidate = self._build_candidate(plan, InstallMode.LOCKED, node_major)
            candidates.setdefault((candidate.build_command, candidate.test_command), candidate)
        if not self._manager.members and not list_dependencies(self._manager.root):
            return tuple(candidates.values())
        fallback_major = select_fallback_node_major(project, job)
        unlocked_major = select_unlocked_node_major(project, job)
        return (
            *list(candidates.values())[:MAX_LOCKED_CANDIDATES],
            self._build_candidate(plans[1], InstallMode.WITHOUT_SCRIPTS, fallback_major),
            self._build_candidate(plans[1], InstallMode.UNLOCKED, unlocked_major),
        )

    def _build_candidate(self, plan: Plan, mode: InstallMode, node_major: int | None) -> Candidate:
        lint_tasks = self._planner.list_lint_tasks(self._entry_points, plan)
        roots = (*plan.build_tasks, *lint_tasks, *plan.test_tasks)
        tasks = [task for root in roots for task in root.iter_tasks()]
        installers = self._list_installers(tasks)
        # A script can call a package manager other than the one that installs the dependencies.
        managers = {
            task.command.program: PackageManager(task.command.program, self._manager.root)
            for task in tasks
            if task.command.program in MANAGER_NAMES
        } | {manager.name: manager for manager in reversed(installers)}
        return Candidate(
            plan.origin,
            self._format_tasks(plan.test_tasks),
            setup=(
                *(line for each in managers.values() for line in each.build_bootstrap_commands()),
                *(installer.build_install_command(mode) for installer in installers),
                *self._iter_dotenv_commands(),
            ),
            build_command=self._format_tasks(plan.build_tasks),
            linters=self._build_linters(lint_tasks),
            tools=(
                *([f"nodejs={node_major}"] if node_major else []),
                *(tool for manager in managers.values() for tool in manager.tools),
            ),
            env={
                name: value
                for task in tasks
                for word in task.command.arguments[:2]
                for name, value in ENV_BY_TASK_RUNNER.get(word, frozendict()).items()
            },
        )

    def _list_installers(self, tasks: Sequence[Task]) -> list[PackageManager]:
        """Return the project's manager, and those of the other packages that `tasks` test."""
        directories = {task.command.cwd for task in tasks if task.role == Role.TEST}
        directories -= {member.directory for member in self._manager.members}
        packages = (replace(self._project, directory=path) for path in sorted(directories))
        managers = (
            detect_package_manager(package)
            for package in packages
            if package.has_file(MANIFEST_FILE)
        )
        return list(dict.fromkeys([self._manager, *managers]))

    def _iter_dotenv_commands(self) -> Iterator[str]:
        """Yield the command that creates `.env`, if CI creates it or the project loads it."""
        project = self._project
        ci_arguments = {word for command in project.ci_commands for word in command.arguments}
        is_loaded = "dotenv" in list_dependencies(project) and not any(
            entry_point.job for entry_point in self._entry_points
        )
        for name in project.list_existing_files(*DOTENV_TEMPLATES)[:1]:
            if not project.has_file(".env") and (is_loaded or {name, ".env"} <= ci_arguments):
                yield project.build_setup_command(f"cp {name} .env")

    def _build_linters(self, tasks: Sequence[Task]) -> tuple[Linter, ...]:
        linters: dict[str, Linter] = {}
        for task in tasks:
            name = _build_linter_name(task)
            linters.setdefault(name, Linter(name, self._format_tasks([task])))
        return tuple(linters.values())

    def _format_tasks(self, tasks: Sequence[Task]) -> str:
        return format_tasks(tasks, self._project, self._manager)


def _build_linter_name(task: Task) -> str:
    """Return a check name from the first script that `task` runs, or else from its program."""
    script_names = (subtask.script_name for subtask in task.iter_tasks())
    words = (
        word
        for word in task.command.arguments
        if word not in (*MANAGER_NAMES, "npx", "run", "exec")
    )
    name = next(filter(None, script_names), None) or next(words, "")
    name = re.sub(r"[^a-z0-9]+", "-", name.rpartition("/")[2].lower()).strip("-")
    # The proof takes a check whose name ends with `tests` for the test check.
    name = re.sub(r"(^|-)(build|(pre|post)?tests?)$", "", name)
    return name or "lint"
