"""Computes a top-to-bottom layout of a recipe, with one column per parallel branch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.engine.report import NodeExecution
from bot.recipe.mermaid import describe_node
from bot.recipe.nodes import Node, ParallelNode, Recipe, RepeatNode, get_children

# All dimensions are in pixels.
BOX_WIDTH = 208
BOX_HEIGHT = 52
NODE_GAP = 24
FRAME_PADDING = 12
TITLE_HEIGHT = 48
BACK_EDGE_MARGIN = 14
CORNER_RADIUS = 8


@dataclass(frozen=True)
class NodeShape:
    """A leaf node's box or a container's frame. `execution` belongs to the current round."""

    node: Node
    detail: str
    execution: NodeExecution | None
    x: float
    y: float
    width: float
    height: float


@dataclass
class RecipeGraph:
    """`arrows`, `lines` and `back_edges` are SVG paths."""

    width: float
    height: float = 0
    frames: list[NodeShape] = field(default_factory=list)
    boxes: list[NodeShape] = field(default_factory=list)
    arrows: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    back_edges: list[str] = field(default_factory=list)


def build_graph(recipe: Recipe, executions: Sequence[NodeExecution]) -> RecipeGraph:
    graph = RecipeGraph(max(map(_compute_width, recipe.steps)))
    layout = GraphLayout(graph, _select_current_executions(executions))
    graph.height = layout.add_sequence(recipe.steps, graph.width / 2, 0)
    return graph


def _select_current_executions(executions: Sequence[NodeExecution]) -> dict[str, NodeExecution]:
    """Map node ids to `executions`, omitting those from a loop's earlier rounds."""
    executions_by_parent: defaultdict[str, list[NodeExecution]] = defaultdict(list)
    for execution in executions:
        executions_by_parent[execution.parent_path].append(execution)
    current_executions: dict[str, NodeExecution] = {}
    parent_paths = [""]
    while parent_paths:
        siblings = executions_by_parent.pop(parent_paths.pop(), [])
        latest_executions = {
            execution.id: execution
            for execution in siblings
            if execution.rounds == siblings[-1].rounds
        }
        current_executions |= latest_executions
        parent_paths += [execution.path for execution in latest_executions.values()]
    return current_executions


def _compute_width(node: Node) -> float:
    widths = [_compute_width(child) for child in get_children(node)]
    if not widths:
        return BOX_WIDTH
    if isinstance(node, ParallelNode):
        return sum(widths) + FRAME_PADDING * (len(widths) + 1)
    return max(widths) + 2 * (FRAME_PADDING + BACK_EDGE_MARGIN * isinstance(node, RepeatNode))


@dataclass(frozen=True)
class GraphLayout:
    """Each method adds shapes centered on `x`, starting at `top`, and returns their bottom edge."""

    graph: RecipeGraph
    executions_by_node_id: dict[str, NodeExecution]

    def add_sequence(self, nodes: Sequence[Node], x: float, top: float) -> float:
        bottom = self.add_node(nodes[0], x, top)
        for node in nodes[1:]:
            self.graph.arrows.append(f"M{x} {bottom}v{NODE_GAP}")
            bottom = self.add_node(node, x, bottom + NODE_GAP)
        return bottom

    def add_node(self, node: Node, x: float, top: float) -> float:
        if isinstance(node, ParallelNode):
            bottom = self._add_branches(node, x, top + TITLE_HEIGHT)
        elif isinstance(node, RepeatNode):
            bottom = self._add_loop(node, x, top + TITLE_HEIGHT) + FRAME_PADDING
        elif get_children(node):
            bottom = self.add_sequence(get_children(node), x, top + TITLE_HEIGHT) + FRAME_PADDING
        else:
            bottom = top + BOX_HEIGHT
        width, execution = _compute_width(node), self.executions_by_node_id.get(node.id)
        shape = NodeShape(
            node, describe_node(node), execution, x - width / 2, top, width, bottom - top
        )
        if get_children(node):
            # A frame must be drawn before its nested frames.
            self.graph.frames.insert(0, shape)
        else:
            self.graph.boxes.append(shape)
        return bottom

    def _add_loop(self, loop: RepeatNode, x: float, top: float) -> float:
        bottom = self.add_sequence(loop.steps, x, top)
        start_x = x + _compute_width(loop.steps[-1]) / 2
        end_x = x + _compute_width(loop.steps[0]) / 2
        margin_x = x + _compute_width(loop) / 2 - FRAME_PADDING / 1.5
        y_offset, radius = BOX_HEIGHT / 3, CORNER_RADIUS
        self.graph.back_edges.append(
            f"M{start_x} {bottom - y_offset}H{margin_x - radius}q{radius} 0 {radius} -{radius}"
            f"V{top + y_offset + radius}q0 -{radius} -{radius} -{radius}H{end_x}"
        )
        return bottom

    def _add_branches(self, parallel: ParallelNode, x: float, top: float) -> float:
        left = x - _compute_width(parallel) / 2 + FRAME_PADDING
        bottom_by_x: dict[float, float] = {}
        for branch in parallel.branches:
            branch_x = left + _compute_width(branch) / 2
            self.graph.arrows.append(f"M{x} {top - TITLE_HEIGHT}V{top}H{branch_x}v{NODE_GAP}")
            bottom_by_x[branch_x] = self.add_node(branch, branch_x, top + NODE_GAP)
            left += _compute_width(branch) + FRAME_PADDING
        join_y = max(bottom_by_x.values()) + FRAME_PADDING
        self.graph.lines += [
            f"M{branch_x} {bottom}V{join_y}H{x}v{FRAME_PADDING}"
            for branch_x, bottom in bottom_by_x.items()
        ]
        return join_y + FRAME_PADDING
