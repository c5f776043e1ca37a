import copy
from itertools import combinations, count

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.dashboard.charts import build_bar_chart
from bot.dashboard.graph import build_graph
from bot.engine.report import NodeExecution
from bot.recipe.nodes import (
    ParallelNode,
    Recipe,
    RepeatNode,
    SequenceNode,
    VerifyNode,
    get_children,
    walk_nodes,
)

CONTAINER_BY_KIND = {
    "sequence": SequenceNode(id="", steps=()),
    "repeat": RepeatNode(id="", steps=(), max_iterations=3, on_max_iterations="abort"),
    "parallel": ParallelNode(id="", branches=(), join_policy="all"),
}
TREE_STRATEGY = st.recursive(
    st.none(),
    lambda subtrees: st.tuples(
        st.sampled_from(list(CONTAINER_BY_KIND)), st.lists(subtrees, min_size=1, max_size=4)
    ),
    max_leaves=15,
)


def build_node(tree, id_counter):
    node_id = f"n{next(id_counter)}"
    if tree is None:
        return VerifyNode(id=node_id)
    kind, subtrees = tree
    children = tuple(build_node(subtree, id_counter) for subtree in subtrees)
    field_name = "branches" if kind == "parallel" else "steps"
    return copy.replace(CONTAINER_BY_KIND[kind], id=node_id, **{field_name: children})


def is_right_of_or_below(shape, other):
    return shape.x >= other.x + other.width or shape.y >= other.y + other.height


@settings(max_examples=60)
@given(TREE_STRATEGY)
def test_graph_nodes_lie_within_parent_without_overlap(tree):
    root = build_node(tree, count())
    graph = build_graph(Recipe("any", (root,)), ())
    shapes = {shape.node.id: shape for shape in (*graph.frames, *graph.boxes)}
    assert (shapes[root.id].width, shapes[root.id].height) == (graph.width, graph.height)
    for node in walk_nodes([root]):
        parent, child_shapes = shapes[node.id], [shapes[child.id] for child in get_children(node)]
        for shape in child_shapes:
            assert parent.x < shape.x < shape.x + shape.width < parent.x + parent.width
            assert parent.y < shape.y < shape.y + shape.height < parent.y + parent.height
        assert all(
            is_right_of_or_below(later, earlier) for earlier, later in combinations(child_shapes, 2)
        )


def test_graph_shows_executions_of_current_round():
    loop = build_node(("repeat", [None, None]), count())
    executions = [
        NodeExecution("n0", "repeat", "running", path="n0"),
        NodeExecution("n1", "verify", "completed", path="n1@1", parent_path="n0", rounds=(1,)),
        NodeExecution("n2", "verify", "completed", path="n2@1", parent_path="n0", rounds=(1,)),
        NodeExecution("n1", "verify", "running", path="n1@2", parent_path="n0", rounds=(2,)),
    ]
    graph = build_graph(Recipe("any", (loop,)), executions)
    assert [shape.execution for shape in graph.boxes] == [executions[3], None]


@given(st.lists(st.floats(0, 1e9), min_size=1, max_size=40))
def test_bars_stay_within_chart(amounts):
    chart = build_bar_chart({str(index): amount for index, amount in enumerate(amounts)}, str)
    for bar in chart.bars:
        assert 0 <= round(bar.height, 6) <= 100
        assert 0 < bar.center_x < 100
