"""Small repositories, recipe nodes and model replies that tests share."""

import json
import shlex
from typing import Any

from tests.support.fake_model import ScriptedTurn, call_bash, call_tool

type Json = dict[str, Any]

CONFIG_PATH = ".github/proofbot.yml"


def make_config(**fields: Any) -> dict[str, str]:
    return {CONFIG_PATH: json.dumps(fields)}


# A repository whose check passes, and one whose check fails until value.txt contains 2.
PASSING_REPOSITORY = {"value.txt": "1\n"} | make_config(checks={"tests": "test -s value.txt"})
FAILING_REPOSITORY = {"value.txt": "1\n"} | make_config(
    checks={"tests": "cat value.txt; grep -qx 2 value.txt"}
)

# A parser with passing tests and a defect that they miss: "0001" returns 100.
PAGE_SIZE_BUGGY_SOURCE = """\
def page_size(raw):
    if len(raw) > 3:
        return 100
    return min(int(raw), 100)
"""
PAGE_SIZE_FIXED_SOURCE = PAGE_SIZE_BUGGY_SOURCE.replace("len(raw)", 'len(raw.lstrip("0"))')
PAGE_SIZE_REPOSITORY = {
    ".gitignore": "__pycache__/\n",
    "paging.py": "def page_size(raw):\n    return min(int(raw), 100)\n",
    "test_paging.py": (
        "import unittest\nfrom paging import page_size\n\n\n"
        "class Test(unittest.TestCase):\n"
        "    def test_cap(self):\n"
        "        self.assertEqual(page_size('101'), 100)\n"
    ),
} | make_config(checks={"tests": "python3 -m unittest"})
LEADING_ZEROS_FINDING = {
    "title": "Leading zeros give the cap",
    "detail": "The length test counts leading zeros.",
    "path": "paging.py",
    "line": 2,
    "severity": "blocking",
    "reproduce": "python3 -c \"from paging import page_size; assert page_size('0001') == 1\"",
}


def make_step(identifier: str, prompt: str = "Do the work.", **fields: Any) -> Json:
    """Return an agent step that the fake model answers from the script named `identifier`."""
    node = {"type": "step", "id": identifier, "agent": "wf-coder"}
    return node | {"prompt": f"[[{identifier}]] {prompt}"} | fields


def make_review(identifier: str = "review", prompt: str = "Review it.", **fields: Any) -> Json:
    return make_step(identifier, prompt, agent="semantic_reviewer", **fields)


def make_command(identifier: str, run: str, **fields: Any) -> Json:
    return {"type": "command", "id": identifier, "run": run} | fields


def make_repeat(
    *steps: Json, max_iterations: int = 3, on_max_iterations: str = "abort", **fields: Any
) -> Json:
    node = {
        "type": "repeat",
        "id": "loop",
        "maxIterations": max_iterations,
        "onMaxIterations": on_max_iterations,
    }
    return node | {"steps": steps} | fields


def make_parallel(policy: str, *branches: Json) -> Json:
    return {"type": "parallel", "id": "fan", "joinPolicy": policy, "branches": branches}


def make_file_condition(path: str, value: str = "APPROVED") -> Json:
    return {"fileCheck": {"path": path, "jsonPath": "verdict", "value": value}}


def call_write_file(path: str, content: str, **options: Any) -> ScriptedTurn:
    mkdir_command = f'mkdir -p "$(dirname {path})"'
    return call_bash(f"{mkdir_command} && printf %s {shlex.quote(content)} > {path}", **options)


def call_send_message(severity: str, message: str = "That is all.") -> ScriptedTurn:
    return call_tool("send_message", severity=severity, message=message)


def submit_approval(*findings: Json) -> ScriptedTurn:
    return call_tool(
        "submit_verdict", verdict="APPROVED", summary="Sound.", findings=list(findings)
    )


def submit_rejection(*findings: Json) -> ScriptedTurn:
    arguments = {"verdict": "CHANGES_REQUESTED", "summary": "Not yet.", "findings": list(findings)}
    return call_tool("submit_verdict", **arguments)


def make_reported_finding(
    title: str, path: str = "value.txt", line: int = 1, **fields: Any
) -> Json:
    location = {"path": path, "line": line}
    return {"title": title, "detail": f"About: {title}", "severity": "blocking"} | location | fields


def get_check_conclusion(repo: Any, sha: str, name: str = "proofbot") -> str | None:
    """Return the conclusion of the newest check run called `name` on the commit `sha`."""
    runs = [run for run in repo.list_check_runs(sha) if run["name"] == name]
    return max(runs, key=lambda run: run["id"])["conclusion"] if runs else None


def get_bot_comment_text(thread: Any) -> str:
    return "\n".join(comment["body"] for comment in thread.bot_comments)
