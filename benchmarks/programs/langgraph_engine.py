"""Usage: langgraph_engine.py loop|fan COUNT

Prints the duration in seconds of COUNT no-op nodes.
"""

import sys
import tempfile
import time
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    done: int


def build_loop_graph(count: int) -> StateGraph:
    graph = StateGraph(State)
    graph.add_node("node", lambda state: {"done": state["done"] + 1})
    graph.add_edge(START, "node")
    graph.add_conditional_edges("node", lambda state: "node" if state["done"] < count else END)
    return graph


def build_fan_out_graph(count: int) -> StateGraph:
    graph = StateGraph(State)
    for index in range(count):
        graph.add_node(f"node-{index}", lambda _: {})
        graph.add_edge(START, f"node-{index}")
    return graph


def main(shape: str, count: int) -> None:
    with (
        tempfile.TemporaryDirectory(dir="..") as directory,
        SqliteSaver.from_conn_string(f"{directory}/state.db") as saver,
    ):
        graph = {"loop": build_loop_graph, "fan": build_fan_out_graph}[shape](count).compile(
            checkpointer=saver
        )
        for thread_id in ("warm-up", "timed"):
            settings = {"configurable": {"thread_id": thread_id}, "recursion_limit": count + 2}
            started_at = time.perf_counter()
            graph.invoke({"done": 0}, settings, durability="sync")
            duration_sec = time.perf_counter() - started_at
    print(duration_sec)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
