"""A repository in which only some projects are proved."""

from copy import replace
from pathlib import PurePosixPath

import pytest

from bot.config.patterns import compile_path_matcher
from bot.environment.candidate import Candidate, DetectedProject, ProjectSettings
from bot.proof.untested_projects import add_placeholder_checks
from tests.proof.test_search import select_by_text


@pytest.mark.parametrize(
    ("proved", "unproved", "blocked_path", "allowed_path"),
    [
        ("python .", "node web", "web/package.json", "shop.py"),
        ("python .", "node .", "static/a.ts", "shop.py"),
        ("node web", "python .", "shop.py", "web/build.py"),
        ("node .", "other .", "lib/shop.ex", "static/a.ts"),
    ],
)
def test_placeholder_covers_only_the_unproved_project(proved, unproved, blocked_path, allowed_path):
    projects = [
        DetectedProject(language, PurePosixPath(path), ProjectSettings((Candidate("CI", command),)))
        for language, path, command in ([*proved.split(), "5 0"], [*unproved.split(), "false"])
    ]
    proof = select_by_text(projects).proof
    [placeholder] = add_placeholder_checks(replace(proof.config, checks=()), proof, projects).checks
    is_blocked = compile_path_matcher(placeholder.paths)
    assert is_blocked(blocked_path)
    assert not is_blocked(allowed_path)


def test_change_to_unproved_project_is_unverified(shop_checkout, invoke_cli):
    manifest = '{"scripts": {"test": "sh missing.sh"}}'
    shop_checkout.commit_files({"web/package.json": manifest, "web/.npmrc": "offline=true\n"})
    assert "`web-unproved` is a placeholder" in invoke_cli("init").stdout
    shop_checkout.commit_files({})
    assert invoke_cli("run", "verify").exit_code == 0
    shop_checkout.run_git("checkout", "-qb", "feature")
    shop_checkout.commit_files({"web/a.js": "syntax error (\n", "README.md": ""})
    result = invoke_cli("run", "verify")
    assert "`web-unproved` is a placeholder" in result.stdout
    assert result.exit_code == 4
