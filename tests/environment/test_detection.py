"""Detection of a repository's projects, and of the settings that all languages share."""

import pytest

from bot.config.load import load_config
from bot.config.settings import Config, Service
from bot.environment.config_builder import build_unproved_config
from bot.environment.config_file import render_config
from bot.environment.detection import detect_projects, list_ignored_patterns
from bot.environment.omissions import list_omitted_ci_steps
from bot.environment.project import RepositoryFiles
from bot.errors import InputError
from tests.environment.projects import build_files, build_workflow
from tests.support.files import MemoryFiles

POSTGRESQL = Service("postgresql", "postgresql")
REDIS = Service("redis", "redis")
GO_TEST = "go test ./..."


def build_go_module(directory="", manifest=""):
    return {f"{directory}go.mod": manifest, f"{directory}a_test.go": ""}


def list_projects(contents):
    projects = detect_projects(build_files(contents))
    return [(project.language, str(project.directory)) for project in projects]


def detect_go_candidates(contents):
    return detect_projects(build_files(build_go_module() | contents))[0].settings.candidates


def test_subproject_is_detected_for_go_but_not_cargo():
    crates = {"Cargo.toml": "", "cli/Cargo.toml": "", "cli/src/lib.rs": "#[test]"}
    contents = crates | build_go_module() | build_go_module("sdk/")
    assert list_projects(contents) == [("go", "."), ("go", "sdk"), ("rust", ".")]


@pytest.mark.parametrize("directory", ["examples/a/", "docs/", "a/testdata/", "vendor/a/", ".a/"])
def test_excluded_directory_has_no_project(directory):
    assert list_projects(build_go_module(directory)) == []


@pytest.mark.parametrize(
    ("command", "expected_projects"),
    [("make test", [("go", "api")]), ("mix test", [("go", "api"), ("other", ".")])],
)
def test_root_is_project_only_with_its_own_runner(command, expected_projects):
    assert list_projects(build_go_module("api/") | build_workflow(command)) == expected_projects


def test_detected_config_loads():
    workflow = build_workflow("make test", services={"db": {"image": "postgres"}}, env={"A": "1"})
    files = build_files(build_go_module() | build_go_module("my [api]/") | workflow)
    text = render_config(build_unproved_config(detect_projects(files)))
    config = load_config(MemoryFiles({".github/proofbot.yml": text}))
    assert "cd './my [api]' && go mod download" in config.setup
    assert config.services == (POSTGRESQL,)
    assert config.env == {"A": "1"}


def test_ignored_patterns_name_existing_generated_and_vendored_files():
    files = build_files({"api/go.sum": "", "vendor/a.go": ""})
    assert list_ignored_patterns(files) == ["go.sum", "vendor/**"]


def test_checkout_excludes_gitignored_files(cli_process):
    cli_process.commit_files({".gitignore": "build/\n"} | build_go_module("build/"))
    assert detect_projects(RepositoryFiles.from_checkout(cli_process.checkout)) == []


@pytest.mark.parametrize("name", ["pyproject.toml", "package.json", "Cargo.toml"])
def test_detection_error_names_invalid_manifest(name):
    with pytest.raises(InputError, match=name):
        list_projects({name: "{", "test_a.py": "", "a.rs": "#[test]"})


def test_ci_service_is_converted_with_its_variables():
    container = {
        "image": "postgis/postgis:17",
        "env": {"POSTGRES_USER": "db", "POSTGRES_PASSWORD": "${{ secrets.A }}", "OTHER": "1"},
        "ports": ["5433:5432"],
    }
    env = {"URL": "pg://db:db@db:${{ job.services.db.ports[5432] }}/db", "HOST": "db", "NAME": "db"}
    workflow = build_workflow({"run": GO_TEST, "env": env}, services={"db": container})
    candidate = detect_go_candidates(workflow)[0]
    assert candidate.services == (Service("postgresql", "postgresql", port=5433),)
    assert candidate.env == {
        "POSTGRES_USER": "db",
        "URL": "pg://db:db@localhost:5433/db",
        "HOST": "localhost",
        "NAME": "db",
    }


@pytest.mark.parametrize(
    ("steps", "expected_type", "expected_env"),
    [
        ([{"uses": "supercharge/mongodb-github-action@1"}], "mongodb", {}),
        (
            [{"uses": "a/mysql-action@1", "with": {"mysql database": "shop"}}],
            "mysql",
            {"MYSQL_DATABASE": "shop"},
        ),
        (["docker run -d -e MARIADB_USER=a mariadb:11"], "mysql", {"MYSQL_USER": "a"}),
        (
            ["sudo systemctl start postgresql.service", "psql -c 'CREATE DATABASE shop;'"],
            "postgresql",
            {"POSTGRES_DB": "shop"},
        ),
    ],
)
def test_step_that_starts_server_gives_service(steps, expected_type, expected_env):
    candidate = detect_go_candidates(build_workflow(*steps, GO_TEST))[0]
    assert [service.type for service in candidate.services] == [expected_type]
    assert candidate.env == expected_env


def test_ci_migration_runs_before_tests():
    workflow = build_workflow("uv run alembic upgrade head", GO_TEST, services={"a": "postgres"})
    assert detect_go_candidates(workflow)[0].test_command == f"alembic upgrade head && {GO_TEST}"


@pytest.mark.parametrize(
    "contents",
    [
        {"compose.yaml": {"services": {"a": {"image": "redis:${TAG:-8}"}}}},
        {"go.mod": "require github.com/redis/go-redis/v9 v9.0.0"},
    ],
)
def test_guessed_service_is_only_in_fallback(contents):
    assert [candidate.services for candidate in detect_go_candidates(contents)] == [(), (REDIS,)]


def test_compose_file_gives_only_variables_that_locate_service():
    application = {"build": ".", "environment": ["URL=redis://a:6379", "DEBUG=1", "KEY=${KEY}"]}
    services = {"a": {"image": "redis"}, "b": {"image": "mongo-express"}, "web": application}
    candidate = detect_go_candidates({"compose.yaml": {"services": services}})[1]
    assert candidate.services == (REDIS,)
    assert candidate.env == {"URL": "redis://localhost:6379"}


def test_secrets_and_machine_variables_are_not_copied():
    env = {"MODE": "test", "KEY": "${{ secrets.KEY }}", "DATA": "$HOME/a"}
    env |= dict.fromkeys(("PATH", "HOME", "BASH_ENV", "MAVEN_OPTS", "https_proxy", "a-b"), "a")
    assert detect_go_candidates(build_workflow(GO_TEST, env=env))[0].env == {"MODE": "test"}


def test_variables_of_special_test_run_are_not_copied():
    workflow = build_workflow({"run": "make test-legacy", "env": {"LEGACY": "1"}})
    assert detect_go_candidates(workflow)[0].env == {}


def test_apt_program_becomes_tool():
    workflow = build_workflow("sudo apt-get install -y gettext libpq-dev libssl-dev", GO_TEST)
    assert detect_go_candidates(workflow)[0].tools == ("go", "gettext", "libpq")


def test_candidates_are_limited_and_end_without_ci_settings():
    workflow = build_workflow("go test -short .", services={"a": "redis"})
    candidates = detect_go_candidates(workflow | {"Makefile": "test:\n\tgo test"})
    assert [candidate.services for candidate in candidates] == [(REDIS,)] * 3 + [()]


@pytest.mark.parametrize(
    "contents",
    [
        build_workflow("cd web && make test") | {"web/Makefile": ""},
        build_workflow("npm test"),
        {"Makefile": "test:\n\tnpm test"},
    ],
)
def test_tests_of_another_project_are_not_fallback(contents):
    assert [candidate.test_command for candidate in detect_go_candidates(contents)] == [GO_TEST]


def test_ci_job_that_starts_compose_supplies_services_and_scripted_migration():
    contents = build_workflow("docker compose up -d db", "sh prepare.sh", GO_TEST) | {
        "compose.yaml": "services: {db: {image: 'postgres:18'}}",
        "prepare.sh": "set -e\nalembic upgrade head\n",
    }
    candidate = detect_go_candidates(contents)[0]
    assert candidate.services == (POSTGRESQL,)
    assert candidate.test_command == f"alembic upgrade head && {GO_TEST}"


@pytest.mark.parametrize(
    ("image", "expected_tools"),
    [
        ("postgres:16", {"postgresql=16"}),
        ("docker.io/library/postgres:16.2-alpine@sha256:12", {"postgresql=16"}),
        ("pgvector/pgvector:0.8.0-pg17", {"postgresql=17", "pgvector"}),
        ("postgis/postgis:17-3.5", {"postgresql=17", "postgis"}),
        ("mongo:7.0", {"mongodb=7"}),
        ("memcached:1.6", {"memcached"}),
        ("registry:5000/redis", set()),
        ("redis:alpine3.20", set()),
        ("postgres:18beta1", set()),
        ("mariadb:11", set()),
    ],
)
def test_image_gives_optional_tools(image, expected_tools):
    candidate = detect_go_candidates(build_workflow(GO_TEST, services={"a": image}))[0]
    assert set(candidate.tools) - {"go"} == candidate.optional_requirements == expected_tools


@pytest.mark.parametrize(
    ("workflow", "expected_port"),
    [
        (
            build_workflow(
                GO_TEST, services={"a": {"image": "memcached", "ports": ["2000:11211"]}}
            ),
            2000,
        ),
        (build_workflow("sudo apt-get install -y memcached redis-tools", GO_TEST), 11211),
    ],
)
def test_server_that_is_not_built_in_becomes_command(workflow, expected_port):
    text = render_config(
        build_unproved_config(detect_projects(build_files(build_go_module() | workflow)))
    )
    [service] = load_config(MemoryFiles({".github/proofbot.yml": text})).services
    assert service.port == expected_port
    assert service.run.startswith(f"memcached --listen=127.0.0.1 --port={expected_port}")


@pytest.mark.parametrize(
    ("commands", "expected_setup"),
    [
        (["npx playwright install --with-deps chromium", GO_TEST], {"playwright install chromium"}),
        (["pnpm playwright install", GO_TEST], {"playwright install"}),
        (["python -m playwright install firefox", GO_TEST], {"playwright install firefox"}),
        (["npx playwright install-deps", GO_TEST], set()),
        ([GO_TEST, "npx playwright install"], set()),
    ],
)
def test_browser_download_before_tests_becomes_optional_setup(commands, expected_setup):
    candidate = detect_go_candidates(build_workflow(*commands))[0]
    assert set(candidate.setup[1:]) == candidate.optional_requirements == expected_setup


def test_omitted_service_version_is_reported():
    files = build_files(build_workflow(services={"a": "postgres:16", "b": "redis:8"}))
    config = Config(tools=("redis=8",), services=(POSTGRESQL, REDIS))
    assert list_omitted_ci_steps(files, config) == ["services: postgres:16"]


@pytest.mark.parametrize("prefix", ["./", "$/"])
def test_local_action_is_followed(prefix):
    steps = [{"run": "apt install jq", "shell": "bash"}]
    action = {"prepare/action.yml": {"runs": {"using": "composite", "steps": steps}}}
    workflow = build_workflow({"uses": f"{prefix}prepare"}, GO_TEST)
    assert "jq" in detect_go_candidates(workflow | action)[0].tools


def test_matrix_flag_takes_its_first_value():
    strategy = {"matrix": {"flag": [0, 1], "version": [2, 3]}}
    env = {"VARIANT": "${{ matrix.flag }} ${{ matrix.version }}"}
    candidate = detect_go_candidates(build_workflow(GO_TEST, strategy=strategy, env=env))[0]
    assert candidate.env == {"VARIANT": "0 3"}
