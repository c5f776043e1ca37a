import os

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from bot.agents.tools.base import ToolError
from bot.agents.tools.shell import MAX_TOOL_OUTPUT_CHARS
from bot.agents.tools.text_replacement import replace_text
from tests.agents.tool_harness import ToolHarness

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def harness(tmp_path):
    return ToolHarness(tmp_path)


@pytest.mark.parametrize("content", [b"a\n\nb\n", b"a\n\nb", BOM + b"a\r\n\r\nb\r\n"])
def test_read_file_normalizes_bom_and_line_endings(harness, content):
    harness.write_files({"f": content})
    assert harness.invoke_tool("read_file", path="f") == "1\ta\n2\t\n3\tb"


def test_read_file_range_reports_next_offset(harness):
    harness.write_files({"f": "a\nb\nc\nd\n", "empty": ""})
    assert harness.invoke_tool("read_file", path="f", offset=2, limit=2) == (
        "2\tb\n3\tc\n[lines 2 to 3 of 4. For more, set offset to 4.]"
    )
    assert harness.invoke_tool("read_file", path="empty") == "[the file is empty]"
    with pytest.raises(ToolError, match="ends at line 4"):
        harness.invoke_tool("read_file", path="f", offset=5)


def test_read_file_truncates_large_file_and_long_lines(harness):
    harness.write_files({"f": ("é" * 100_000 + "\n") * 50})
    text = harness.invoke_tool("read_file", path="f")
    assert len(text) < MAX_TOOL_OUTPUT_CHARS + 100
    assert "é [line truncated]\n2\té" in text
    assert text.endswith("of 50. For more, set offset to 15.]")


@pytest.mark.parametrize(
    ("path", "expected_error"),
    [
        ("logo.png", "binary file of 6 bytes"),
        ("src", "is a directory"),
        ("absent", "no file absent"),
        ("pipe", "not a readable file"),
        ("a\0b", "NUL"),
    ],
)
def test_file_tools_explain_unreadable_path(harness, path, expected_error):
    harness.write_files({"logo.png": b"\x89PNG\0\0", "src/a": ""})
    os.mkfifo(harness.root / "pipe")
    with pytest.raises(ToolError, match=expected_error):
        harness.invoke_tool("read_file", path=path)
    with pytest.raises(ToolError, match=expected_error):
        harness.invoke_tool("edit_file", path=path, oldText="a", newText="b")


@pytest.mark.parametrize("name", ["-n", "a b/$(touch x);'\"`", ":(top)*", "-d/naïve.txt", "-"])
def test_file_tools_treat_shell_metacharacters_as_text(harness, name):
    harness.invoke_tool("write_file", path=name, content="$(touch x) `touch x` \\n\n")
    harness.invoke_tool("edit_file", path=name, oldText="\\n", newText="\\1 $HOME")
    line = "$(touch x) `touch x` \\1 $HOME"
    assert (harness.root / name).read_text() == line + "\n"
    assert harness.invoke_tool("read_file", path=name) == f"1\t{line}"
    assert harness.invoke_tool("list_files") == name
    assert (
        harness.invoke_tool("search_files", pattern=line, literal=True, path=name)
        == f"{name}:1:{line}"
    )


def test_edit_file_preserves_other_bytes_and_mode(harness):
    harness.write_files({"run": BOM + b"one\r\ntwo\r\ncaf\xe9\nlast"})
    (harness.root / "run").chmod(0o755)
    result = harness.invoke_tool("edit_file", path="run", oldText="one\ntwo", newText="1\n2\n3")
    assert result == "Edited run at line 1."
    assert (harness.root / "run").read_bytes() == BOM + b"1\r\n2\r\n3\r\ncaf\xe9\nlast"
    assert (harness.root / "run").stat().st_mode & 0o777 == 0o755


def test_write_file_preserves_bom_and_line_endings(harness):
    harness.write_files({"f": BOM + b"old\r\n"})
    harness.invoke_tool("write_file", path="f", content="a\nb\n")
    assert (harness.root / "f").read_bytes() == BOM + b"a\r\nb\r\n"


@pytest.mark.parametrize(
    ("old_text", "expected_error"),
    [
        ("x = 1", "2 times, at lines 1, 4"),
        ("def total():\n    return x", "closest text is at line 2:\ndef total\\(\\):\n\treturn x"),
        ("2\tdef total():", "line numbers"),
        ("nothing like it", "Read the file again"),
        ("", "write_file"),
        ("new", "the same"),
    ],
)
def test_failed_edit_returns_hint_without_modifying_file(harness, old_text, expected_error):
    content = "x = 1\ndef total():\n\treturn x\nx = 1\n"
    harness.write_files({"f": content})
    with pytest.raises(ToolError, match=expected_error):
        harness.invoke_tool("edit_file", path="f", oldText=old_text, newText="new")
    assert (harness.root / "f").read_text() == content


TEXTS = st.text("ab\\.\n", max_size=12)


@given(TEXTS, TEXTS.filter(bool), TEXTS, TEXTS, st.sampled_from(["\n", "\r\n"]))
def test_replace_all_matches_str_replace_for_both_line_endings(
    prefix, old_text, suffix, new_text, line_ending
):
    assume(old_text != new_text)
    content = f"{prefix}{old_text}{suffix}\n"
    edited, lines = replace_text(
        content.replace("\n", line_ending), old_text, new_text, replace_all=True
    )
    assert edited == content.replace(old_text, new_text).replace("\n", line_ending)
    assert len(lines) == content.count(old_text)


def test_file_tools_reject_symlink_out_of_sandbox(harness, tmp_path):
    external_file = tmp_path / "outside.txt"
    external_file.write_text("private")
    (harness.root / "link").symlink_to(external_file)
    with pytest.raises(ToolError):
        harness.invoke_tool("read_file", path="link")
    with pytest.raises(ToolError):
        harness.invoke_tool("write_file", path="link", content="changed")
    assert external_file.read_text() == "private"


@pytest.mark.parametrize("path", [".git/config", "link/config", "link/new/file"])
def test_write_file_rejects_git_directory(harness, path):
    (harness.root / "link").symlink_to(".git")
    with pytest.raises(ToolError, match=r"Files in \.git"):
        harness.invoke_tool("write_file", path=path, content="")


@pytest.fixture
def populated_harness(harness):
    names = ["a.py", "gone.py", "src/b.py", "src/c.ts", "src/forced.log", "lib/deep/d.py"]
    harness.write_files(dict.fromkeys(names, "first\nHit 12\n") | {".gitignore": "lib/\n*.log\n"})
    harness.write_files({"logo.png": b"\0Hit 12\n"})
    harness.run_git("add", "-f", "a.py", "gone.py", "src/b.py", "src/forced.log")
    (harness.root / "gone.py").unlink()
    return harness


@pytest.mark.parametrize(
    ("arguments", "expected_paths"),
    [
        ({"glob": "*.{py,ts,log}"}, ["a.py", "src/b.py", "src/c.ts", "src/forced.log"]),
        ({"path": "src/", "glob": "*.py"}, ["src/b.py"]),
        ({"glob": "src/**/*.ts"}, ["src/c.ts"]),
        ({"path": "lib"}, ["lib/deep/d.py"]),
        ({"path": "lib/deep/d.py"}, ["lib/deep/d.py"]),
    ],
)
def test_list_and_search_select_same_files(populated_harness, arguments, expected_paths):
    assert populated_harness.invoke_tool("list_files", **arguments).split("\n") == expected_paths
    matches = populated_harness.invoke_tool(
        "search_files", pattern=r"hit \d+$", ignoreCase=True, **arguments
    )
    assert matches.split("\n") == [f"{name}:2:Hit 12" for name in expected_paths]


def test_conflicted_file_appears_once_in_results(harness):
    commit_arguments = (
        "-c",
        "user.name=A",
        "-c",
        "user.email=a@example.com",
        "commit",
        "-qm",
        "Change",
    )
    for content, checkout_options in (
        ("base", "-b one"),
        ("ours", "-B one"),
        ("theirs", "-b two HEAD~"),
    ):
        harness.run_git("checkout", "-q", *checkout_options.split())
        harness.write_files({"f": f"{content}\n"})
        harness.run_git("add", "f")
        harness.run_git(*commit_arguments)
    assert "CONFLICT" in harness.invoke_tool(
        "bash", command="git -c user.name=A -c user.email=a@b merge one"
    )
    assert harness.invoke_tool("list_files") == "f"
    assert harness.invoke_tool("search_files", pattern="^ours") == "f:4:ours"


def test_list_and_search_accept_directory_outside_repository(harness):
    harness.invoke_tool("write_file", path="/tmp/logs/out.txt", content="a\nb\nc\nd\n")
    assert harness.invoke_tool("list_files", path="/tmp/logs") == "/tmp/logs/out.txt"
    assert harness.invoke_tool("search_files", path="/tmp/logs", pattern="a", context=1) == (
        "/tmp/logs/out.txt:1:a\n/tmp/logs/out.txt:2:b"
    )


def test_search_tools_distinguish_no_match_from_errors(populated_harness):
    assert (
        populated_harness.invoke_tool("search_files", pattern="Hit", glob="*.png")
        == "No lines match."
    )
    assert populated_harness.invoke_tool("list_files", glob="*.go") == "No files match."
    with pytest.raises(ToolError, match=r"\(open"):
        populated_harness.invoke_tool("search_files", pattern="(open")
    with pytest.raises(ToolError, match="no file or directory nowhere"):
        populated_harness.invoke_tool("list_files", path="nowhere")


def test_search_tools_summarize_large_results(harness):
    harness.write_files({f"big/{index}": "hit\n" for index in range(500)} | {"top": ""})
    assert (
        harness.invoke_tool("list_files")
        == "[501 files; directories are summarized]\nbig/ (500 files)\ntop"
    )
    assert "\n[at least 300 more omitted." in harness.invoke_tool("search_files", pattern="hit")
