import pytest

from bot.errors import InputError
from bot.storage.run_index import RunIndex, RunRecord


def test_get_run_by_prefix_requires_exactly_one_match(open_database):
    run_index = RunIndex(open_database())
    for run_id in ("ab1", "ab2"):
        run_index.upsert_run(
            RunRecord(run_id, "topic", "repo", None, "review", "running", None, 0, 0, "{}")
        )
    assert run_index.get_run_by_prefix("ab1").id == "ab1"
    with pytest.raises(InputError, match="could be ab"):
        run_index.get_run_by_prefix("ab")
    for prefix in ("", "%", "a\0", "\udcff"):
        with pytest.raises(InputError, match="There is no run"):
            run_index.get_run_by_prefix(prefix)
