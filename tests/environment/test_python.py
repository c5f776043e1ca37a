"""Detection of a Python project's setup, test command, linters and interpreter."""

import pytest

from bot.environment.languages import python
from bot.environment.languages.python.interpreter import select_python_versions
from bot.environment.languages.python.tox_config import expand_names
from bot.errors import InputError
from tests.environment.projects import build_project, build_workflow

PYPROJECT = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "shop"\n'
PYTEST_MODULE = "def test_total():\n    pass\n"
UNITTEST_MODULE = "import unittest\nclass Total(unittest.TestCase):\n    def test_total(self): pass"
PACKAGE = {"pyproject.toml": PYPROJECT, "shop/__init__.py": "", "tests/test_a.py": PYTEST_MODULE}
DJANGO_SITE = {"manage.py": "import django", "app/tests.py": UNITTEST_MODULE}
VENV = "uv venv --seed"


def build_pyproject(text):
    return {"pyproject.toml": PYPROJECT + text}


def build_setup_python_workflow(*versions):
    inputs = {"python-version": "\n".join(versions)}
    return build_workflow({"uses": "actions/setup-python@v6", "with": inputs})


def build_noxfile(*lines):
    body = "".join(f"    {line}\n" for line in lines)
    return {"noxfile.py": f"import nox\n@nox.session\ndef tests(session):\n{body}"}


def detect_candidates(files, directory="."):
    return python.detect_settings(build_project(files, directory)).candidates


def detect_first_candidate(files):
    return detect_candidates(PACKAGE | files)[0]


@pytest.mark.parametrize(
    ("files", "expected_setup"),
    [
        ({}, [VENV, "uv pip install -e . pytest"]),
        (
            build_pyproject("optional-dependencies = {test = [], dev = [], gpu = []}"),
            [VENV, "uv pip install -e '.[test]' pytest"],
        ),
        (
            build_pyproject("[dependency-groups]\ndev = []\ndocs = []"),
            [VENV, "uv pip install -e . --group dev pytest"],
        ),
        (
            {"setup.cfg": "[options.extras_require]\ntesting = pytest"},
            [VENV, "uv pip install -e '.[testing]' pytest"],
        ),
        (
            {"setup.py": "setup(extras_require={'tests': []}, tests_require=['mock'])"},
            [VENV, "uv pip install -e '.[tests]' mock pytest"],
        ),
        (
            {"pyproject.toml": '[project]\nname = "shop"'},
            [VENV, "uv pip install -r pyproject.toml pytest"],
        ),
        (
            {"pyproject.toml": "", "requirements.txt": "", "requirements-docs.txt": ""}
            | {"tests/requirements.txt": ""},
            [
                VENV,
                "uv pip install -r requirements.txt -r tests/requirements.txt",
                "uv pip install pytest",
            ],
        ),
        (
            {"requirements.txt": "", "requirements/base.txt": ""}
            | {"requirements/dev.txt": "-r base.txt"},
            [VENV, "uv pip install -r requirements/dev.txt", "uv pip install -e . pytest"],
        ),
        (
            {"pytest.ini": "[pytest]\naddopts = -n auto"},
            [VENV, "uv pip install -e . pytest pytest-xdist"],
        ),
        (
            {"uv.lock": ""} | build_pyproject('[dependency-groups]\ntests = ["pytest>=8"]'),
            ["uv sync --frozen --group tests"],
        ),
        (
            {"pdm.lock": ""} | build_pyproject('[dependency-groups]\ntest = ["pytest"]'),
            ["uv venv", "uvx pdm export --no-hashes --editable-self | uv pip install -r -"],
        ),
        ({"uv.lock": ""}, ["uv sync --frozen", "uv pip install pytest"]),
        (
            build_pyproject('[tool.poetry.group.test.dependencies]\npytest = "*"'),
            ["uv venv", "uvx poetry install --with test"],
        ),
        (
            {"pyproject.toml": '[tool.poetry]\nname = "a"\n[tool.poetry.group.x]\npytest = "*"'},
            ["uv venv", "uvx poetry install --no-root"],
        ),
        (
            build_pyproject('[tool.pdm.dev-dependencies]\ntest = ["pytest"]'),
            ["uv venv", "uvx pdm install"],
        ),
        (
            {"pyproject.toml": "", "Pipfile": '[dev-packages]\npytest = "*"', "Pipfile.lock": ""},
            ["uv venv", "uvx pipenv sync --dev"],
        ),
        (
            {".python-version": "3.12.4\n"},
            [f"{VENV} --python 3.12", "uv pip install -e . pytest"],
        ),
    ],
)
def test_conventional_setup_matches_manifests(files, expected_setup):
    assert list(detect_first_candidate(files).setup) == expected_setup


@pytest.mark.parametrize(
    ("files", "expected_command"),
    [
        (PACKAGE, "python -m pytest tests"),
        (PACKAGE | {"pytest.ini": "[pytest]\ntestpaths = tests"}, "python -m pytest"),
        (PACKAGE | {"examples/test_b.py": ""}, "python -m pytest tests"),
        (
            PACKAGE | {"pytest.ini": "[pytest]\naddopts = --cov --cov-fail-under=100"},
            "python -m pytest --no-cov tests",
        ),
        ({"test.py": PYTEST_MODULE}, "python -m pytest test.py"),
        ({"tests.py": UNITTEST_MODULE}, "python3 -m unittest"),
        ({"tests/test_a.py": UNITTEST_MODULE}, "python3 -m unittest discover -s tests"),
        ({"runtests.py": "", "shop/tests/total.py": UNITTEST_MODULE}, "python3 runtests.py"),
        (DJANGO_SITE | {"requirements.txt": "django\npytest"}, "python manage.py test"),
        (
            DJANGO_SITE | {"pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = a\npython_files = *"},
            "python -m pytest",
        ),
        (
            {"requirements.txt": ""} | {f"site/{name}": text for name, text in DJANGO_SITE.items()},
            "cd site && python manage.py test",
        ),
        (
            PACKAGE | {"tests/test_a.py": UNITTEST_MODULE, "tests/settings.py": "INSTALLED_APPS"},
            "python -m django test --settings=tests.settings",
        ),
    ],
)
def test_conventional_test_command_matches_layout(files, expected_command):
    assert detect_candidates(files)[0].test_command == expected_command


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": PYPROJECT + "[tool.pytest.ini_options]"},
        {"manage.py": "import django", "app/tests.py": "from django.test import TestCase"},
        {"test.py": "print('a script')"},
        {"api/pyproject.toml": "", "api/tests/test_a.py": PYTEST_MODULE},
    ],
)
def test_project_without_own_tests_has_no_candidates(files):
    assert detect_candidates(files) == ()


def test_project_without_dependencies_needs_no_setup_or_tools():
    files = {"tests.py": UNITTEST_MODULE} | build_workflow("python3 -m unittest tests")
    candidate = detect_candidates(files)[0]
    assert (candidate.setup, candidate.tools) == ((), ())
    assert candidate.test_command == "python3 -m unittest tests"


@pytest.mark.parametrize(
    ("script", "expected_command"),
    [
        ("python3.12 -m pytest -q", "python -m pytest -q"),
        ("uv run --frozen -- pytest tests/*.py", "pytest tests/*.py"),
        ("poetry run pytest -m 'not slow'", "pytest -m 'not slow'"),
        ("coverage run --source shop -m pytest\ncoverage report", "python -m pytest"),
        ("pytest --cov shop --cov-report=xml --junitxml out.xml -q tests", "pytest -q tests"),
        ("pytest --basetemp $RUNNER_TEMP tests", "pytest tests"),
        ("pytest --version\n.venv/bin/py.test -k 'a; b'", "pytest -k 'a; b'"),
        ("if true; then pytest -v; else pytest -q; fi", "pytest -v"),
        ("cd tests && python runtests.py", "(cd ./tests && python runtests.py)"),
        ("make unit", "make unit"),
        ("make all", "pytest -q"),
        ("./scripts/test", "./scripts/test"),
        ("poetry run poe test", "pytest -x"),
    ],
)
def test_ci_test_command_runs_offline_without_reports(script, expected_command):
    files = build_pyproject('[tool.poe.tasks]\ntest = "pytest -x"') | {
        "Makefile": "unit:\n\tpytest -q\nall: unit\n\tcodecov\n",
        "scripts/test": "#!/bin/sh -e\nset -x\npytest\n",
    }
    assert detect_first_candidate(files | build_workflow(script)).test_command == expected_command


@pytest.mark.parametrize(
    ("script", "expected_setup"),
    [
        (
            "pip install -U pip codecov\npip install '.[test]' pytest",
            [VENV, "uv pip install -e '.[test]' pytest"],
        ),
        ("pip install dist/*.whl pytest", [VENV, "uv pip install -e . pytest"]),
        (
            "pip install -r requirements.txt\npip install 'Django==5.2'",
            [VENV, "uv pip install -r requirements.txt", "uv pip install Django==5.2"],
        ),
        (
            'pip install -e ".[$EXTRAS]"',
            [VENV, "uv pip install -r requirements.txt", "uv pip install -e . pytest"],
        ),
        ("uv sync --locked --all-extras --group a", ["uv sync --all-extras --group a"]),
        ("poetry install -n -E cli", ["uv venv", "uvx poetry install --extras cli"]),
        ("pdm sync -G test", ["uv venv", "uvx pdm install --group test"]),
        (
            "pip install pytest\nmkdir data\npython generate.py\npython missing.py\nsh check.sh",
            [
                VENV,
                "uv pip install pytest",
                "mkdir data",
                "source .venv/bin/activate && python generate.py",
            ],
        ),
    ],
)
def test_ci_installation_becomes_editable_setup(script, expected_setup):
    files = {"requirements.txt": "", "generate.py": "", "check.sh": "true"}
    candidate = detect_first_candidate(files | build_workflow(script, "pytest"))
    assert list(candidate.setup) == expected_setup


def test_recursive_script_terminates():
    files = {"test.sh": "sh test.sh\npytest"} | build_workflow("sh test.sh")
    assert detect_first_candidate(files).test_command == "pytest"


@pytest.mark.parametrize(
    "files",
    [
        {"tox.ini": "[tox]\nenvlist = py{312,313}\n[testenv]\ncommands = pytest {posargs}"},
        {"setup.cfg": "[tox:tox]\nenv_list = py313\n[testenv]\ncommands = pytest"},
        {"tox.toml": 'env_list = ["py313"]\n[env_run_base]\ncommands = [["pytest"]]'},
        build_pyproject('[tool.tox]\nenv_list = ["py313"]\nenv_run_base.commands = [["pytest"]]'),
        build_pyproject(
            '[tool.tox]\nlegacy_tox_ini = "[tox]\\nenvlist = py313\\n[testenv]\\ncommands = pytest"'
        ),
    ],
)
def test_tox_is_split_into_online_setup_and_offline_check(files):
    candidate = detect_first_candidate(files)
    assert candidate.setup[1:] == (
        "tox run -e py313 --develop --notest",
        "ln -sfn .tox/py313 .venv",
    )
    assert candidate.test_command == "tox run -e py313 --develop --skip-pkg-install"


def test_tox_environment_with_coverage_report_runs_without_tox():
    tox_ini = """
[tox]
envlist = lint, py3{12-13}-dj{52,60,main}
[base]
deps = coverage
[testenv]
extras = test
setenv = SHOP_MODE = test
deps =
    {[base]deps}
    dj52: Django~=5.2.0
    dj60,djmain: Django~=6.0.0
    !py313: six
commands =
    coverage run -m django test {posargs:tests}
    coverage report --fail-under=100
"""
    candidate = detect_first_candidate({"tox.ini": tox_ini})
    assert candidate.setup[1:] == (
        "uv pip install coverage 'Django~=6.0.0'",
        "uv pip install -e '.[test]'",
    )
    assert candidate.test_command == "python -m django test tests"
    assert candidate.env == {"SHOP_MODE": "test"}


def test_tox_lock_runner_is_replaced_by_editable_uv_sync():
    tox_toml = """
[env_run_base]
runner = "uv-venv-lock-runner"
dependency_groups = ["tests"]
commands = [["pytest", "--basetemp={env_tmp_dir}", {replace = "posargs", default = ["-q"]}]]
"""
    candidate = detect_first_candidate({"tox.toml": tox_toml, "uv.lock": ""})
    assert candidate.setup == ("uv sync --frozen --group tests",)
    assert candidate.test_command == "pytest -q"


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("py{39, 310}-a, lint", ["py39-a", "py310-a", "lint"]),
        ("3.1{0-2}\n{a,b}{,-c}", ["3.10", "3.11", "3.12", "a", "a-c", "b", "b-c"]),
    ],
)
def test_expand_names_expands_groups_and_ranges(text, expected_names):
    assert expand_names(text) == expected_names


def test_nox_is_split_into_online_setup_and_offline_check():
    files = build_noxfile("session.install('.', 'pytest')", "session.run('pytest')")
    candidate = detect_first_candidate(files)
    command = "nox -s tests --force-python 3.13 -db uv"
    assert candidate.setup[1:] == (
        f"{command} --install-only",
        "ln -sfn .nox/*/ .venv",
        "uv pip install --no-deps -e .",
    )
    assert candidate.test_command == f"{command} -R"


def test_nox_session_with_coverage_threshold_runs_without_nox():
    files = build_noxfile(
        "packages = ['pytest-cov']",
        "session.install('.', *packages)",
        "session.run('pytest', '--cov', '--cov-fail-under=100', *session.posargs)",
    )
    candidate = detect_first_candidate(files)
    assert candidate.setup == (VENV, "uv pip install -e . pytest-cov")
    assert candidate.test_command == "pytest"


@pytest.mark.parametrize(
    ("text", "expected_arguments", "expected_command"),
    [
        (
            "[tool.hatch.envs.default]\nfeatures = ['cli']\n"
            "[tool.hatch.envs.test]\ndependencies = ['pytest']\n"
            "scripts = {test = 'base -q', base = 'pytest {args:tests}'}",
            "-e '.[cli]' pytest",
            "pytest -q",
        ),
        (
            "[tool.hatch.envs.hatch-test]\nextra-dependencies = ['six']",
            "-e . pytest pytest-mock pytest-rerunfailures pytest-xdist six",
            "pytest",
        ),
    ],
)
def test_hatch_environment_runs_without_hatch(text, expected_arguments, expected_command):
    candidate = detect_first_candidate(build_pyproject(text))
    assert candidate.setup == (VENV, f"uv pip install {expected_arguments}")
    assert candidate.test_command == expected_command


@pytest.mark.parametrize(
    ("files", "expected_commands"),
    [
        ({"ruff.toml": "", "mypy.ini": "", ".pre-commit-config.yaml": ""}, []),
        (
            build_workflow("ruff check .", "ruff format --check", "mypy shop", "mypy tests"),
            ["ruff check .", "ruff format --check", "mypy shop"],
        ),
        (build_workflow("ruff check --fix", "black .", "flake8 --exit-zero"), []),
        (
            build_workflow("tox -e lint")
            | {"tox.ini": "[testenv:lint]\ncommands = flake8\n[testenv:types]\ncommands = mypy"},
            ["flake8 --extend-exclude=.venv"],
        ),
        (
            build_workflow({"uses": "pre-commit/action@v3"}) | {".pre-commit-config.yaml": ""},
            ["pre-commit run --all-files"],
        ),
    ],
)
def test_linters_are_the_read_only_commands_of_ci(files, expected_commands):
    linters = detect_first_candidate(files).linters
    assert [linter.command for linter in linters] == expected_commands


def test_linter_from_lock_file_shares_test_environment():
    files = {"uv.lock": ""} | build_workflow("uv run --group typing mypy")
    (linter,) = detect_first_candidate(files).linters
    assert linter.setup == ("uv sync --frozen --inexact --group typing",)
    assert linter.command == "mypy"


def test_linter_from_pip_gets_own_environment():
    (linter,) = detect_first_candidate(build_workflow("uvx ruff@0.9.1 check")).linters
    assert linter.setup == (
        "uv venv ~/linters/ruff && uv pip install --python ~/linters/ruff ruff==0.9.1",
    )
    assert linter.command == "~/linters/ruff/bin/ruff check"


@pytest.mark.parametrize(
    ("files", "expected_versions"),
    [
        ({}, []),
        ({".python-version": "3.12.4\n"} | build_setup_python_workflow("3.14"), ["3.12"]),
        ({".tool-versions": "python 3.11.9\n"}, ["3.11"]),
        (
            build_setup_python_workflow("3.9", "3.10", "3.14t", "3.15-dev", "pypy-3.11", "3.99"),
            ["3.10", "3.9"],
        ),
        (
            build_pyproject('requires-python = "<3.13"')
            | build_setup_python_workflow("3.12", "3.13"),
            ["3.12"],
        ),
        (build_pyproject('classifiers = ["Programming Language :: Python :: 3.14"]'), ["3.14"]),
        (build_pyproject('requires-python = ">=3.10"'), ["3.13", "3.10"]),
        (build_pyproject('requires-python = ">=3.14"'), ["3.14"]),
        (build_pyproject('requires-python = "==3.11.7"'), ["3.11"]),
        (build_pyproject('requires-python = "three"'), ["3.13", "3.9"]),
        (build_pyproject('[tool.poetry.dependencies]\npython = "~3.11"'), ["3.11"]),
        ({"runtime.txt": "python-3.6.9"}, ["3.8"]),
        (
            build_setup_python_workflow("3.13", "3.14")
            | {"poetry.lock": '"lxml-5.3.0-cp313-cp313-manylinux_2_28_x86_64.whl"'},
            ["3.13"],
        ),
    ],
)
def test_select_python_versions_follows_declarations(files, expected_versions):
    assert select_python_versions(build_project(files)) == expected_versions


def test_fallbacks_use_older_python_then_conventions():
    candidates = detect_candidates(PACKAGE | {"tox.ini": "[testenv]\ncommands = pytest -q"})
    assert [(candidate.origin, candidate.tools[0]) for candidate in candidates[:3]] == [
        ("tox.ini", "python=3.13"),
        ("tox.ini", "python=3.9"),
        ("Python's conventions", "python=3.13"),
    ]


def test_uv_workspace_member_uses_environment_of_root():
    root_pyproject = '[tool.uv.workspace]\nmembers = ["api"]\n[dependency-groups]\ndev = ["pytest"]'
    files = {f"api/{name}": text for name, text in PACKAGE.items()}
    files |= {"uv.lock": "", "pyproject.toml": root_pyproject}
    settings = python.detect_settings(build_project(files, "api"))
    assert settings.candidates[0].setup == (
        "uv sync --frozen --inexact --all-packages --group dev",
    )
    assert settings.shares_workspace


def test_nested_project_installs_in_its_quoted_directory():
    files = {f"my api/{name}": text for name, text in PACKAGE.items()}
    assert detect_candidates(files, "my api")[0].setup[0] == f"cd './my api' && {VENV}"


def test_protected_paths_include_runner_configs():
    files = PACKAGE | {"tox.ini": "", "noxfile.py": "", "Makefile": "test:\n\tpytest\n"}
    settings = python.detect_settings(build_project(files))
    assert settings.protected_paths == ("conftest.py", "tox.ini", "noxfile.py", "Makefile")


@pytest.mark.parametrize("name", ["pyproject.toml", "tox.ini", "setup.cfg"])
def test_invalid_config_error_names_file(name):
    with pytest.raises(InputError, match=name):
        detect_candidates(PACKAGE | {name: "{"})


def test_project_template_is_not_parsed():
    files = {"{{name}}/pyproject.toml": "{% if a %}", "{{name}}/tests/test_a.py": ""}
    assert detect_candidates(files, "{{name}}") == ()


def test_application_fallback_prepares_env_file_and_static_files():
    files = {
        "requirements.txt": "",
        ".env.example": "",
        "settings.py": "ManifestStaticFilesStorage",
    }
    assert detect_candidates(DJANGO_SITE | files)[3].setup[-2:] == (
        "cp .env.example .env",
        "source .venv/bin/activate && python manage.py collectstatic --noinput",
    )


def test_old_python_gets_setuptools_with_pkg_resources():
    assert "uv pip install 'setuptools<81'" in detect_first_candidate({"runtime.txt": "3.9"}).setup


def test_poetry_fallback_installs_without_lock_file():
    files = PACKAGE | build_pyproject('[tool.poetry.group.dev.dependencies]\nmock = "*"')
    assert detect_candidates(files)[3].setup == (VENV, "uv pip install -e . mock pytest")


@pytest.mark.parametrize(
    ("requirement", "expected_tools"),
    [
        ("mysqlclient==2.2.8", ["mysql-devel", "zlib", "pkg-config"]),
        ("psycopg2>=2.9", ["libpq"]),
        ("psycopg[pool]", ["libpq"]),
        ("psycopg[binary,pool]", []),
        ("psycopg2-binary", []),
    ],
)
def test_driver_without_wheel_gets_its_client_library(requirement, expected_tools):
    project = build_project(DJANGO_SITE | {"requirements.txt": requirement})
    assert list(python.detect_settings(project).candidates[0].tools[2:]) == expected_tools


def test_ci_command_may_look_up_its_program():
    project = build_project(PACKAGE | build_workflow("`which django-admin` test tests"))
    assert python.detect_settings(project).candidates[0].test_command == "django-admin test tests"


@pytest.mark.parametrize(
    ("manage_source", "expected_command"),
    [
        ("import django", "python3 manage.py test --settings=app.settings.test"),
        ("import django; setdefault('DJANGO_SETTINGS_MODULE', 'a')", "python3 manage.py test"),
    ],
)
def test_django_site_without_default_settings_uses_test_settings(manage_source, expected_command):
    files = DJANGO_SITE | {"manage.py": manage_source, "app/settings/test.py": "from .a import *"}
    assert detect_candidates(files)[0].test_command == expected_command


def test_variable_among_coverage_options_does_not_hide_tests():
    workflow = build_workflow("coverage run $OPTIONS -m pytest -x")
    assert detect_first_candidate(workflow).test_command == "python -m pytest -x"


@pytest.mark.parametrize(
    ("ci_command", "expected_command"),
    [("tox -e py -- -v", "pytest -v"), ("tox -e py", "pytest -m 'not slow'")],
)
def test_ci_posargs_replace_default_that_deselects_tests(ci_command, expected_command):
    tox_ini = '[testenv]\ncommands =\n  pytest {posargs:-m "not slow"}\n  coverage report'
    candidate = detect_first_candidate({"tox.ini": tox_ini} | build_workflow(ci_command))
    assert candidate.test_command == expected_command


def test_collectstatic_uses_test_settings_without_default_settings():
    files = {"app/settings/test.py": "from .a import *\nSTORAGE = 'ManifestStaticFilesStorage'"}
    setup_command = detect_candidates(DJANGO_SITE | files)[3].setup[-1]
    assert setup_command.endswith("collectstatic --noinput --settings=app.settings.test")
