"""Reads the jobs that verify pull requests and pushes from `.github/workflows`."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from copy import replace
from pathlib import PurePosixPath

from bot.document.value import DocumentValue
from bot.environment.ci.containers import read_containers
from bot.environment.ci.expressions import (
    UNKNOWN,
    Context,
    PartialContext,
    is_condition_possible,
    resolve_text,
    resolve_value,
)
from bot.environment.ci.job import Job, Step
from bot.environment.ci.matrix import expand_matrix
from bot.errors import InputError

WORKFLOW_PATH_PATTERN = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
UNRELATED_NAME_PATTERN = re.compile(
    r"(?<![a-z])(release|publish|deploy|docs?|documentation|pages|proofbot|codeql|scorecards?"
    r"|label(er)?|stale|dependabot|bench(marks?)?|codspeed|(ci)?fuzz(ing)?|autofix"
    r"|copilot|claude|downstream)(?![a-z])"
)
VERIFYING_NAME_PATTERN = re.compile(
    r"(?<![a-z])(tests?|ci|build.(and.)?(release|publish))(?![a-z])"
)
OTHER_SYSTEM_PATTERN = re.compile(r"windows|macos", re.IGNORECASE)
REFS_BY_EVENT = frozendict(pull_request="refs/pull/1/merge", push="refs/heads/main")
# Both prefixes of `uses` refer to the same repository.
LOCAL_PREFIX_PATTERN = re.compile(r"^[.$]/")
MAX_CALL_DEPTH = 3
# Bounds the work for a workflow whose matrices and calls multiply.
MAX_STEP_COUNT = 20_000


def read_ci_jobs(paths: Iterable[str], read_document: Callable[[str], DocumentValue]) -> list[Job]:
    """Return the verifying jobs of the workflows among `paths`, for every operating system."""
    return [
        job
        for path in sorted(filter(WORKFLOW_PATH_PATTERN.fullmatch, paths))
        if _is_verifying_name(PurePosixPath(path).stem)
        for job in _WorkflowReader(read_document).read_workflow(path)
    ]


class _WorkflowReader:
    def __init__(self, read_document: Callable[[str], DocumentValue]) -> None:
        self._read_document = read_document
        self._remaining_step_count = MAX_STEP_COUNT

    def read_workflow(self, path: str) -> Iterator[Job]:
        event = _select_event(self._read_valid_document(path)["on"])
        if event:
            ref = REFS_BY_EVENT[event]
            github = PartialContext(event_name=event, ref=ref, sha="HEAD", workspace=".")
            yield from self._read_jobs(path, {"github": github, "inputs": {}}, depth=0)

    def _read_jobs(self, path: str, context: Context, depth: int) -> Iterator[Job]:
        for name, job in self._read_valid_document(path)["jobs"].entries.items():
            if not (_is_verifying_name(name) and is_condition_possible(job["if"].text, context)):
                continue
            variants_by_name: dict[str, list[Job]] = {}
            for matrix in expand_matrix(job["strategy"]["matrix"], context):
                for variant in self._read_job(path, name, {**context, "matrix": matrix}, depth):
                    variants_by_name.setdefault(variant.name, []).extend(
                        (replace(variant, variants=()), *variant.variants)
                    )
            for variants in variants_by_name.values():
                variants.sort(key=lambda variant: not variant.runs_on_linux)
                yield replace(variants[0], variants=tuple(variants[1:]))

    def _read_job(self, path: str, name: str, context: Context, depth: int) -> Iterator[Job]:
        """Yield the job `name`, or the jobs of the local workflow that it calls."""
        workflow = self._read_valid_document(path)
        job = workflow["jobs"][name]
        if not self._count_step(depth):
            return
        if job["uses"]:
            called_path = LOCAL_PREFIX_PATTERN.sub("", job["uses"].text)
            declarations = self._read_valid_document(called_path)["on"]["workflow_call"]["inputs"]
            inputs = _resolve_inputs(declarations, job["with"], context)
            yield from self._read_jobs(called_path, {**context, "inputs": inputs}, depth + 1)
            return
        labels = (job["runs-on"]["labels"] or job["runs-on"]).texts
        runner = " ".join(resolve_text(label, context) or "" for label in labels)
        other_system = OTHER_SYSTEM_PATTERN.search(runner)
        context = _add_variables(_add_variables(context, workflow["env"]), job["env"])
        services = read_containers(job["services"], lambda text: resolve_text(text, context))
        service_contexts = {service.name: {"ports": service.ports} for service in services}
        context = {
            **context,
            "runner": PartialContext(os=other_system[0] if other_system else "Linux"),
            "job": PartialContext(services=service_contexts),
        }
        defaults = workflow["defaults"]["run"].entries | job["defaults"]["run"].entries
        steps = tuple(self._read_steps(job["steps"], defaults, context, depth))
        env = _get_known_variables(context)
        yield Job(path, name, runner, not other_system, steps, context["matrix"], env, services)

    def _read_steps(
        self, steps: DocumentValue, defaults: dict[str, DocumentValue], context: Context, depth: int
    ) -> Iterator[Step]:
        for step in steps.elements:
            step_context = _add_variables(context, step["env"])
            if not (
                self._count_step(depth) and is_condition_possible(step["if"].text, step_context)
            ):
                continue
            if LOCAL_PREFIX_PATTERN.match(step["uses"].text):
                directory = PurePosixPath(LOCAL_PREFIX_PATTERN.sub("", step["uses"].text))
                action = self._read_valid_document(
                    str(directory / "action.yml")
                ) or self._read_valid_document(str(directory / "action.yaml"))
                inputs = _resolve_inputs(action["inputs"], step["with"], step_context)
                action_context = {**step_context, "inputs": inputs}
                yield from self._read_steps(action["runs"]["steps"], {}, action_context, depth + 1)
            else:
                yield _read_step(replace(step, content=defaults | step.entries), step_context)

    def _count_step(self, depth: int) -> bool:
        """Count one step or job, and return whether it is within the limits."""
        self._remaining_step_count -= 1
        return self._remaining_step_count >= 0 and depth <= MAX_CALL_DEPTH

    def _read_valid_document(self, path: str) -> DocumentValue:
        try:
            return self._read_document(path)
        except InputError:
            return DocumentValue(path, 1)


def _is_verifying_name(name: str) -> bool:
    name = name.lower()
    return bool(VERIFYING_NAME_PATTERN.search(name) or not UNRELATED_NAME_PATTERN.search(name))


def _select_event(triggers: DocumentValue) -> str:
    events = {*triggers.entries, *triggers.texts}
    if "pull_request" in events:
        return "pull_request"
    is_for_tags = triggers["push"]["tags"] and not triggers["push"]["branches"]
    return "push" if "push" in events and not is_for_tags else ""


def _read_step(step: DocumentValue, context: Context) -> Step:
    env = _get_known_variables(context)
    if step["uses"]:
        action, _, ref = step["uses"].text.partition("@")
        inputs = {
            name: text
            for name, value in step["with"].entries.items()
            if (text := resolve_text(value.text, context)) is not None
        }
        return Step(action=action.lower(), action_ref=ref, inputs=inputs, env=env)
    script = resolve_text(step["run"].text, context)
    directory = resolve_text(step["working-directory"].text, context)
    has_posix_shell = re.match(r"(ba)?sh\b|$", resolve_text(step["shell"].text, context) or "")
    if not has_posix_shell:
        return Step(env=env, is_omitted=True)
    return Step(
        step["run"].text if script is None else script,
        PurePosixPath(posixpath.normpath(directory or ".")),
        env=env,
        is_omitted=script is None or directory is None,
    )


def _resolve_inputs(
    declarations: DocumentValue, arguments: DocumentValue, context: Context
) -> dict[str, object]:
    defaults = {name: value["default"] for name, value in declarations.entries.items()}
    return {
        name: value.content
        if isinstance(value.content, bool)
        else resolve_value(value.text, context)
        for name, value in (defaults | arguments.entries).items()
    }


def _add_variables(context: Context, variables: DocumentValue) -> Context:
    texts = {name: resolve_text(value.text, context) for name, value in variables.entries.items()}
    added_env = {name: UNKNOWN if text is None else text for name, text in texts.items()}
    # An earlier step can set any other variable through $GITHUB_ENV.
    return {**context, "env": PartialContext(context.get("env", {}) | added_env)}


def _get_known_variables(context: Context) -> dict[str, str]:
    return {name: value for name, value in context["env"].items() if value is not UNKNOWN}
