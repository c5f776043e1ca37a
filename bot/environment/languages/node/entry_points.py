"""Finds the commands with which a project runs its tests: in CI, in scripts, or by convention."""

import re
from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass

from bot.environment.ci.job import Job
from bot.environment.entry_points import SPECIAL_TEST_PATTERN, find_ci_test_run
from bot.environment.languages.node.manifest import (
    MANIFEST_FILE,
    list_dependencies,
    list_workspace_members,
    read_scripts,
)
from bot.environment.languages.node.package_manager import MANAGER_NAMES
from bot.environment.languages.node.roles import Role
from bot.environment.languages.node.tasks import Task, TaskExpander, list_command_keys
from bot.environment.project import Project
from bot.environment.shell import split_commands

TEST_SCRIPT_PREFIX_PATTERN = re.compile(r"test|unit|spec|jest|vitest|mocha|cover")
# In order of preference.
TEST_SCRIPT_PATTERNS = (r"test", r"(tests?[:._-])?unit([:_-]?tests?)?", r"test[:_-](ci|run)", r".*")
TEST_FILE_PATTERN = re.compile(
    r"(.*/)?(.*[._-](test|spec)|test|(tests?|__tests__|spec)/.*)\.[cm]?[jt]sx?"
)
MAX_INSPECTED_TEST_FILES = 50
COMMAND_BY_DEPENDENCY = frozendict(vitest="vitest run", jest="jest", mocha="mocha", ava="ava")
COMMAND_BY_IMPORT = frozendict({"node:test": "node --test", "bun:test": "bun test"})
SAMPLE_DIRECTORY_PATTERN = re.compile(
    r"examples?|samples?|templates?|playgrounds?|_*fixtures?_*|bench(marks?)?|e2e"
)


@dataclass(frozen=True)
class Plan:
    """The tasks that test a project. `job` is the CI job that they come from."""

    origin: str
    test_tasks: tuple[Task, ...]
    # They run before the tests.
    build_tasks: tuple[Task, ...] = ()
    job: Job | None = None


def list_entry_points(project: Project, expander: TaskExpander) -> list[Plan]:
    """Return the entry points of `project`, in order of preference."""
    ci_entry_point = _find_ci_entry_point(project, expander)
    own_entry_point = _find_own_entry_point(project, expander)
    if not ci_entry_point or not own_entry_point:
        return list(filter(None, (ci_entry_point, own_entry_point)))
    ci_tests, own_tests = (
        list_command_keys(entry_point.test_tasks, Role.TEST)
        for entry_point in (ci_entry_point, own_entry_point)
    )
    if ci_tests < own_tests:  # CI splits the tests among several jobs.
        is_workspace = bool(list_workspace_members(project))
        build_tasks = () if is_workspace else ci_entry_point.build_tasks
        return [replace(own_entry_point, build_tasks=build_tasks), ci_entry_point]
    return [ci_entry_point, own_entry_point]


def expand_job(project: Project, job: Job, expander: TaskExpander) -> list[Task]:
    """Return the tasks that `job` starts in the directory of `project`."""
    # Other programs belong to another language, as in `cargo test`.
    programs = {*MANAGER_NAMES, "node", "npx", "bunx", *list_dependencies(project)}
    # Without the step's variables, which detection adds to the config's `env`.
    commands = (
        command
        for step in job.steps
        if not step.is_omitted
        for command in split_commands(step.script, step.cwd)
        if command.cwd == project.directory
        and command.program in programs
        and "$" not in "".join([command.text, *command.env.values()])
    )
    return [expander.expand_command(command) for command in commands]


def read_test_sources(project: Project) -> str:
    paths = list(filter(TEST_FILE_PATTERN.fullmatch, project.paths))
    return "\n".join(map(project.read_text, paths[:MAX_INSPECTED_TEST_FILES]))


def list_product_members(project: Project) -> list[Project]:
    """Return the workspace members of `project` that are not examples or fixtures."""
    return [
        member
        for member in list_workspace_members(project)
        if not any(
            map(
                SAMPLE_DIRECTORY_PATTERN.fullmatch,
                member.directory.relative_to(project.directory).parts,
            )
        )
    ]


def _find_ci_entry_point(project: Project, expander: TaskExpander) -> Plan | None:
    # The config's `env` and `services` come from this job.
    run = find_ci_test_run(project, "node")
    other_jobs = (job for job in project.ci_jobs if not SPECIAL_TEST_PATTERN.search(job.name))
    jobs = (*([run.job] if run else []), *other_jobs)
    return next(filter(None, (_read_job_entry_point(project, job, expander) for job in jobs)), None)


def _read_job_entry_point(project: Project, job: Job, expander: TaskExpander) -> Plan | None:
    build_tasks: list[Task] = []
    test_tasks: list[Task] = []
    for task in expand_job(project, job, expander):
        if Role.TEST in task.roles:
            if not list_command_keys([task], Role.TEST) <= list_command_keys(test_tasks, Role.TEST):
                test_tasks.append(task)
        elif Role.BUILD in task.roles and not test_tasks:
            build_tasks.append(task)
    if not test_tasks:
        return None
    return Plan(job.workflow_path, tuple(test_tasks), tuple(build_tasks), job)


def _find_own_entry_point(project: Project, expander: TaskExpander) -> Plan | None:
    script_task = _find_test_script(project, expander)
    if script_task and script_task.script_name == "test":
        return Plan(MANIFEST_FILE, (script_task,))
    member_tasks = (_find_test_script(member, expander) for member in list_product_members(project))
    tasks = tuple(replace(task, is_member_script=True) for task in member_tasks if task)
    if script_task or tasks:
        return Plan(MANIFEST_FILE, (script_task,) if script_task else tasks)
    commands = split_commands(next(_iter_conventional_commands(project), ""), project.directory)
    tasks = tuple(Task(command, Role.TEST) for command in commands)
    return Plan("Node.js conventions", tasks) if tasks else None


def _find_test_script(package: Project, expander: TaskExpander) -> Task | None:
    names = list(filter(TEST_SCRIPT_PREFIX_PATTERN.match, read_scripts(package)))
    tasks = (
        expander.expand_script(package, name)
        for pattern in TEST_SCRIPT_PATTERNS
        for name in names
        if re.fullmatch(pattern, name)
    )
    return next((task for task in tasks if Role.TEST in task.roles), None)


def _iter_conventional_commands(project: Project) -> Iterator[str]:
    if not (sources := read_test_sources(project)):
        return
    dependencies = list_dependencies(project)
    if project.has_file("nx.json"):
        yield "nx run-many --targets=test"
    yield from (command for name, command in COMMAND_BY_DEPENDENCY.items() if name in dependencies)
    yield from (command for name, command in COMMAND_BY_IMPORT.items() if name in sources)
