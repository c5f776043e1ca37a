"""Replacing lines in a tree."""

import pytest

from bot.git.line_edits import LineEditError, replace_lines
from bot.git.mirror import Mirror


@pytest.fixture
def mirror(tmp_path):
    return Mirror(tmp_path)


def make_tree(mirror, content, mode="100755"):
    empty_tree = mirror.git.read_output("mktree")
    return mirror.edit_tree(empty_tree, {b"a b": f"{mode} {mirror.write_blob(content)}"})


@pytest.mark.parametrize(
    ("content", "texts", "expected_content"),
    [
        (b"a\r\nb\r\nc", {1: "x\ny\n", 3: "z"}, b"x\r\ny\r\nb\r\nz"),
        (b"\xe9\x0c\rb\nc\n", {2: "x"}, b"\xe9\x0c\rb\nx\n"),
    ],
)
def test_replace_lines_preserves_other_bytes_and_mode(mirror, content, texts, expected_content):
    edits = {("a b", line_number): text for line_number, text in texts.items()}
    tree = replace_lines(mirror, make_tree(mirror, content), edits)
    assert tree == make_tree(mirror, expected_content)


@pytest.mark.parametrize(
    ("location", "mode"),
    [
        (("a b", 0), "100644"),
        (("a b", 2), "100644"),
        (("../a", 1), "100644"),
        (("a b", 1), "120000"),
    ],
)
def test_replace_lines_rejects_a_missing_line(mirror, location, mode):
    with pytest.raises(LineEditError):
        replace_lines(mirror, make_tree(mirror, b"a\n", mode), {location: "x"})
