"""Rendering of a recipe as a Mermaid flowchart."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from bot.recipe import nodes
from bot.recipe.nodes import Condition, Node, Recipe, Template, TemplateReference
from bot.recipe.template import fill_template

_MAX_LABEL_CHARS = 80
_SHAPE_BY_NODE_KIND = frozendict(step="[%s]", command="[[%s]]", verify="{{%s}}", watch="([%s])")


def render_flowchart(recipe: Recipe) -> str:
    # Generate ids, because a recipe's node id may be a Mermaid keyword, such as `end`.
    mermaid_ids = {
        node.id: f"n{index}" for index, node in enumerate(nodes.walk_nodes(recipe.steps))
    }
    return "\n".join(["flowchart TD", *_indent_lines(_render_sequence(recipe.steps, mermaid_ids))])


def _render_sequence(steps: Sequence[Node], mermaid_ids: dict[str, str]) -> Iterator[str]:
    for node in steps:
        yield from _render_node(node, mermaid_ids)
    for first, second in pairwise(steps):
        yield f"{mermaid_ids[first.id]} --> {mermaid_ids[second.id]}"


def _render_node(node: Node, mermaid_ids: dict[str, str]) -> Iterator[str]:
    when_lines = [f"when {_describe_condition(node.when)}"] if node.when else []
    if node.kind in _SHAPE_BY_NODE_KIND:
        yield mermaid_ids[node.id] + _SHAPE_BY_NODE_KIND[node.kind] % _format_label(
            node.id, describe_node(node), *when_lines
        )
        return
    title = ", ".join([f"{node.id}: {describe_node(node)}", *when_lines])
    yield f"subgraph {mermaid_ids[node.id]} [{_format_label(title)}]"
    if isinstance(node, nodes.ParallelNode):
        for branch in node.branches:
            yield from _indent_lines(_render_node(branch, mermaid_ids))
    else:
        yield from _indent_lines(_render_sequence(nodes.get_children(node), mermaid_ids))
    if isinstance(node, nodes.RepeatNode):
        label = _format_label(
            f"until {_describe_condition(node.stop_condition)}" if node.stop_condition else "again"
        )
        yield f"  {mermaid_ids[node.steps[-1].id]} -.->|{label}| {mermaid_ids[node.steps[0].id]}"
    yield "end"


def describe_node(node: Node) -> str:
    match node:
        case nodes.StepNode():
            return node.agent
        case nodes.CommandNode():
            return node.run.strip()
        case nodes.VerifyNode():
            return ", ".join(node.checks) or "all checks"
        case nodes.WatchNode():
            return f"watch {node.handler}"
        case nodes.ParallelNode():
            return f"parallel, {node.join_policy}"
        case nodes.RepeatNode():
            return f"at most {node.max_iterations} rounds, then {node.on_max_iterations}"
        case nodes.IncludeNode():
            return f"include {node.path}"
    return node.kind


def _describe_condition(condition: Condition) -> str:
    parts = []
    if condition.contains_text:
        parts.append(f"the output contains {condition.contains_text}")
    if condition.signal:
        parts.append(f"the signal is {condition.signal}")
    if file_check := condition.file_check:
        path = _format_template_source(file_check.path)
        parts.append(f"{file_check.json_path} is {file_check.value} in {path}")
    if condition.verdict:
        parts.append(f"the verdict is {condition.verdict}")
    if text_check := condition.text_check:
        template = _format_template_source(text_check.template)
        parts.append(f"{template} {text_check.operator} {text_check.expected_text}")
    if condition.terminal_watch_id:
        parts.append(f"{condition.terminal_watch_id} ends")
    return " or ".join(parts)


def _format_template_source(template: Template) -> str:
    def format_reference(reference: TemplateReference) -> str:
        formats = {"input": "{{%s}}", "output": "{{%s.output}}", "artifact": "{{artifacts.%s}}"}
        return formats[reference.kind] % reference.name

    return fill_template(template, format_reference)


def _format_label(*lines: str) -> str:
    return '"' + "<br>".join(map(_escape_label_text, lines)) + '"'


def _escape_label_text(text: str) -> str:
    """Truncate `text` and encode special characters as entities, so it cannot inject markup."""
    line = " ".join(text.split())
    truncated_line = line if len(line) <= _MAX_LABEL_CHARS else f"{line[:_MAX_LABEL_CHARS]}…"
    return re.sub(r"[^\w .,/=…-]", lambda match: f"#{ord(match[0])};", truncated_line)


def _indent_lines(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
