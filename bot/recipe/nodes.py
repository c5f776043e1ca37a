"""The compiled recipe that the engine executes, with includes, references and models resolved."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

CompletionSignal = Literal["success", "need_input", "error"]

DEFAULT_POLL_INTERVAL_SEC = 60
DEFAULT_COMMAND_TIMEOUT_SEC = 900


class TemplateReference(Struct, frozen=True):
    """A template placeholder. `name` is an input name, a node id or an artifact name."""

    kind: Literal["input", "output", "artifact"]
    name: str


Template = tuple[str | TemplateReference, ...]


class FileCheck(Struct, frozen=True):
    path: Template
    json_path: str
    value: Any


class TextCheck(Struct, frozen=True):
    """A comparison of a filled template with `expected_text`."""

    template: Template = msgspec.field(name="subject")
    operator: Literal["equals", "contains"] = msgspec.field(name="test")
    expected_text: str = msgspec.field(name="text")


class Condition(Struct, frozen=True):
    """True if any of its tests is true. `stopWhen` and `input` also compile to this type."""

    contains_text: str | None = None
    signal: CompletionSignal | None = None
    file_check: FileCheck | None = None
    verdict: str | None = None
    text_check: TextCheck | None = None
    terminal_watch_id: str | None = msgspec.field(default=None, name="terminal_watch")


class _BaseNode(Struct, frozen=True, kw_only=True):
    id: str
    when: Condition | None = None

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class StepNode(_BaseNode, frozen=True, kw_only=True, tag="step"):
    agent: str
    prompt: Template
    model: str
    effort: str | None = None
    artifacts: dict[str, Template] = {}
    capture_output: bool = True
    completion: Condition | None = None
    verify: bool = False


class SequenceNode(_BaseNode, frozen=True, kw_only=True, tag="sequence"):
    steps: tuple[Node, ...]


class IncludeNode(SequenceNode, frozen=True, kw_only=True, tag="include"):
    """Another recipe's steps, with prefixed ids and with its inputs substituted into templates."""

    path: str


class ParallelNode(_BaseNode, frozen=True, kw_only=True, tag="parallel"):
    branches: tuple[Node, ...]
    join_policy: Literal["all", "any", "allSettled"]


class RepeatNode(_BaseNode, frozen=True, kw_only=True, tag="repeat"):
    steps: tuple[Node, ...]
    max_iterations: int
    on_max_iterations: Literal["abort", "continue", "pause"]
    stop_condition: Condition | None = msgspec.field(default=None, name="stop")
    verify: bool = True


class WatchNode(_BaseNode, frozen=True, kw_only=True, tag="watch"):
    """A watch. `config` is unmodified, and `templates` has its compiled string values."""

    handler: Literal["command", "github-pr"]
    config: dict[str, Any] = {}
    templates: dict[str, Template] = {}
    poll_interval_sec: float = DEFAULT_POLL_INTERVAL_SEC
    idle_timeout_sec: float | None = None

    @property
    def watches_pull_request(self) -> bool:
        return self.handler == "github-pr"


class CommandNode(_BaseNode, frozen=True, kw_only=True, tag="command"):
    run: str
    env: dict[str, Template] = {}
    secrets: tuple[str, ...] = ()
    timeout_sec: float = DEFAULT_COMMAND_TIMEOUT_SEC


class VerifyNode(_BaseNode, frozen=True, kw_only=True, tag="verify"):
    """Runs the checks named in `checks`, or all checks if it is empty."""

    checks: tuple[str, ...] = ()


class ConfigureNode(_BaseNode, frozen=True, kw_only=True, tag="configure"):
    """Proposes a proved config, or with `proves_existing` only proves the run's own."""

    proves_existing: bool = False
    # Whether the proposal may replace an existing config file.
    overwrite: bool = False
    repair_step: StepNode | None = None


Node = (
    StepNode
    | SequenceNode
    | IncludeNode
    | ParallelNode
    | RepeatNode
    | WatchNode
    | CommandNode
    | VerifyNode
    | ConfigureNode
)


class InputSpec(Struct, frozen=True):
    description: str = ""
    type: Literal["string", "prompt", "boolean", "integer"] = "string"
    default: str | None = None
    choices: tuple[str, ...] = ()


class Recipe(Struct, frozen=True):
    name: str
    steps: tuple[Node, ...]
    description: str = ""
    inputs: dict[str, InputSpec] = {}
    inject_request: bool = True


def get_children(node: Node) -> tuple[Node, ...]:
    if isinstance(node, ParallelNode):
        return node.branches
    return node.steps if isinstance(node, SequenceNode | RepeatNode) else ()


def walk_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yield `nodes` and their descendants in document order."""
    for node in nodes:
        yield node
        yield from walk_nodes(get_children(node))


def find_node_path(nodes: Iterable[Node], target: Node) -> list[Node]:
    """Return the ancestors of `target`, outermost first, and itself. Return [] if it is absent."""
    for node in nodes:
        if node.id == target.id:
            return [node]
        if path := find_node_path(get_children(node), target):
            return [node, *path]
    return []
