"""Tests that the App's checkouts include tags, private submodules and LFS content."""

from tests.support.cli_process import wait_until
from tests.support.github.git.bare import Gitlink
from tests.support.samples import get_check_conclusion, make_config

CHECK_COMMAND = "git describe --tags | grep ^v1; grep -x weights vendor/model.bin"


def test_check_reads_tags_and_lfs_content_of_private_submodule(make_app_server, fake_github):
    library = fake_github.create_repo(
        "acme/library", {".gitattributes": "*.bin filter=lfs\n"}, private=True
    )
    library.commit_to_branch("main", {"model.bin": library.upload_lfs_object(b"weights\n")})
    files = {
        ".gitmodules": '[submodule "vendor"]\npath = vendor\nurl = ../library\n',
        "vendor": Gitlink(library.get_branch_head("main")),
    }
    repo = fake_github.create_repo(
        "acme/shop", files | make_config(checks={"tests": CHECK_COMMAND})
    )
    repo.git.run_git("tag", "v1", "main")
    pull = repo.open_pull("feature", {"value.txt": "2\n"})
    make_app_server().start_worker().deliver_event(pull.post_comment("/proofbot verify"))
    wait_until(
        lambda: any(check_run["conclusion"] for check_run in repo.list_check_runs(pull.head))
    )
    check_name = repo.list_check_runs(pull.head)[-1]["name"]
    assert get_check_conclusion(repo, pull.head, check_name) == "success"
