import pytest

from bot.config.load import CONFIG_PATH, load_config
from bot.config.patterns import compile_path_matcher
from bot.config.settings import BudgetConfig, Check, CiCheck, Config, TriggerConfig
from bot.document.diagnostics import InvalidDocumentError
from tests.support.files import MemoryFiles


def parse_config(text):
    return load_config(MemoryFiles({CONFIG_PATH: text}))


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "{}", "checks:\nprotect:\n"])
def test_load_config_returns_defaults_for_empty_file(text):
    assert parse_config(text) == Config()
    assert load_config(MemoryFiles()) == Config()


def test_load_config_reads_every_key():
    assert parse_config("""
        setup: make deps
        checks:
          always: true
          web: {run: npm test, cwd: ./web/, paths: "web/**", timeoutSec: 30, retries: 1}
          build: {github: "build*"}
        protect: [conftest.py]
        ignore: ["*.lock", 1.10]
        model: claude-opus-5-6
        models: {other: claude-sonnet-5-6}
        budget: {runUsd: 0, monthUsd: 9.5}
        permissions: reads
        blockedCommands: ["terraform apply*"]
        network: ["example.com:8443"]
        ports: [5432]
        secrets: [TOKEN]
        trustedBots: ["dependabot[bot]"]
        triggers: {pullRequest: false, ciFailure: fix, labels: {no: implement}}
    """) == Config(
        setup=("make deps",),
        checks=(Check("always", "true"), Check("web", "npm test", "web", ("web/**",), 30, 1)),
        ci_checks=(CiCheck("build", "build*"),),
        protect=("conftest.py", ".github/**", ".kiro/**"),
        ignore=("*.lock", "1.10"),
        model="claude-opus-5-6",
        models={"other": "claude-sonnet-5-6"},
        budget=BudgetConfig(0, 20, 9.5),
        permissions="reads",
        blocked_commands=("terraform apply*",),
        network=("example.com:8443",),
        ports=(5432,),
        secrets=("TOKEN",),
        trusted_bots=("dependabot[bot]",),
        triggers=TriggerConfig(None, "fix", {"no": "implement"}),
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("budgte: {}", "unknown key 'budgte'; did you mean 'budget'?"),
        ("checks: {a: {run: x, timeout: 3}}", "did you mean 'timeoutSec'?"),
        ("checks: {a: }", "'a' must be text or a mapping of keys to values, but is empty"),
        ("checks: {a: ' '}", "must not be blank"),
        ("checks: {a: {run: x, github: y}}", "needs either 'run' or 'github'"),
        ("checks: {a: {github: y, retries: 1}}", "'retries' is valid only with 'run'"),
        ("checks: {a: {run: x, cwd: ../b}}", "must be a directory in the repository"),
        ("checks: [pytest]", "'checks' must be a mapping"),
        ("permissions: read", "did you mean 'reads'?"),
        ("budget: {runUsd: -1}", "must be at least 0"),
        ("budget: {runUsd: .nan}", "must be a number"),
        ("network: [https://example.com]", "no scheme or path"),
        ("ports: [70000]", "an item of 'ports' must be at most 65,535"),
        ("protect: ['a\\']", "not a valid gitignore pattern"),
        ("protect: ['*.{js,ts}']", "one pattern for each"),
        ("triggers: {pullRequest: off}", "a recipe name or false"),
        ("triggers: {ciFailure: true}", "a recipe name or false"),
        ("plain text", "the file must be a mapping"),
    ],
)
def test_load_config_reports_invalid_value_with_line(text, expected):
    with pytest.raises(InvalidDocumentError) as error_info:
        parse_config(f"# Settings\n{text}")
    [diagnostic] = error_info.value.diagnostics
    assert diagnostic.file == CONFIG_PATH
    assert diagnostic.line == 2
    assert expected in diagnostic.message


def test_load_config_accepts_either_extension_but_not_both():
    yaml_files = {".github/proofbot.yaml": "permissions: normal"}
    assert load_config(MemoryFiles(yaml_files)).permissions == "normal"
    with pytest.raises(InvalidDocumentError, match="keep one"):
        load_config(MemoryFiles(yaml_files | {CONFIG_PATH: ""}))


def test_negated_pattern_cannot_override_default_protection():
    is_protected = compile_path_matcher(
        parse_config("protect: ['.github/**', '!.github/workflows/ci.yml']").protect
    )
    assert is_protected(".github/workflows/ci.yml")


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("conftest.py", "a/b/conftest.py", True),
        ("ci/**", "ci/a/b.sh", True),
        ("ci/**", "src/ci/b.sh", False),
        ("./web/**", "web/a.js", True),
        ("vendor/", "lib/vendor/a.c", True),
        ("*.lock", "uv.lock.bak", False),
    ],
)
def test_path_matcher_follows_gitignore_semantics(pattern, path, expected):
    assert compile_path_matcher([pattern])(path) is expected
