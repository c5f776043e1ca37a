"""Checks that import an installed copy of the project do not approve it."""

import json

import pytest

from tests.support.samples import make_config

VERIFY_NODE = {"type": "verify", "id": "verify"}
CREATE_VIRTUALENV = "python3 -m venv --without-pip .venv"
INSTALL_PUBLISHED = (
    "cd .venv/lib/*/site-packages; mkdir shop shop-1.0.dist-info;"
    "echo 'VALUE = 1' > shop/__init__.py; echo shop/__init__.py,, > shop-1.0.dist-info/RECORD"
)
INSTALL_CHECKOUT = "cp -r src/shop .venv/lib/*/site-packages/"
IMPORT_SHOP = "python -c 'import shop'"
LINT_SOURCE = "git diff --quiet"
PYTHON_PROJECT = {"pyproject.toml": "", "src/shop/__init__.py": "VALUE = 2\n"}
INSTALL_NODE_COPY = (
    "mkdir -p node_modules/shop; cd node_modules/shop; echo {} > package.json; touch index.js"
)


def verify_python_project(local_runner, install_command, **checks):
    setup = [CREATE_VIRTUALENV, install_command]
    local_runner.commit_files(PYTHON_PROJECT | make_config(setup=setup, checks=checks))
    return local_runner.run_recipe(VERIFY_NODE)


def test_check_that_imports_published_copy_is_unverified(local_runner):
    checks = {"tests": "python -c 'import shop'", "lint": "cat src/shop/*.py"}
    report = verify_python_project(local_runner, INSTALL_PUBLISHED, **checks)
    assert report.verdict == "UNVERIFIED"
    assert "`shop-1.0`" in report.reasons[0]
    assert "`src/shop`" in report.reasons[0]


@pytest.mark.parametrize(
    ("install_command", "check"),
    [
        (INSTALL_CHECKOUT, "python -c 'import shop'"),
        (INSTALL_PUBLISHED, "PYTHONPATH=src python -c 'import shop'"),
        (INSTALL_PUBLISHED, "python -c 'import shop'; cd src; python -c 'import shop'"),
        (INSTALL_PUBLISHED, "cat src/shop/*.py"),
    ],
    ids=["built from the checkout", "source comes first", "runner needs the copy", "no import"],
)
def test_installed_copy_that_hides_no_source_is_approved(local_runner, install_command, check):
    report = verify_python_project(local_runner, install_command, tests=check)
    assert report.verdict == "APPROVED"
    assert len(report.records) == 1


def test_copy_in_a_virtualenv_that_a_check_creates_is_detected(local_runner):
    install_command = f"test -d .venv || ({CREATE_VIRTUALENV}; {INSTALL_PUBLISHED})"
    check = f"cd ~; {install_command}; .venv/bin/python -c 'import shop'"
    assert verify_python_project(local_runner, "true", tests=check).verdict == "UNVERIFIED"


@pytest.mark.parametrize(
    ("test_source", "expected_verdict"),
    [
        ("require('shop')", "UNVERIFIED"),
        ("require('shop'); require('..')", "APPROVED"),
        ("require('..')", "APPROVED"),
    ],
)
def test_node_test_must_load_the_checkouts_entry_point(local_runner, test_source, expected_verdict):
    files = {"package.json": '{"name": "shop"}', "index.js": "", "test/shop.js": test_source}
    local_runner.commit_files(
        files | make_config(setup=[INSTALL_NODE_COPY], checks={"tests": "node test/shop.js"})
    )
    assert local_runner.run_recipe(VERIFY_NODE).verdict == expected_verdict


def build_install_command(files, direct_url=None):
    """Return a command that installs `files` as `shop-1.0`. `$root` in `direct_url` is expanded."""
    commands = ["root=$PWD; cd .venv/lib/*/site-packages; mkdir shop shop-1.0.dist-info"]
    for path, content in files.items():
        commands.append(f"printf '{content}' > {path}; echo {path},, >> shop-1.0.dist-info/RECORD")
    if direct_url:
        commands.append(
            f"echo {json.dumps(json.dumps(direct_url))} > shop-1.0.dist-info/direct_url.json"
        )
    return "; ".join(commands)


@pytest.mark.parametrize(
    ("check", "expected_reason"),
    [
        (f"{LINT_SOURCE} && {IMPORT_SHOP}", "checks import the installed distribution `shop-1.0`"),
        (f"mkdir out && {IMPORT_SHOP}", "checks import the installed distribution `shop-1.0`"),
        (f"mkdir ~/out && {IMPORT_SHOP}", "may import the installed distribution `shop-1.0`"),
        (
            f"{CREATE_VIRTUALENV} --clear; ({INSTALL_PUBLISHED}); {IMPORT_SHOP}",
            "may import the installed distribution `shop-1.0`",
        ),
    ],
    ids=["linter first", "output in the checkout", "output in home", "environment is recreated"],
)
def test_rerun_that_could_miss_the_import_is_unverified(local_runner, check, expected_reason):
    report = verify_python_project(local_runner, INSTALL_PUBLISHED, tests=check)
    assert report.verdict == "UNVERIFIED"
    assert expected_reason in report.reasons[0]


def test_linter_before_an_import_of_both_copies_is_approved(local_runner):
    check = f"{LINT_SOURCE} && mkdir out && {IMPORT_SHOP} && PYTHONPATH=src {IMPORT_SHOP}"
    assert verify_python_project(local_runner, INSTALL_PUBLISHED, tests=check).verdict == "APPROVED"


def test_import_of_one_source_does_not_hide_another_shadowed_package(local_runner):
    setup = [CREATE_VIRTUALENV, f"({INSTALL_PUBLISHED}); cd .venv/lib/*/site-*; touch cart.py"]
    checks = {"tests": "python -c 'import cart, shop'"}
    local_runner.commit_files(
        PYTHON_PROJECT | {"cart.py": "VALUE = 2\n"} | make_config(setup=setup, checks=checks)
    )
    report = local_runner.run_recipe(VERIFY_NODE)
    assert report.verdict == "UNVERIFIED"
    assert "checks import the installed distribution `shop-1.0`" in report.reasons[0]


@pytest.mark.parametrize(
    ("test_source", "expected_verdict"),
    [("require('shop')", "UNVERIFIED"), ("require('..') // require('shop')", "APPROVED")],
)
def test_node_shadowing_is_detected_after_linter(local_runner, test_source, expected_verdict):
    files = {"package.json": '{"name": "shop"}', "index.js": "", "test/shop.js": test_source}
    checks = {"tests": f"{LINT_SOURCE} && node test/shop.js"}
    local_runner.commit_files(files | make_config(setup=[INSTALL_NODE_COPY], checks=checks))
    assert local_runner.run_recipe(VERIFY_NODE).verdict == expected_verdict


@pytest.mark.parametrize(
    ("setup", "check", "expected_verdict"),
    [
        ([CREATE_VIRTUALENV], "mkdir ~/out", "APPROVED"),
        ([], "true", "APPROVED"),
        ([], "python3 -c 'import pip'", "UNVERIFIED"),
    ],
    ids=["hidden by the virtualenv", "not imported", "imported"],
)
def test_read_only_copy_counts_only_if_imported(local_runner, setup, check, expected_verdict):
    files = {"pyproject.toml": "", "src/pip/__init__.py": "VALUE = 2\n"}
    local_runner.commit_files(files | make_config(setup=setup, checks={"tests": check}))
    assert local_runner.run_recipe(VERIFY_NODE).verdict == expected_verdict


@pytest.mark.parametrize(
    ("manifest", "source_directory", "module", "has_init"),
    [
        ("pyproject.toml", "src/shop", "conversion", True),
        ("pyproject.toml", "src/shop", "version", True),
        ("pyproject.toml", "src/shop", "core", False),
        ("pyproject.toml", "backend/shop", "core", True),
        ("pyproject.toml", "backend/shop", "core", False),
        ("tools/x/pyproject.toml", "tools/x/src/shop", "core", True),
    ],
)
def test_shadowed_module_is_detected(local_runner, manifest, source_directory, module, has_init):
    files = {manifest: '[project]\nname = "Shop"\n', f"{source_directory}/{module}.py": "1 / 0\n"}
    installed_files = {f"shop/{module}.py": ""}
    if has_init:
        files[f"{source_directory}/__init__.py"] = installed_files["shop/__init__.py"] = ""
    setup = [CREATE_VIRTUALENV, build_install_command(installed_files)]
    local_runner.commit_files(
        files | make_config(setup=setup, checks={"tests": f"python -c 'import shop.{module}'"})
    )
    report = local_runner.run_recipe(VERIFY_NODE)
    assert report.verdict == "UNVERIFIED"
    assert "checks import the installed distribution `shop-1.0`" in report.reasons[0]


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[project]\nname = "cart"\n', "plugins/shop/__init__.py": ""},
        {"tests/data/pyproject.toml": "", "tests/data/shop/__init__.py": ""},
    ],
    ids=["subdirectory of another distribution", "test fixture"],
)
def test_directory_named_after_a_dependency_is_approved(local_runner, files):
    setup = [CREATE_VIRTUALENV, INSTALL_PUBLISHED]
    local_runner.commit_files(files | make_config(setup=setup, checks={"tests": IMPORT_SHOP}))
    assert local_runner.run_recipe(VERIFY_NODE).verdict == "APPROVED"


def test_copy_in_a_sibling_workspace_is_detected(local_runner):
    files = {
        "packages/shop/package.json": '{"name": "shop"}',
        "packages/shop/index.js": "throw new Error()",
        "packages/app/package.json": '{"name": "app"}',
        "packages/app/test.js": "require('shop')",
    }
    setup = [f"cd packages/app; {INSTALL_NODE_COPY}"]
    local_runner.commit_files(
        files | make_config(setup=setup, checks={"tests": "node packages/app/test.js"})
    )
    report = local_runner.run_recipe(VERIFY_NODE)
    assert report.verdict == "UNVERIFIED"
    assert "packages/app/node_modules/shop`, and never" in report.reasons[0]


@pytest.mark.parametrize(
    ("direct_url", "expected_verdict"),
    [
        ({"dir_info": {}, "url": "file://$root"}, "APPROVED"),
        ({"dir_info": {}, "url": "file://$root/vendor/shop"}, "UNVERIFIED"),
        ({"vcs_info": {"vcs": "git"}, "url": "file://$root"}, "UNVERIFIED"),
    ],
    ids=["the checkout", "another directory", "another commit"],
)
def test_rewritten_module_must_be_built_from_the_checkout(
    local_runner, direct_url, expected_verdict
):
    install_command = build_install_command({"shop/__init__.py": "VALUE = 1"}, direct_url)
    report = verify_python_project(local_runner, install_command, tests=IMPORT_SHOP)
    assert report.verdict == expected_verdict
