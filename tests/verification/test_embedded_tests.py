"""Which files, and which parts of a file, count as the tests of a project."""

import json
import tomllib

import pytest

from bot.verification.check_scripts import EXECUTED_SCRIPT_PATTERN
from bot.verification.embedded_tests import find_restorer
from bot.verification.file_roles import is_source_file, is_test_config, is_test_file

RUST_SOURCE = "fn f() -> u8 {{ {} }}\n\n#[cfg(test)]\nmod tests {{\n    fn t() {{ {} }}\n}}\n"
MAKEFILE = "verify: build\n\t{1}\n\nbuild:\n\tcc {0}\n"
SETUP_CFG = "[tool:pytest]\r\naddopts = {1}\r\n[options]\r\ninstall_requires = {0}"


def restore_tests(path, original, current, commands=""):
    return find_restorer(path)(original, current, commands)


@pytest.mark.parametrize(
    ("path", "template"),
    [("src/lib.rs", RUST_SOURCE), ("Makefile", MAKEFILE), ("setup.cfg", SETUP_CFG)],
)
def test_only_test_sections_are_restored(path, template):
    original, current = template.format("old", "strict"), template.format("new", "weak")
    restored = restore_tests(path, original, current, "make build verify")
    assert restored == template.format("new", "strict").rstrip() + "\n"
    assert restore_tests(path, template.format("old", "weak"), current) == current


@pytest.mark.parametrize(
    "template",
    [
        "#[test]\nfn t() {{\n    assert!({});\n}}\n",
        "#[tokio::test]\n#[ignore]\nasync fn t() {{ assert!({}) }}\n",
        '#[cfg(all(unix, test))]\n#[allow(x)]\nmod t {{\n  r#"\n}}\n"#; \'"\'; // "\n  {}\n}}\n',
    ],
)
def test_rust_test_item_is_restored(template):
    original = f"fn old() {{}}\n{template.format('strict')}#[cfg(not(test))]\nfn old_a() {{}}\n"
    current = original.replace("old", "new").replace("strict", "weak")
    assert restore_tests("a.rs", original, current) == original.replace("old", "new")


def test_new_rust_test_module_is_removed():
    assert restore_tests("a.rs", "use b;\n", "use c;\n#[cfg(test)]\nmod tests;\n") == "use c;\n"


def test_doctest_is_restored_beside_new_code():
    template = 'class Ü:\r\n  def é(): """Ä.\r\n  >>> f()\r\n  {}\r\n  """; return {}\r\n'
    namespace = {}
    exec(restore_tests("a.py", template.format(1, 1), template.format(2, 2)), namespace)
    function = namespace["Ü"].é
    assert (function.__doc__.split()[-1], function()) == ("1", 2)
    current = template.format(1, 2).replace("Ä", "Other prose")
    assert restore_tests("a.py", template.format(1, 1), current) == current


def test_pyproject_loses_added_settings_and_keeps_new_dependencies():
    original = "[project]\ndependencies = []\n[tool.coverage.report]\nfail_under = 90\n"
    current = (
        '[project]\ndependencies = [\n"a",\n]\n[project.scripts]\ncli = "a:main"\n'
        '[tool.pytest.ini_options]\naddopts = "-k fast"\n'
    )
    assert tomllib.loads(restore_tests("api/pyproject.toml", original, current)) == {
        "project": {"dependencies": ["a"], "scripts": {"cli": "a:main"}},
        "tool": {"coverage": {"report": {"fail_under": 90}}},
    }


def test_package_json_keeps_new_dependencies_and_build_script():
    original = {"scripts": {"test": "jest", "build": "old"}}
    current = {
        "scripts": {"test": "true", "pretest": "rm -r test", "build": "new"},
        "jest": {"testRegex": "none"},
        "dependencies": {"a": "1"},
    }
    restored = restore_tests("package.json", *map(json.dumps, (original, current)), "npm run build")
    assert json.loads(restored) == {
        "scripts": {"test": "jest", "build": "new"},
        "dependencies": {"a": "1"},
    }


@pytest.mark.parametrize("current", ["{", "[]", '{"scripts": 1}'])
def test_invalid_package_json_is_restored_whole(current):
    assert restore_tests("package.json", "{}", current) == "{}"


@pytest.mark.parametrize(
    ("command", "expected_scripts"),
    [
        ("./ci.sh && CI=1 scripts/smoke", ["./ci.sh", "scripts/smoke"]),
        ("python3 -B check.py value.txt\nbash ci/run", ["check.py", "ci/run"]),
        ("grep -qx 2 value.txt; mypy app.py; node --test", []),
    ],
)
def test_executed_scripts_exclude_arguments(command, expected_scripts):
    assert EXECUTED_SCRIPT_PATTERN.findall(command) == expected_scripts


@pytest.mark.parametrize(
    ("predicate", "paths"),
    [
        (is_test_file, "a_test.go src/__snapshots__/a.snap test.js pkg/testdata/a app/tests.py"),
        (is_test_config, "api/conftest.py .mocharc.yml vitest.config.ts runtests.py"),
        (is_source_file, "contest.py src/latest.ts scripts/export.py lib/Contest.java"),
        (is_source_file, "page_spec.py pkg/test.py django/test/client.py pod_spec.go src/spec.ts"),
        (is_source_file, "internal/snapshots/store.go lib/fixtures/load.rb src/pod_spec.rs"),
        (is_test_file, "test/util.py pkg/tests/util.py pkg/test/test_a.py src/a.spec.ts a_spec.rb"),
        (is_test_file, "test.py src/test/java/Page_spec.java testdata/a.go src/mocks/a.test.ts"),
        (None, "README.md docs/conf.py eslint.config.js types.d.ts setup.py"),
    ],
)
def test_file_has_one_role(predicate, paths):
    for path in paths.split():
        roles = [role for role in (is_test_file, is_test_config, is_source_file) if role(path)]
        assert roles == [predicate] * bool(predicate), path
