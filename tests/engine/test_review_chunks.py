"""Properties of splitting a diff into review chunks."""

import difflib

from hypothesis import given
from hypothesis import strategies as st

from bot.engine.review.chunks import add_line_numbers, pack_segments, split_patch

# Lines that resemble diff syntax or contain unusual line separators.
EDGE_CASE_LINES = [
    "",
    "x",
    "-y",
    "+z",
    "\\",
    "@@ -1 +9 @@",
    "diff --git a/x b/x",
    "a\rb",
    "\f\u2028",
]
FILES = st.lists(st.sampled_from(EDGE_CASE_LINES), max_size=25)


@given(FILES, FILES, st.integers(0, 3))
def test_add_line_numbers_matches_new_file(old_lines, new_lines, context_size):
    diff = list(
        difflib.unified_diff(old_lines, new_lines, "a/f", "b/f", n=context_size, lineterm="")
    )
    lines = add_line_numbers("\n".join(["diff --git a/f b/f", *diff]) + "\n").split("\n")
    numbered_lines = [(int(line[:5]), line[7:]) for line in lines if line[:5].strip().isdigit()]
    assert all(new_lines[line_number - 1] == text for line_number, text in numbered_lines)
    assert len(numbered_lines) == sum(line[0] in "+ " for line in diff[2:])


@given(st.text("ab\n", max_size=200), st.integers(1, 40))
def test_split_patch_preserves_text_within_max_chars(body, max_chars):
    first_segment, *continuations = split_patch(f"file\n{body}", max_chars)
    assert all(segment.startswith("file (continued)\n") for segment in continuations)
    texts = [first_segment, *(segment.partition("\n")[2] for segment in continuations)]
    assert "".join(texts) == f"file\n{body}"
    assert max(map(len, texts)) <= max_chars


@given(st.lists(st.integers(1, 30)), st.integers(1, 40))
def test_pack_segments_preserves_order_within_max_chars(sizes, max_chars):
    texts = {(str(index), 0, 1): "x" * size for index, size in enumerate(sizes)}
    chunks = pack_segments(texts, max_chars)
    assert chunks
    assert [segment for chunk in chunks for segment in chunk] == list(texts)
    for chunk in chunks:
        assert len(chunk) == 1 or sum(len(texts[segment]) for segment in chunk) <= max_chars
