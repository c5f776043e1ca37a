import pytest

from bot.config.load import CONFIG_PATH, load_config
from bot.config.settings import Config, Service
from bot.config.tool_spec import ToolSpec
from bot.document.diagnostics import InvalidDocumentError
from tests.support.files import MemoryFiles


def test_load_config_reads_tools_services_and_env():
    text = """
        tools: [python=3.14, "go>=1.24,<2", maven]
        env: {COUNT: 1, VERSION: 1.10, DEBUG: True, EMPTY: ""}
        services:
          database: postgresql
          replica: {type: postgresql, port: 5433}
          search: {run: ./search, port: 9200}
    """
    assert load_config(MemoryFiles({CONFIG_PATH: text})) == Config(
        tools=("python=3.14", "go>=1.24,<2", "maven"),
        env={"COUNT": "1", "VERSION": "1.10", "DEBUG": "True", "EMPTY": ""},
        services=(
            Service("database", "postgresql"),
            Service("replica", "postgresql", port=5433),
            Service("search", run="./search", port=9200),
        ),
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tools:\n  - bioconda::samtools", "name of a conda-forge package"),
        ("env:\n  PATH: /bin", "'PATH' is reserved"),
        ("env:\n  BASH_ENV: exit.sh", "'BASH_ENV' is reserved"),
        ("env:\n  PROOFBOT_JUNIT: report.xml", "is reserved"),
        ("env:\n  TOKEN: value\nsecrets: [TOKEN]", "listed under 'secrets'"),
        ("env:\n  A-B: value", "must be a variable name"),
        ("env:\n  NAME: [value]", "must be text"),
        ("services:\n  database: postgres", "'postgresql'"),
        ("services:\n  database:", "is empty"),
        ("services:\n  a/b: redis", "letters, digits"),
        ("services:\n  web: {run: serve}", "needs 'port'"),
        ("services:\n  web: {port: 8000}", "either 'type' or 'run'"),
        ("services:\n  web: {run: serve, port: 80}", "at least 1,024"),
        ("services: {a: redis,\n  b: redis}", "which the service 'a' already uses"),
        ("services:\n  cache: redis\nports: [6379]", "which 'ports' already uses"),
    ],
)
def test_load_config_reports_invalid_entry_with_its_line(text, expected):
    with pytest.raises(InvalidDocumentError, match=f"{CONFIG_PATH}:2.*{expected}"):
        load_config(MemoryFiles({CONFIG_PATH: text}))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "jq\n",
        "./jq",
        "file:///jq",
        "jq-1-0.conda",
        "jq-1-0.tar.bz2",
        "jq[channel=x]",
        "jq=",
        "*",
    ],
)
def test_tool_spec_rejects_anything_but_a_name_and_version(text):
    with pytest.raises(ValueError, match="conda-forge package"):
        ToolSpec.from_text(text)


@pytest.mark.parametrize(
    ("text", "version", "expected"),
    [
        ("go", "1.24.1", True),
        ("python=3.1", "3.14.2", False),
        ("python=3.14", "3.14.2", True),
        ("python=3.14.*", "3.14.2", True),
        ("python==3.14", "3.14.2", False),
        ("go >=1.9, <2", "1.24.1", True),
        ("go>=1.25", "1.24.1", False),
        ("tzdata=2026c", "2026.1", False),
    ],
)
def test_tool_spec_matches_version(text, version, expected):
    assert ToolSpec.from_text(text).matches_version(version) == expected
