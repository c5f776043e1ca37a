"""The differences between two outputs."""

import pytest

from bot.git.command import GitRunner
from bot.verification.comparison import LineChange
from bot.verification.output_diff import list_line_changes, sample_line_changes, shorten_line_change


@pytest.mark.parametrize(
    ("base_lines", "head_lines", "expected_changes"),
    [
        (["same"], ["same"], []),
        (["same", "old"], ["same", "new"], [LineChange("old", "new")]),
        (["-- a", "@@ b\0"], [], [LineChange("-- a", None), LineChange("@@ b\0", None)]),
        (["a\r"], ["a"], [LineChange("a\r", "a")]),
        (
            ["f(1) -> 1", "f(2) -> 2"],
            ["warning", "f(1) -> 3", "f(2) -> 4"],
            [
                LineChange("1", "3", "f(1)"),
                LineChange("2", "4", "f(2)"),
                LineChange(None, "warning"),
            ],
        ),
    ],
)
def test_list_line_changes_pairs_lines_by_input(tmp_path, base_lines, head_lines, expected_changes):
    assert list_line_changes(GitRunner(tmp_path, {}), base_lines, head_lines) == expected_changes


def test_sample_line_changes_includes_a_rare_kind_of_change():
    changes = [LineChange(str(index), str(index + 1), f"f({index})") for index in range(5000)]
    changes[3333] = LineChange("3333", "KeyError", "f(3333)")
    sample = sample_line_changes(changes, 10)
    assert len(sample) == 10
    assert changes[3333] in sample


def test_shorten_line_change_keeps_the_first_difference():
    change = shorten_line_change(LineChange("x" * 500 + "old" + "y" * 500, "x" * 500 + "new"), 50)
    assert change == LineChange(f"…{'x' * 20}old{'y' * 27}…", f"…{'x' * 20}new")
