import pytest

from bot.agents.tools.base import ToolError
from tests.agents.tool_harness import ToolHarness
from tests.recipe.agent_files import make_agent, make_permission_rules

FILES = {
    "docs/a.md": "public",
    "src/b.py": "public",
    "src/.env": "secret",
    "private/c.key": "secret",
}


def make_harness(directory, **keys):
    harness = ToolHarness(directory, make_agent(**keys).denied_paths)
    harness.write_files(FILES)
    (harness.root / "docs/link").symlink_to("../private")
    return harness


@pytest.fixture
def harness(tmp_path):
    denied_paths = [".env", "./private/*.{key,crt}", "/tmp/external/**"]
    return make_harness(tmp_path, toolsSettings={"fs_read": {"deniedPaths": denied_paths}})


def test_read_of_denied_file_is_rejected_for_every_path_form(harness):
    assert "public" in harness.invoke_tool("read_file", path="src/b.py")
    absolute_path = harness.invoke_tool("bash", command="pwd").split()[0] + "//private/c.key"
    harness.invoke_tool("write_file", path="/tmp/external/d.txt", content="secret")
    external_path = "//tmp/external/d.txt"
    for path in (
        "src/.env",
        "src/../private/c.key",
        "docs/link/c.key",
        absolute_path,
        external_path,
    ):
        with pytest.raises(ToolError, match="do not allow it to read"):
            harness.invoke_tool("read_file", path=path)
    with pytest.raises(ToolError, match="do not allow it to read"):
        harness.invoke_tool("edit_file", path="src/.env", oldText="secre t", newText="x")


def test_list_and_search_omit_denied_files(harness):
    assert harness.invoke_tool("list_files").split() == ["docs/a.md", "docs/link", "src/b.py"]
    assert "src/b.py" in harness.invoke_tool("search_files", pattern="public")
    for path in (".", "src/.env", "docs/link", "docs/link/c.key"):
        assert harness.invoke_tool("search_files", pattern="secret", path=path) == "No lines match."


def test_deny_rule_with_exclude_confines_writes(tmp_path):
    harness = make_harness(
        tmp_path, **make_permission_rules(("fs_write", "deny", ["**"], ["docs/**", "*.md"]))
    )
    for path in ("docs/new/d.txt", "e.md"):
        harness.invoke_tool("write_file", path=path, content="x")
    for path in ("src/e.md", "docs/link/new/f", "docs/missing/../link/c.key", "/tmp/g"):
        with pytest.raises(ToolError):
            harness.invoke_tool("write_file", path=path, content="x")
    assert [path.read_text() for path in (harness.root / "private").iterdir()] == ["secret"]
    assert "public" in harness.invoke_tool("read_file", path="src/b.py")


def test_write_file_rejects_git_symlink_behind_missing_directory(harness):
    (harness.root / "link").symlink_to(".git")
    with pytest.raises(ToolError):
        harness.invoke_tool("write_file", path="missing/../link/new_file", content="x")
    assert not (harness.root / ".git/new_file").exists()
