"""Detection of Node.js projects."""

import json

import pytest

from bot.environment.languages import node
from bot.environment.languages.node.node_version import is_major_in_range
from bot.errors import InputError
from tests.environment.projects import build_project, build_workflow

PNPM_WORKSPACE = {"pnpm-workspace.yaml": "packages: [packages/*]", "pnpm-lock.yaml": "{}"}
BERRY_LOCK = {"yarn.lock": "__metadata:\n  version: 8\n"}


def build_package(scripts=frozendict(test="jest"), directory="", **fields):
    manifest = {"scripts": dict(scripts), "devDependencies": {"jest": "*"}, **fields}
    return {f"{directory}package.json": json.dumps(manifest)}


def build_matrix_workflow(*commands, node_versions):
    setup_step = {"uses": "actions/setup-node@v6", "with": {"node-version": "${{ matrix.node }}"}}
    return build_workflow(setup_step, *commands, strategy={"matrix": {"node": node_versions}})


def build_members(**scripts):
    return {
        **build_package(scripts, "packages/a/", name="a", main="dist/index.js"),
        **build_package(scripts, "packages/b/", name="b", dependencies={"a": "*"}),
    }


def detect_candidates(files, directory="."):
    return node.detect_settings(build_project(files, directory)).candidates


@pytest.mark.parametrize(
    ("files", "expected_commands"),
    [
        ({}, ["npm install --no-package-lock"]),
        (
            {"package.json": "\ufeff" + build_package()["package.json"]},
            ["npm install --no-package-lock"],
        ),
        ({"package-lock.json": "{}"}, ["npm ci"]),
        (
            {"package-lock.json": "{}"} | build_workflow("npm ci --force", "npm test"),
            ["npm ci --force"],
        ),
        (
            {"package-lock.json": "{}", "yarn.lock": ""} | build_workflow("npm ci", "npm test"),
            ["npm ci"],
        ),
        (
            {"pnpm-lock.yaml": "lockfileVersion: '6.0'"},
            ["npm install --global pnpm@8", "pnpm install --frozen-lockfile"],
        ),
        (
            build_package(packageManager="pnpm@9.1.0+sha1.00"),
            ["npm install --global pnpm@9.1.0", "pnpm install --no-lockfile"],
        ),
        (
            build_package(packageManager="pnpm@$(id)"),
            ["npm install --global pnpm@10", "pnpm install --no-lockfile"],
        ),
        ({"yarn.lock": ""}, ["npm install --global yarn@1", "yarn install --frozen-lockfile"]),
        (BERRY_LOCK, ["npm install --global @yarnpkg/cli-dist@4", "yarn install --immutable"]),
        (
            BERRY_LOCK | {".yarnrc.yml": "yarnPath: .yarn/yarn.cjs"},
            ["npm install --global yarn@1", "yarn install --immutable"],
        ),
        ({"bun.lock": ""}, ["bun install --frozen-lockfile"]),
        (
            build_package({"test": "yarn unit", "unit": "jest"}),
            ["npm install --global yarn@1", "npm install --no-package-lock"],
        ),
        (
            build_package({"test": "npm test --prefix web"}) | build_package(directory="web/"),
            ["npm install --no-package-lock", "cd ./web && npm install --no-package-lock"],
        ),
        (
            {".env.example": ""} | build_workflow("mv .env.example .env", "npm test"),
            ["npm install --no-package-lock", "cp .env.example .env"],
        ),
    ],
)
def test_setup_matches_package_manager(files, expected_commands):
    assert list(detect_candidates(build_package() | files)[0].setup) == expected_commands


def test_fallbacks_relax_install_and_node_version():
    candidates = detect_candidates(build_package() | {"package-lock.json": "{}"})
    assert [(*candidate.tools, *candidate.setup) for candidate in candidates] == [
        ("npm ci",),
        ("nodejs=22", "npm ci --ignore-scripts --legacy-peer-deps"),
        ("nodejs=22", "npm install --no-package-lock --legacy-peer-deps"),
    ]


@pytest.mark.parametrize(
    ("files", "expected_tools"),
    [
        ({}, ()),
        ({".nvmrc": "26\n"}, ("nodejs=26",)),
        ({".nvmrc": "# Comment\nlts/iron\n"}, ("nodejs=20",)),
        ({".nvmrc": "lts/*"}, ("nodejs=26",)),
        ({".node-version": "v22.11.0"}, ("nodejs=22",)),
        ({".tool-versions": "nodejs 24.1.0"}, ("nodejs=24",)),
        (build_package(volta={"node": "20.1.0"}), ("nodejs=20",)),
        (build_package(engines={"node": "^20 || ^22"}), ("nodejs=22",)),
        (build_matrix_workflow("npm test", node_versions=[20, "22.x", "latest"]), ("nodejs=22",)),
        (
            build_package(engines={"node": ">=18"})
            | build_matrix_workflow("npm test", node_versions=[18, 20]),
            ("nodejs=20",),
        ),
        ({"bun.lock": ""}, ("bun",)),
    ],
)
def test_tools_match_declared_version(files, expected_tools):
    assert detect_candidates(build_package() | files)[0].tools == expected_tools


@pytest.mark.parametrize(
    ("version_range", "expected_majors"),
    [
        ("*", [20, 22, 24]),
        (">= 22.12", [22, 24]),
        (">20 <24.0.0", [22]),
        (">20.1 <24.5", [20, 22, 24]),
        ("20.x || ~24.1", [20, 24]),
        ("18 - 22", [20, 22]),
    ],
)
def test_range_allows_major_versions(version_range, expected_majors):
    majors = [major for major in (20, 22, 24) if is_major_in_range(major, version_range)]
    assert majors == expected_majors


@pytest.mark.parametrize(
    ("scripts", "expected_commands"),
    [
        ({"test": "jest"}, ["npm test"]),
        ({"test": "./run-suite"}, ["npm test"]),
        ({"test:unit": "jest", "test:e2e": "playwright test"}, ["npm run test:unit"]),
        ({"test": "xo && ava && tsd"}, ["npm test", "ava"]),
        ({"test": "c8 --100 node --test"}, ["npm test", "node --test"]),
        ({"test": "c8 npm run unit", "unit": "mocha"}, ["npm test", "npm run unit"]),
        ({"test": "cross-env TZ=UTC jest --coverage"}, ["npm test", "TZ=UTC jest"]),
        ({"test": "jest --watchAll"}, ["jest"]),
        ({"test": "jest || true"}, ["npm test", "jest"]),
        ({"test": "xo && ./run-suite"}, ["npm test", "./run-suite"]),
        ({"test": "concurrently 'eslint --fix' npm:unit", "unit": "ava"}, ["npm run unit"]),
        ({"test": "run-s 'style -- --fix' unit", "style": "xo", "unit": "ava"}, ["npm run unit"]),
        ({"test": "mocha 'a b/*.js' && karma start"}, ["mocha 'a b/*.js'"]),
        ({"test": "tape t.js", "posttest": "npm audit"}, ["tape t.js"]),
        ({"test": "jest", "pretest": "npm run style", "style": "eslint --fix"}, ["jest"]),
        ({"test": "npm run style -- --fix && jest", "style": "eslint ."}, ["jest"]),
        (
            {"test": "run-s test:*", "test:style": "prettier -w .", "test:unit": "jest"},
            ["npm run test:unit"],
        ),
    ],
)
def test_test_commands_follow_scripts(scripts, expected_commands):
    commands = (candidate.test_command for candidate in detect_candidates(build_package(scripts)))
    assert list(dict.fromkeys(commands)) == expected_commands


@pytest.mark.parametrize(
    "scripts",
    [
        {"lint": "eslint ."},
        {"test": 'echo "Error: no test specified" && exit 1'},
        {"test": "eslint ."},
        {"test": "playwright test"},
        {"test": "jest -u"},
        {"test": "npm test && npm test && npm test && npm test"},
    ],
)
def test_project_without_usable_tests_has_no_candidates(scripts):
    assert detect_candidates(build_package(scripts)) == ()


@pytest.mark.parametrize(
    ("files", "expected_command"),
    [
        (build_package({}) | {"a.test.js": "test()"}, "jest"),
        ({"package.json": "{}", "a.test.js": "require('node:test')"}, "node --test"),
        (build_package({}) | BERRY_LOCK | {"a.test.js": "test()"}, "yarn run jest"),
        (build_package({"test": "bun test"}) | {"bun.lock": ""}, "bun run test"),
    ],
)
def test_test_command_matches_runner(files, expected_command):
    assert detect_candidates(files)[0].test_command == expected_command


def test_ci_steps_precede_package_scripts():
    scripts = {"test": "jest", "ci": "jest --ci", "build": "tsc", "style": "eslint .", "lint": "xo"}
    workflow = build_workflow("npm run style", "npm run build", "npm run ci", "cargo test")
    first, second, *_ = detect_candidates(build_package(scripts) | workflow)
    assert (first.build_command, first.test_command) == ("npm run build", "npm run ci")
    assert [linter.command for linter in first.linters] == ["npm run style"]
    assert (second.build_command, second.test_command) == ("", "npm test")


@pytest.mark.parametrize(
    ("scripts", "expected_linters"),
    [
        ({"lint": "eslint .", "types": "tsc"}, {"lint": "npm run lint", "types": "npm run types"}),
        ({"lint": "npm run js", "js": "biome lint --write"}, {}),
        ({"typecheck": "tsc --watch"}, {}),
        (
            {"test": "npm run type-tests && jest --watch", "type-tests": "tsc"},
            {"type": "npm run type-tests"},
        ),
        ({"lint": "eslint .", "pretest": "npm run lint"}, {}),
        ({"test": "xo && jest --watch"}, {"xo": "xo"}),
    ],
)
def test_linters_are_read_only_and_run_once(scripts, expected_linters):
    candidate = detect_candidates(build_package({"test": "jest"} | scripts))[0]
    assert {linter.name: linter.command for linter in candidate.linters} == expected_linters


@pytest.mark.parametrize(
    ("specifier", "expected_command"), [("dist", "npm run build"), ("src", "")]
)
def test_build_is_added_if_tests_import_its_output(specifier, expected_command):
    files = build_package({"test": "jest", "build": "tsc"}, main="dist/index.js")
    candidate = detect_candidates(files | {"test/a.js": f"require('../{specifier}')"})[0]
    assert candidate.build_command == expected_command


@pytest.mark.parametrize(
    ("files", "expected_build", "expected_test"),
    [
        (PNPM_WORKSPACE, "pnpm --filter ./packages/a run build", "pnpm --recursive run test"),
        (
            {"yarn.lock": ""},
            "npm --workspace packages/a --if-present run build",
            "npm --workspaces --if-present run test",
        ),
        (
            BERRY_LOCK,
            "yarn workspaces foreach --all --topological-dev --include packages/a run build",
            "yarn workspaces foreach --all --topological-dev --include 'packages/*' run test",
        ),
        (
            {"bun.lock": ""},
            "bun run --filter ./packages/a build",
            "bun run --filter './packages/*' test",
        ),
    ],
)
def test_workspace_builds_dependencies_and_tests_members(files, expected_build, expected_test):
    root = build_package({}, workspaces=["packages/*"])
    candidate = detect_candidates(root | build_members(test="jest", build="tsc") | files)[0]
    assert (candidate.build_command, candidate.test_command) == (expected_build, expected_test)


@pytest.mark.parametrize(
    ("script", "expected_command", "expected_variables"),
    [
        ("turbo run test", "pnpm test", {"TURBO_FORCE", "TURBO_ENV_MODE"}),
        ("lerna run test", "pnpm test", {"NX_SKIP_NX_CACHE", "NX_NO_CLOUD"}),
        ("nx affected -t test", "pnpm --recursive run test", set()),
    ],
)
def test_task_runner_runs_every_test_without_cache(script, expected_command, expected_variables):
    files = build_package({"test": script}) | PNPM_WORKSPACE | build_members(test="jest")
    candidate = detect_candidates(files)[0]
    assert candidate.test_command == expected_command
    assert set(candidate.env) == expected_variables


def test_rewriting_script_of_member_is_not_linter():
    root = build_package({"test": "jest", "lint": "pnpm -r lint"}) | PNPM_WORKSPACE
    assert detect_candidates(root | build_members(lint="eslint --fix"))[0].linters == ()


@pytest.mark.parametrize(
    ("workspaces", "expected_command"),
    [(["web"], "npm ci"), ([], "cd ./web && npm install --no-package-lock")],
)
def test_only_workspace_member_is_installed_in_root(workspaces, expected_command):
    root = build_package({}, workspaces=workspaces) | {"package-lock.json": "{}"}
    candidate = detect_candidates(root | build_package(directory="web/"), "web")[0]
    assert candidate.setup == (expected_command,)


def test_runner_config_is_protected():
    project = build_project(build_package(directory="web/") | {"web/jest.config.js": ""}, "web")
    assert node.detect_settings(project).protected_paths == ("web/jest.config.js",)


def test_invalid_manifest_error_names_file():
    with pytest.raises(InputError, match=r"package\.json"):
        detect_candidates({"package.json": "{"})
