"""The reporters, with real test runners in the real sandbox."""

import ast
import json
import shutil
import sys
import sysconfig
from copy import replace
from pathlib import Path

import pytest

from bot.cancellation import CancellationToken
from bot.config.settings import Check
from bot.sandbox.command import SandboxDirectories
from bot.verification.check_execution import execute_check
from bot.verification.reporters.instrumentation import SCRIPTS_DIRECTORY
from bot.verification.results import TestCounts
from tests.support.fake_model import call_bash
from tests.support.samples import make_config, make_step
from tests.workspace.factory import shared_sandbox

__all__ = ["shared_sandbox"]

SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
PYTHON_FILES = {
    "test_outer.py": """\
import os, subprocess, sys, unittest
class Outer(unittest.TestCase):
    def test_environment(self):
        self.assertNotIn("proofbot-reporters", os.environ["PATH"])
    def test_inner_runners(self):
        subprocess.run([sys.executable, "-m", "unittest", "inner"], env={})
        unittest.main("inner", argv=["inner"], exit=False)
    @unittest.expectedFailure
    def test_expected_failure(self):
        self.fail()
""",
    "inner.py": "import unittest\nclass Inner(unittest.TestCase):\n def test_a(self): self.fail()",
    "flaky.py": "import os\ndef test_a(): pass\ndef test_b(): assert 'RETRY' in os.environ",
}
NODE_FILES = {
    "outer.js": """\
const { describe, it } = require('node:test')
require('node:assert').equal(process.env.NODE_OPTIONS, '--no-warnings')
describe('suite', () => {
  it('inner runner', () => {
    require('node:child_process').spawnSync(process.execPath, ['inner.js'])
  })
  it('later', { todo: true }, () => { throw new Error() })
})
""",
    "inner.js": "require('node:test')('total', () => { throw new Error() })",
}
FAILING_XML = "<s><testcase name='a'><failure/></testcase></s>"
requires_node = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")


class BareCheckout:
    """A working tree without git. Its commands can read the packages of this test run."""

    def __init__(self, sandbox, root):
        self.sandbox, self.directories = sandbox, SandboxDirectories(root)
        self.workdir = sandbox.get_workdir(self.directories)

    def run_command(self, command, cancel):
        readable_paths = [SITE_PACKAGES, Path(sys.base_prefix).resolve()]
        command = replace(command, readable_paths=readable_paths)
        return self.sandbox.run_command(self.directories, command, cancel)

    def run_check(self, script, files=frozendict()):
        for name, content in files.items():
            path = self.directories.work / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
            path.chmod(0o755)
        return execute_check(self, Check("tests", script), CancellationToken())


@pytest.fixture
def checkout(shared_sandbox, tmp_path):
    return BareCheckout(shared_sandbox, tmp_path)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("env -i PATH=$PATH python -I -W error -m unittest", TestCounts(2, 0, 1)),
        ("python -m pytest -W error", TestCounts(2, 0, 1)),
        ("python -m pytest flaky.py || RETRY= python -m pytest flaky.py --lf", TestCounts(2, 0, 0)),
        ("python -m unittest inner || true", TestCounts(0, 1, 0, ("inner.Inner.test_a",))),
        ("python -m unittest flaky || true", TestCounts(0, 0, 0)),
        ("! PROOFBOT_IGNORE_TESTS=1 python -m unittest inner", None),
    ],
)
def test_python_reporter_counts_only_outermost_runner(checkout, script, expected):
    python = Path(sys.executable).resolve()
    setup = f"{python} -m venv --without-pip .venv"
    setup += f"; cd .venv/lib/*/site-packages; echo {SITE_PACKAGES} > tests.pth"
    checkout.run_check(setup, PYTHON_FILES)
    exports = "export PATH=$PWD/.venv/bin:$PATH PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"
    execution = checkout.run_check(f"{exports}; {script}")
    assert (execution.result.exit_code, execution.tests) == (0, expected), execution.result.output


@pytest.mark.parametrize("name", ["python_hook.py", "python_reporter.py"])
def test_python_reporter_has_python_3_7_syntax(name):
    module = ast.parse((SCRIPTS_DIRECTORY / name).read_text(), feature_version=(3, 7))
    decorators = [item for node in ast.walk(module) for item in getattr(node, "decorator_list", ())]
    assert not any("[" in ast.unparse(decorator) for decorator in decorators)


@requires_node
@pytest.mark.integration
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("NODE_OPTIONS=--no-warnings node --test outer.js", TestCounts(1, 0, 1)),
        ("node inner.js", TestCounts(0, 1, 0, ("inner.js > total",))),
        ("node --test", TestCounts(0, 0, 0)),
        ("node -e 0", None),
    ],
)
def test_node_reporter_counts_only_outermost_runner(checkout, script, expected):
    execution = checkout.run_check(script, NODE_FILES)
    assert execution.tests == expected, execution.result.output


@requires_node
@pytest.mark.integration
def test_node_reporter_is_absent_from_coverage_report(checkout):
    script = "node --test --experimental-test-coverage inner.js"
    assert "hook.cjs" not in checkout.run_check(script, NODE_FILES).result.output


@pytest.mark.integration
def test_go_wrapper_prints_only_output_of_failing_tests(checkout):
    events = [
        {"Action": "output", "Test": "A", "Output": "hidden\n"},
        {"Action": "pass", "Test": "A"},
        {"Action": "output", "Test": "B", "Output": '\t"c:\\new"\n'},
        {"Action": "fail", "Test": "B"},
    ]
    lines = (json.dumps(event | {"Package": "p"}, separators=(",", ":")) for event in events)
    files = {
        "events": "\n".join(lines) + "\n",
        "go": '#!/bin/sh\n[ "$*" = "test -json ./..." ] && cat events; exit 3',
    }
    checkout.run_check("mkdir -p ~/.local/bin; cp go ~/.local/bin", files)
    execution = checkout.run_check("PATH=${PATH%%:*}:~/.local/bin:$PATH; go test ./...")
    assert (execution.result.exit_code, execution.result.output) == (3, '\t"c:\\new"\n')
    assert execution.tests == TestCounts(1, 1, 0, ("p.B",))


@pytest.mark.integration
def test_report_files_count_only_if_check_wrote_them_for_project(checkout):
    files = {"old/target/surefire-reports/TEST-a.xml": FAILING_XML, "failing.xml": FAILING_XML}
    script = """sleep 0.02
        for directory in build/test-results/test target/it/sample/target/surefire-reports; do
          mkdir -p $directory; cp failing.xml $directory/TEST-a.xml
        done; exec true"""
    assert checkout.run_check(script, files).tests == TestCounts(0, 1, 0, ("a",))


@requires_node
@pytest.mark.integration
def test_junit_report_from_script_replaces_collected_results(checkout):
    files = NODE_FILES | {"run": "node inner.js; echo '<testcase/>' > $PROOFBOT_JUNIT"}
    assert checkout.run_check("sh run", files).tests == TestCounts(1, 0, 0)


@pytest.mark.integration
def test_instrumented_check_keeps_its_line_numbers_and_empty_stdin(checkout):
    output = checkout.run_check("cat\nmissing-program").result.output
    assert output.endswith(": line 2: missing-program: command not found\n")
    assert output.count("\n") == 1


@requires_node
def test_agent_change_that_stops_runner_from_starting_is_unverified(local_runner, fake_model):
    files = {"run.sh": "node total.js", "total.js": "require('node:test')('total', () => {})"}
    local_runner.commit_files(files | make_config(checks={"tests": "sh run.sh"}))
    fake_model.set_script("code", [call_bash("echo true > run.sh")])
    report = local_runner.run_recipe(make_step("code"))
    assert report.verdict == "UNVERIFIED"
    assert "removed or skipped: `total.js > total`" in report.reasons[0]
