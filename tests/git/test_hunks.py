from bot.git.hunks import DiffLine, parse_hunks


def test_parse_hunks_numbers_lines_in_both_files():
    patch = "--- a/f\n+++ b/f\n@@ -4,2 +9,2 @@ def f():\n same\n--- old\n+++ new\n\\ No newline\n"
    assert list(parse_hunks(patch)) == [
        DiffLine("metadata", "--- a/f"),
        DiffLine("metadata", "+++ b/f"),
        DiffLine("metadata", "@@ -4,2 +9,2 @@ def f():"),
        DiffLine("context", " same", 4, 9),
        DiffLine("removed", "--- old", 5, None),
        DiffLine("added", "+++ new", None, 10),
        DiffLine("marker", "\\ No newline"),
    ]


def test_parse_hunks_ends_a_hunk_at_the_next_file_header():
    patch = "@@ -1 +0,0 @@\n-old\ndiff --git a/f b/f\n+++ b/f\n"
    assert [line.kind for line in parse_hunks(patch)] == ["metadata", "removed", *["metadata"] * 2]
