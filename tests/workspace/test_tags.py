"""A checkout has the tags of the user's repository."""

from bot.cancellation import CancellationToken

DESCRIBE_COMMAND = "git describe --tags"


def describe_checkout(workspace_factory):
    return workspace_factory.run_script(
        workspace_factory.make_workspace(), f"{DESCRIBE_COMMAND} || echo untagged"
    ).splitlines()[-1]


def test_describe_matches_the_users_checkout(workspace_factory):
    workspace_factory.run_git("tag", "-a", "v1.0", "-m", "Release")
    workspace_factory.commit_files({"a.txt": "2\n"})
    assert describe_checkout(workspace_factory) == workspace_factory.run_git("describe", "--tags")


def test_moved_and_deleted_tags_are_updated(workspace_factory):
    workspace_factory.run_git("tag", "v1.0")
    describe_checkout(workspace_factory)
    workspace_factory.commit_files({"a.txt": "2\n"})
    workspace_factory.run_git("tag", "--force", "v1.0")
    assert describe_checkout(workspace_factory) == "v1.0"
    workspace_factory.run_git("tag", "--delete", "v1.0")
    assert describe_checkout(workspace_factory) == "untagged"


def test_new_tag_invalidates_cached_setup(workspace_factory):
    for tag in ("v1.0", "v2.0"):
        workspace_factory.run_git("tag", tag)
        setup = workspace_factory.make_setup_runner("git tag > versions")
        checkout = setup.prepare_checkout(
            workspace_factory.capture_snapshot(), CancellationToken()
        ).checkout
        assert tag in (checkout.directories.work / "versions").read_text()


def test_offline_partial_clone_copies_only_tags_of_mirrored_commits(workspace_factory):
    workspace_factory.run_git("tag", "-a", "v1.0", "-m", "Release")
    workspace_factory.run_git("checkout", "-qb", "release")
    workspace_factory.commit_files({"a.txt": "2\n"})
    workspace_factory.run_git("tag", "-a", "v2.0", "-m", "Release")
    workspace_factory.run_git("checkout", "-q", "main")
    workspace_factory.run_git("config", "uploadpack.allowFilter", "true")
    workspace_factory.run_git(
        "clone", "-q", "--filter=blob:none", f"file://{workspace_factory.checkout}", "../clone"
    )
    workspace_factory.checkout = workspace_factory.root / "clone"
    workspace_factory.run_git("remote", "set-url", "origin", str(workspace_factory.root / "absent"))
    assert workspace_factory.run_script(workspace_factory.make_workspace(), "git tag") == "v1.0"
    workspace_factory.run_git("tag", "--force", "v1.0", "origin/release")
    assert workspace_factory.run_script(workspace_factory.make_workspace(), "git tag") == ""
