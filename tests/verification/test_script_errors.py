"""Errors of a reproduction's own script, on the output of real interpreters."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bot.verification.expected_output import contains_expected_output
from bot.verification.results import CommandRecord
from bot.verification.script_errors import find_load_error, find_script_error

BASE_FILES = {
    "library.py": "def get_value(): return 1\n",
    "removed.py": "",
    "optional.py": "import absent_dependency\n",
    "library.js": "exports.getText = () => '1'\n",
    "generator.py": "def generate(): return eval('1')\n",
}
HEAD_FILES = {name: text for name, text in BASE_FILES.items() if name != "removed.py"} | {
    "library.py": "def get_value(): return 2\n",
    "added.py": "VALUE = 2\n",
    "undeclared.py": "import absent_dependency\n",
    "misspelled.py": "print(undefined_name)\n",
    "malformed.py": "def export(:\n",
    "malformed.js": "let x = (1\n",
    "library.js": "exports.getText = () => '{'\n",
    "generator.py": "def generate(): return eval('1 +')\n",
}
DIFF = "\n".join(f"{name}\n{text}" for name, text in BASE_FILES.items() ^ HEAD_FILES.items())
ONLY_ON_HEAD = "test -f added.py || exit 0; "


def run_script(script, directory):
    if "node " in script and not shutil.which("node"):
        pytest.skip("Node.js is not installed")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-c", f"exec 2>&1\n{script}"],
        cwd=directory,
        env={"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    return CommandRecord("reproduction", "f1", script, "", result.returncode, output=result.stdout)


@pytest.mark.parametrize(
    ("script", "expected_description"),
    [
        ("python -c 'import absent'", "missing module: absent"),
        ("python -m absent", "missing module: absent"),
        ("python -c 'import optional'", "missing module: absent_dependency"),
        ("python -c 'import absent' || { echo wrong value; exit 1; }", "missing module: absent"),
        ("python -c 'import added, absent'", "missing module: absent"),
        ("python -c 'from added import OTHER'", "undefined name: OTHER"),
        ("python -c 'import added; sys.exit(1)'", "undefined name: sys"),
        ("python -c 'import library; assert (1'", "syntax or compile error"),
        ("echo 'x = (' > script.py; python script.py", "syntax or compile error"),
        ("absent | grep -q 1", "missing program or file: absent"),
        ("if then", "syntax or compile error"),
        ("node -e 'require(\"absent\")'", "missing module: absent"),
        ("node -e 'let x = (1'", "syntax or compile error"),
        (f"{ONLY_ON_HEAD}python -c 'import absent'", "missing module: absent"),
        (f"{ONLY_ON_HEAD}python -c 'x = (1'", "syntax or compile error"),
        ("python -c 'import library; assert library.get_value() == 1'", None),
        ("python -c 'import added; assert added.VALUE == 1'", None),
        ("python -c 'import removed'", None),
        ("python -c 'import undeclared'", None),
        ("python -c 'import misspelled'", None),
        ("python -c 'import malformed'", None),
        ("python -c 'import generator; generator.generate(); exit(1)'", None),
        ("python -c 'try: import absent\nexcept ImportError: assert False'", None),
        ("node malformed.js", None),
        ("node -e 'JSON.parse(require(\"./library\").getText()); process.exit(1)'", None),
    ],
)
def test_find_script_error_separates_script_errors_from_defects(
    tmp_path, script, expected_description
):
    directories = [tmp_path / side / "work" for side in ("head", "base")]
    for directory, files in zip(directories, (HEAD_FILES, BASE_FILES), strict=True):
        directory.mkdir(parents=True)
        for name, text in files.items():
            (directory / name).write_text(text)
    record, base_record = (run_script(script, directory) for directory in directories)
    error = find_script_error(record, base_record, HEAD_FILES, lambda: DIFF)
    assert record.failed
    assert (error and error.description) == expected_description


@pytest.mark.parametrize(
    ("output", "is_in_project"),
    [
        ("kernel_require.rb:85:in `require': cannot load such file -- x (LoadError)", False),
        ("-e:1: syntax error, unexpected end-of-input", False),
        ("Can't locate X.pm in @INC (you may need to install it) at -e line 1.", False),
        ("syntax error at -e line 1, at EOF", False),
        ("T.java:1: error: package a.b does not exist", False),
        ("error[E0432]: unresolved import `x`\n --> tests/case.rs:1:5", False),
        ("error[E0308]: mismatched types\n --> src/lib.rs:1:5", True),
        ("./case_test.go:5:2: undefined: x", False),
        ("/tmp/example/main.go:5:2: undefined: x", False),
        ("/workspace/main.go:5:2: undefined: x", True),
        ("case.c:1:10: fatal error: x.h: No such file or directory", False),
        ("sh: 1: x: not found", False),
        ("ERROR: file or directory not found: test_case.py", False),
        ('E     File "/tmp/test_case.py", line 1\nE       x = (\nE   SyntaxError: no', False),
    ],
)
def test_find_load_error_locates_errors_of_other_tools(output, is_in_project):
    assert find_load_error(output, {"src/lib.rs", "main.go"}).is_in_project == is_in_project


@pytest.mark.parametrize(
    ("script", "is_matched"),
    [
        ("python -c 'assert 1 == 2, \"wrong total\"'", True),
        ("python -c 'assert 1 / 0, \"wrong total\"'", False),
        ("python -c 'assert max(\n1 / 0, \"wrong total\",\n)'", False),
        ('python -c \'raise ExceptionGroup("", [OSError()]) or "wrong total"\'', False),
        ("node -e 'throw new Error(\"wrong total\")'", True),
        ("node -e 'if (null.x) throw new Error(\"wrong total\")'", False),
        ("if then echo wrong total", False),
        ("echo '    wrong total'; exit 1", True),
    ],
)
def test_expected_output_does_not_match_echoed_source(tmp_path, script, is_matched):
    output = run_script(script, tmp_path).output
    assert "wrong total" in output
    assert contains_expected_output(output, "wrong total") == is_matched


@pytest.mark.parametrize(("error", "is_matched"), [("wrong total", True), ("KeyError", False)])
def test_expected_output_does_not_match_source_that_pytest_prints(error, is_matched):
    output = f"    def test_total():\n\n>       assert get(), 'wrong total'\nE       {error}\n"
    assert contains_expected_output(output, "wrong total") == is_matched
