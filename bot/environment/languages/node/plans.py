"""Derives from a project's entry points what to build, lint and test."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import replace
from itertools import chain, dropwhile, filterfalse, takewhile

from bot.environment.languages.node.entry_points import (
    Plan,
    expand_job,
    list_product_members,
    read_test_sources,
)
from bot.environment.languages.node.manifest import (
    find_untracked_entry_point,
    list_dependencies,
    read_manifest,
    read_scripts,
)
from bot.environment.languages.node.roles import Role
from bot.environment.languages.node.tasks import Task, TaskExpander, list_command_keys
from bot.environment.project import Project

SUPPORTED_ROLES = frozenset(Role) - {Role.UNSUPPORTED}
ESSENTIAL_ROLES = frozenset({Role.TEST, Role.BUILD, Role.UNKNOWN})
BUILD_ROLES = SUPPORTED_ROLES - {Role.TEST}
BUILD_SCRIPT_NAMES = ("build", "compile")
# With more members to build, the root's script is more readable.
MAX_LISTED_BUILDS = 3
LINT_SCRIPT_PATTERN = re.compile(
    r"lint([:-]check)?|types?([:-]?check)?|check[:-]types|test[:-](types|lint)"
)


class Planner:
    def __init__(self, project: Project, expander: TaskExpander) -> None:
        self._project = project
        self._expander = expander

    def iter_plans(self, entry_points: Sequence[Plan]) -> Iterator[Plan]:
        """Yield the first entry point unchanged if it can run, then plans that run less."""
        first = entry_points[0]
        ci_build_tasks = _select_tasks(first.build_tasks, BUILD_ROLES)
        plan = Plan(first.origin, first.test_tasks)
        if any(Role.UNSUPPORTED in task.roles for task in first.test_tasks):
            plan = _reduce_to_tests(first)
        plan = replace(plan, build_tasks=(*ci_build_tasks, *plan.build_tasks))
        yield plan if first.job else self._add_required_build(plan)
        plan = self._add_required_build(_reduce_to_tests(entry_points[-1]))
        yield plan
        # Whether the tests need a build is a heuristic, so the last plan assumes the opposite.
        test_tasks = _select_tasks(plan.test_tasks, {Role.TEST})
        yield Plan(
            plan.origin,
            test_tasks if test_tasks[0].is_member_script else test_tasks[:1],
            () if plan.build_tasks else self._expand_build([self._project]),
        )

    def list_lint_tasks(self, entry_points: Sequence[Plan], plan: Plan) -> list[Task]:
        """Return the linters and type checks that the project runs and `plan` does not."""
        project = self._project
        if any(entry_point.job for entry_point in entry_points):
            jobs = project.ci_jobs
            tasks = [task for job in jobs for task in expand_job(project, job, self._expander)]
        else:
            names = filter(LINT_SCRIPT_PATTERN.fullmatch, read_scripts(project))
            tasks = [self._expander.expand_script(project, name) for name in names]
            tasks += entry_points[0].test_tasks
        lint_tasks: list[Task] = []
        for task in chain.from_iterable(map(_select_lint_tasks, tasks)):
            known_tasks = [*plan.build_tasks, *plan.test_tasks, *lint_tasks]
            if list_command_keys([task], Role.LINT) - list_command_keys(known_tasks, Role.LINT):
                lint_tasks.append(task)
        return lint_tasks

    def _add_required_build(self, plan: Plan) -> Plan:
        tasks = [
            task for root in (*plan.build_tasks, *plan.test_tasks) for task in root.iter_tasks()
        ]
        # Turborepo and Nx build what a task depends on.
        has_task_runner = any({"turbo", "nx"} & {*task.command.arguments[:2]} for task in tasks)
        if has_task_runner or any(task.role == Role.BUILD for task in tasks):
            return plan
        members = list_product_members(self._project)
        dependencies = {name for member in members for name in list_dependencies(member)}
        packages = [
            package
            for package in members or [self._project]
            if (entry_point := find_untracked_entry_point(package))
            and (
                read_manifest(package)["name"].text in dependencies
                or _is_imported_by_tests(package, entry_point)
            )
        ]
        build_tasks = self._expand_build(packages)
        if packages and not 0 < len(build_tasks) <= MAX_LISTED_BUILDS:
            build_tasks = self._expand_build([self._project]) or build_tasks
        return replace(plan, build_tasks=(*build_tasks, *plan.build_tasks))

    def _expand_build(self, packages: Iterable[Project]) -> tuple[Task, ...]:
        tasks = (
            self._expander.expand_script(package, name)
            for package in packages
            for name in [name for name in BUILD_SCRIPT_NAMES if name in read_scripts(package)][:1]
        )
        return _select_tasks(tasks, BUILD_ROLES)


def _reduce_to_tests(entry_point: Plan) -> Plan:
    """Return the tests of `entry_point`, and the steps before the last of them."""
    tasks = _select_tasks(entry_point.test_tasks, ESSENTIAL_ROLES)
    tasks = tuple(dropwhile(_is_not_test, reversed(tasks)))[::-1]
    if tasks[-1].is_member_script:  # Members are listed in no order of dependency.
        return Plan(entry_point.origin, tuple(filterfalse(_is_not_test, tasks)))
    build_tasks = tuple(takewhile(_is_not_test, tasks))
    return Plan(entry_point.origin, tasks[len(build_tasks) :], build_tasks)


def _is_not_test(task: Task) -> bool:
    return Role.TEST not in task.roles


def _select_tasks(tasks: Iterable[Task], roles: Collection[Role]) -> tuple[Task, ...]:
    return tuple(selected for task in tasks for selected in task.select_tasks(roles))


def _select_lint_tasks(task: Task) -> list[Task]:
    """Return `task` if it only lints, or the linters that it runs along with tests."""
    if task.roles.isdisjoint({Role.TEST, Role.UNSUPPORTED}):
        return [task] if Role.LINT in task.roles and Role.BUILD not in task.roles else []
    if Role.TEST not in task.roles:
        return []
    subtasks = (subtask for subtask in task.subtasks if not subtask.is_member_script)
    return [lint_task for subtask in subtasks for lint_task in _select_lint_tasks(subtask)]


def _is_imported_by_tests(package: Project, entry_point: str) -> bool:
    """Return whether the tests of `package` import its name, its directory or its build output."""
    name = re.escape(read_manifest(package)["name"].text or entry_point)
    output_directory = re.escape(entry_point.partition("/")[0])
    specifier = rf"{name}|\.\.?(/\.\.)*/?|[./]+/{output_directory}(/[^'\"]*)?"
    return bool(re.search(rf"(from |require\()['\"]({specifier})['\"]", read_test_sources(package)))
