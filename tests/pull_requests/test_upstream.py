"""Tags, submodules and LFS objects of a repository on GitHub."""

import socket

import pytest

from bot.git.command import FetchError
from bot.git.mirror import Mirror
from bot.git.upstream.public import PublicUpstream
from bot.pull_requests.upstream import parse_repository_name
from tests.support.actions_runner import make_recipe_file
from tests.support.fake_model import call_bash
from tests.support.github.git.bare import Gitlink
from tests.support.samples import get_bot_comment_text, make_config, make_step

LFS_ATTRIBUTES = {".gitattributes": "*.bin filter=lfs -text\n"}
SUBMODULE_CHECK_CONFIG = make_config(checks={"tests": "grep -r valid vendor --include=code.txt"})


def build_submodule_files(repo, url=None):
    url = url or f"../{repo.name}.git"
    return {
        ".gitmodules": f'[submodule "vendor"]\n\tpath = vendor\n\turl = {url}\n',
        "vendor": Gitlink(repo.get_branch_head("main")),
    }


def verify_pull(actions_runner, repo, files=None, **options):
    pull = repo.open_pull("feature", files or {"value.txt": "2\n"})
    return actions_runner.run_job(pull.post_comment("/proofbot verify"), **options).get(
        "verdict"
    ), pull


@pytest.fixture
def private_library(fake_github):
    return fake_github.create_repo("acme/library", {"code.txt": "valid\n"}, private=True)


def test_describe_counts_commits_beyond_the_shallow_fetch(actions_runner, fake_github, monkeypatch):
    monkeypatch.setattr("bot.pull_requests.repository_context.INITIAL_FETCH_DEPTH", 2)
    repo = fake_github.create_repo(
        "acme/shop", make_config(checks={"tests": "git describe --tags | grep v1-6"})
    )
    repo.git.run_git("tag", "v1", "main")
    for number in range(5):
        repo.commit_to_branch("main", {"value.txt": str(number)})
    assert verify_pull(actions_runner, repo)[0] == "APPROVED"


def test_nested_private_submodule_of_the_default_branch_is_fetched(
    actions_runner, fake_github, private_library
):
    outer = fake_github.create_repo(
        "acme/outer", build_submodule_files(private_library), private=True
    )
    files = build_submodule_files(outer, "git@127.0.0.1:acme/outer.git")
    repo = fake_github.create_repo("acme/shop", files | SUBMODULE_CHECK_CONFIG)
    assert verify_pull(actions_runner, repo)[0] == "APPROVED"


def test_private_submodule_that_a_pull_request_adds_gets_no_token(
    actions_runner, fake_github, private_library
):
    repo = fake_github.create_repo("acme/shop", SUBMODULE_CHECK_CONFIG)
    verdict, pull = verify_pull(actions_runner, repo, build_submodule_files(private_library))
    assert verdict == "UNVERIFIED"
    assert "without a token" in get_bot_comment_text(pull)


def test_public_submodule_that_a_pull_request_adds_is_fetched(actions_runner, fake_github):
    library = fake_github.create_repo("acme/library", {"code.txt": "valid\n"})
    repo = fake_github.create_repo("acme/shop", SUBMODULE_CHECK_CONFIG)
    assert verify_pull(actions_runner, repo, build_submodule_files(library))[0] == "APPROVED"


@pytest.mark.parametrize(
    ("change", "expected_verdict"),
    [({"vendor": Gitlink("2" * 40)}, "UNVERIFIED"), ({"value.txt": "2\n"}, "APPROVED")],
)
def test_unfetchable_submodule_blocks_passing_checks_only_if_changed(
    actions_runner, fake_github, private_library, change, expected_verdict
):
    files = build_submodule_files(private_library) | {"vendor": Gitlink("1" * 40)}
    repo = fake_github.create_repo("acme/shop", files | make_config(checks={"tests": "true"}))
    verdict, pull = verify_pull(actions_runner, repo, change)
    assert verdict == expected_verdict
    assert "affected paths: `vendor`" in get_bot_comment_text(pull)


def test_submodule_write_is_reported_as_uncommitted(
    actions_runner, fake_github, fake_model, private_library
):
    files = build_submodule_files(private_library) | make_recipe_file("edit", make_step("code"))
    pull = fake_github.create_repo("acme/shop", files).open_pull("feature", {"value.txt": "2\n"})
    fake_model.set_script("code", [call_bash("echo 2 > vendor/code.txt")])
    actions_runner.run_job(pull.post_comment("/proofbot edit"))
    assert "`vendor/code.txt` were not committed" in fake_model.calls[-1].latest_input
    assert "`vendor/code.txt` were not committed" in get_bot_comment_text(pull)


@pytest.mark.parametrize("is_uploaded", [True, False])
def test_lfs_content_of_a_private_repository_is_downloaded(
    actions_runner, fake_github, is_uploaded
):
    files = LFS_ATTRIBUTES | make_config(checks={"tests": "grep -x weights model.bin"})
    repo = fake_github.create_repo("acme/shop", files, private=True)
    repo.commit_to_branch("main", {"model.bin": repo.upload_lfs_object(b"weights\n")})
    if not is_uploaded:
        repo.lfs_objects.clear()
    assert verify_pull(actions_runner, repo)[0] == ("APPROVED" if is_uploaded else "UNVERIFIED")


def test_lfsconfig_cannot_direct_the_token_to_another_repository(
    actions_runner, fake_github, private_library
):
    repo = fake_github.create_repo(
        "acme/shop", make_config(checks={"tests": "grep -x secret model.bin"})
    )
    files = {
        ".lfsconfig": f"[lfs]\nurl = {private_library.html_url}.git/info/lfs\n",
        "model.bin": private_library.upload_lfs_object(b"secret\n"),
    }
    verdict, pull = verify_pull(actions_runner, repo, LFS_ATTRIBUTES | files)
    assert verdict == "UNVERIFIED"
    assert "HTTP 401" in get_bot_comment_text(pull)


def test_outage_while_fetching_a_submodule_suspends_the_run(
    actions_runner, fake_github, private_library, monkeypatch
):
    monkeypatch.setattr("bot.github.remote.RETRY_DELAYS_SEC", ())

    def fail_library_requests(application):
        def handle_request(environ, start_response):
            if "/library.git" not in environ["PATH_INFO"]:
                return application(environ, start_response)
            start_response("503 Service Unavailable", [])
            return []

        return handle_request

    fake_github.add_middleware(fail_library_requests)
    repo = fake_github.create_repo(
        "acme/shop", build_submodule_files(private_library) | SUBMODULE_CHECK_CONFIG
    )
    pull = repo.open_pull("feature", {"value.txt": "2\n"})
    assert actions_runner.run_job(pull.post_comment("/proofbot verify"))["status"] == "waiting"


@pytest.mark.parametrize("scheme", ["http", "ssh", "git", "https"])
def test_public_upstream_does_not_connect_to_a_local_server(tmp_path, scheme):
    with socket.create_server(("127.0.0.1", 0)) as server:
        upstream = PublicUpstream(f"{scheme}://127.0.0.1:{server.getsockname()[1]}/library.git")
        with pytest.raises(FetchError, match="public"):
            upstream.fetch_commit(Mirror(tmp_path), "1" * 40)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("url", "expected_name"),
    [
        ("https://github.com/acme/shop", "acme/shop"),
        ("https://GitHub.com/acme/shop.js.git/", "acme/shop.js"),
        ("git@github.com:acme/shop.git", "acme/shop"),
        ("ssh://git@github.com/acme/shop.git", "acme/shop"),
        ("git://github.com/acme/shop", "acme/shop"),
        ("https://github.com.example/acme/shop", None),
        ("https://github.com@example.com/acme/shop", None),
        ("https://github.com/acme/shop/../other", None),
        ("https://github.com/acme/..", None),
    ],
)
def test_parse_repository_name_accepts_only_the_own_host(url, expected_name):
    assert parse_repository_name(url, "https://github.com") == expected_name
