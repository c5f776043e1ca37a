"""Converts the sessions in noxfile.py to tasks, by static analysis."""

import ast
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from copy import replace

from bot.environment.languages.python.arguments import iter_options
from bot.environment.languages.python.metadata import is_package, read_module
from bot.environment.languages.python.task import EntryPoint, Task, read_task, runs_only_tests
from bot.environment.project import Project
from bot.environment.shell import ShellCommand, split_commands

NOXFILE = "noxfile.py"
UNKNOWN_ARGUMENT = "$UNKNOWN"
TEST_SESSION_PATTERN = re.compile(r"(unit|py)?_?tests?|unit")


def find_test_task(project: Project, version: str, ci_names: Sequence[str] = ()) -> Task | None:
    """Return the session that best represents the project's tests on Python `version`."""
    noxfile = _Noxfile(project)
    names = sorted(
        noxfile.sessions,
        key=lambda name: (not TEST_SESSION_PATTERN.fullmatch(name), name not in ci_names),
    )
    tasks = (noxfile.read_session(name, version) for name in names)
    return next((task for task in tasks if task.test_commands), None)


def list_selected_names(arguments: Sequence[str], noxsession: str) -> list[str]:
    """Return the sessions in nox's `arguments` and the variable NOXSESSION, without suffixes."""
    values = (value for _, value in iter_options(arguments, ()))
    return [re.sub(r"(-(3|pypy).*|\(.*)", "", value) for value in (*values, noxsession) if value]


def list_tasks(project: Project, names: Sequence[str], version: str) -> list[Task]:
    noxfile = _Noxfile(project)
    return [noxfile.read_session(name, version) for name in names if name in noxfile.sessions]


class _Noxfile:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._module = read_module(project, NOXFILE)
        self._functions = {
            node.name: node for node in self._module.body if isinstance(node, ast.FunctionDef)
        }
        self.sessions = {
            _get_session_name(function, decorator): function
            for function in self._functions.values()
            for decorator in function.decorator_list
            if re.match(r"(\w+\.)?session\b", ast.unparse(decorator))
        }

    def read_session(self, name: str, version: str) -> Task:
        function = self.sessions[name]
        calls = list(self._iter_commands(function, follows_calls=True))
        task = read_task(self._project, self._project.get_path(NOXFILE), (c for _, c in calls))
        run_commands = [command for method, command in calls if method == "run"]
        # A parametrized session, or one that notifies another, has several environments.
        is_single = not re.search(
            r"parametrize|notify|requires=|venv_backend|python=False", ast.unparse(function)
        )
        if is_single and self._needs_only_nox() and runs_only_tests(self._project, run_commands):
            return replace(task, entry_point=self._build_entry_point(name, version))
        return replace(task, entry_point=None)

    def _iter_commands(
        self, function: ast.FunctionDef, follows_calls: bool
    ) -> Iterator[tuple[str, ShellCommand]]:
        """Yield the commands of `function`, each with the method of `session` that runs it."""
        variables = {
            target.id: node.value
            for node in (*self._module.body, *function.body)
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name)
        }
        calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
        conditions = (node for node in ast.walk(function) if isinstance(node, ast.If))
        conditional_nodes = {node for condition in conditions for node in ast.walk(condition)}
        for call in sorted(calls, key=lambda node: node.lineno):
            match call.func:
                case ast.Name(name) if follows_calls and name in self._functions:
                    yield from self._iter_commands(self._functions[name], follows_calls=False)
                case ast.Attribute(_, ("install" | "run" | "run_install" | "run_always") as method):
                    arguments = [text for node in call.args for text in _evaluate(node, variables)]
                    prefix = ["pip", "install"] if method == "install" else []
                    script = shlex.join([*prefix, *arguments])
                    for command in split_commands(script, self._project.directory):
                        yield method, replace(command, is_conditional=call in conditional_nodes)

    def _needs_only_nox(self) -> bool:
        modules = re.findall(r"^(?:from|import) (\w+)", self._project.read_text(NOXFILE), re.M)
        imports_plugin = "nox_" in self._project.read_text(NOXFILE)
        return not imports_plugin and set(modules) <= {"nox", *sys.stdlib_module_names}

    def _build_entry_point(self, name: str, version: str) -> EntryPoint:
        command = f"nox -s {shlex.quote(name)} --force-python {version} -db uv"
        editable = ["uv pip install --no-deps -e ."] if is_package(self._project) else []
        return EntryPoint(
            f"{command} -R",
            setup=(
                "uv tool install nox",
                f"{command} --install-only",
                "ln -sfn .nox/*/ .venv",
                *editable,
            ),
        )


def _get_session_name(function: ast.FunctionDef, decorator: ast.expr) -> str:
    for keyword in decorator.keywords if isinstance(decorator, ast.Call) else ():
        if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
            return str(keyword.value.value)
    return function.name


def _evaluate(node: ast.expr, variables: Mapping[str, ast.expr]) -> list[str]:
    """Return the arguments that `node` stands for."""
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.Name(name) if name in variables:
            return _evaluate(variables[name], {})
        case ast.List(elements) | ast.Tuple(elements) | ast.BoolOp(_, [_, *elements]):
            return [text for element in elements for text in _evaluate(element, variables)]
        case ast.Call(ast.Attribute(_, "dependency_groups"), [_, *groups]):
            return [f"--group={text}" for group in groups for text in _evaluate(group, variables)]
        case ast.Starred(value):
            return _evaluate(value, variables)
        case ast.Attribute(_, "posargs"):
            return []
    return [UNKNOWN_ARGUMENT]
