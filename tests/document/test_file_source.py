import os

import pytest

from bot.document.file_source import DirectoryFiles


@pytest.fixture
def files(tmp_path):
    names = ["a.md", "docs/b.md", ".git/config", "web/node_modules/c.md", "env/pyvenv.cfg"]
    for path in [*(tmp_path / "repo" / name for name in names), tmp_path / "out/private.md"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    (tmp_path / "repo/in.md").symlink_to("docs/b.md")
    (tmp_path / "repo/out.md").symlink_to("../out/private.md")
    (tmp_path / "repo/out").symlink_to("../out")
    return DirectoryFiles(tmp_path / "repo")


def test_directory_files_reads_up_to_limit(files):
    assert files.read_file("a.md", 2) == b"a."


def test_directory_files_follows_symlink_inside_root(files):
    assert files.read_file("in.md", 99) == b"b.md"


@pytest.mark.parametrize("path", ["out.md", "out/private.md", "../out/private.md", "docs", "a\0"])
def test_directory_files_returns_none_unless_path_is_file_inside_root(files, path):
    assert files.read_file(path, 99) is None


def test_directory_files_does_not_open_pipe(files):
    os.mkfifo(files.root / "pipe")
    assert files.read_file("pipe", 99) is None


def test_directory_files_lists_only_repository_files(files):
    assert files.list_files("") == ["a.md", "docs/b.md", "in.md"]
    assert files.list_files("docs") == ["docs/b.md"]
    assert files.list_files("out") == []
    assert files.list_files("x") == []
