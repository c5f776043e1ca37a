import pytest

from bot.document.diagnostics import InvalidDocumentError
from bot.errors import InputError
from bot.recipe.agent import McpServer
from bot.recipe.catalog import load_agent
from bot.recipe.validation import validate_repository
from tests.recipe.agent_files import make_agent, make_agent_repository, make_permission_rules
from tests.support.files import MemoryFiles

SERVERS = {"db": {"command": "serve", "args": ["-p", 80]}, "web": {"command": "browse"}}


def test_json_and_markdown_agent_files_are_equivalent():
    markdown = "---\ndescription: Reads\ntools: read, shell\nrole: code-reviewer\n---\n\nHelp.\n"
    expected = make_agent(
        description="Reads", tools=["fs_read", "executeBash"], role="code-reviewer"
    )
    assert (
        load_agent("custom", MemoryFiles({".github/proofbot/agents/custom.md": markdown}))
        == expected
    )
    assert expected.access == ("read", "shell")
    assert expected.role == "code-reviewer"


@pytest.mark.parametrize(
    ("keys", "access"),
    [
        ({"tools": []}, ()),
        ({"tools": ["@builtin"]}, ("read", "shell", "write")),
        ({"tools": ["read_file", "fsWrite", "web_search"]}, ("read", "write")),
        ({"excludedTools": ["execute_bash", "delete_file"]}, ("read",)),
        (make_permission_rules(("filesystem", "deny")), ("shell",)),
        (
            make_permission_rules(("fs_write", "deny", ["a/**"]), ("fs_write", "deny", ["**"])),
            ("read", "shell"),
        ),
        (make_permission_rules(("all", "allow"), ("all", "deny"), ("web_fetch", "deny")), ()),
    ],
)
def test_agent_access_excludes_denied_tools(keys, access):
    assert make_agent(**keys).access == access


def test_denied_commands_become_blocked_patterns():
    settings = {"execute_bash": {"deniedCommands": [r"^git\s+push.*", r"\./deploy .+"]}}
    agent = make_agent(toolsSettings=settings, **make_permission_rules(("shell", "deny", ["rm *"])))
    assert agent.blocked_commands == ("rm *", "git push*", "./deploy ?*")


def test_only_whole_tools_are_preapproved():
    allow_rules = make_permission_rules(
        ("fs_write", "allow"), ("shell", "allow", ["git *"]), ("mcp", "allow", ["db/q"])
    )
    agent = make_agent(mcpServers=SERVERS, allowedTools=["fs_read", "@web"], **allow_rules)
    assert set(agent.preapproved) == {"read", "write", "@web", "@db/q"}


def test_mcp_server_enables_only_granted_tools():
    assert make_agent(mcpServers=SERVERS, tools=["@db/a", "@db/b"]).mcp_servers == (
        McpServer("db", "serve", ("-p", "80"), tools=("a", "b")),
    )
    restricted_agent = make_agent(
        mcpServers=SERVERS,
        excludedTools=["@web"],
        **make_permission_rules(("mcp", "deny", ["db/x"])),
    )
    assert restricted_agent.mcp_servers == (
        McpServer("db", "serve", ("-p", "80"), excluded_tools=("x",)),
    )


@pytest.mark.parametrize(
    "keys",
    [
        make_permission_rules(("fs_write", "deny", ["../src/**"])),
        make_permission_rules(("shell", "deny", ["*"], ["git *"])),
        make_permission_rules(("shell", "ask")),
        make_permission_rules(("shel", "deny")),
        {"permissions": {"rules": [{"capability": "shell", "effect": "allow", "mach": ["ls"]}]}},
        {"toolsSettings": {"shell": {"deniedPaths": [".env"]}}},
        {"toolsSettings": {"shell": {"denyByDefault": True}}},
        {"toolsSettings": {"shell": {"deniedCommands": ["(rm|mv) .*"]}}},
        {"hooks": {"preToolUse": [{"command": "./guard"}]}},
        {"mcpServers": SERVERS, "excludedTools": ["@db/drop_*"]},
    ],
)
def test_unenforceable_restriction_rejects_agent(keys):
    with pytest.raises(InvalidDocumentError, match=r"custom\.json:\d+: Proofbot cannot enforce"):
        make_agent(**keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"tools": ["use_aws"]},
        {"mcpServers": {"remote": {"url": "https://example.com/mcp"}}},
        {"mcpServers": {"db": {"command": "serve", "env": {"KEY": "${KEY}"}}}},
        {"resources": ["skill://a/SKILL.md"]},
        {"resources": ["file://../outside.md"]},
        {"hooks": {"agentSpawn": [{"command": "git status"}]}},
        {"toolsSettings": {"shell": {"allowedCommands": ["ls"]}}},
        make_permission_rules(("web_search", "allow")),
    ],
)
def test_unsupported_agent_feature_is_warning(keys):
    assert [
        diagnostic.is_warning for diagnostic in validate_repository(make_agent_repository(**keys))
    ] == [True]


def test_agent_prompt_and_resources_load_from_repository():
    files = {
        ".kiro/prompts/p.md": "Investigate.\n",
        "docs/a/b.md": "B",
        "docs/c.txt": "C",
        "R.md": "R",
    }
    resources = ["file://docs/**/*.md", "file://./R.md", "file://missing.md"]
    agent = make_agent(files, prompt="file://../prompts/p.md", resources=resources)
    assert agent.prompt == "Investigate."
    assert agent.resources == {"docs/a/b.md": "B", "R.md": "R"}


@pytest.mark.parametrize("prompt", ["file://missing.md", "file://../../../a.md", "file:///a.md"])
def test_agent_prompt_file_must_be_in_repository(prompt):
    with pytest.raises(InvalidDocumentError, match="the repository has no file"):
        make_agent({"../a.md": "Outside.", "/a.md": "Outside."}, prompt=prompt)


def test_agent_override_inherits_bundled_role():
    files = MemoryFiles(
        {".kiro/agents/semantic_reviewer.md": "---\ntools: [read]\n---\nCustom prompt."}
    )
    agent = load_agent("semantic_reviewer", files)
    assert agent.prompt == "Custom prompt."
    assert agent.role == "code-reviewer"


def test_custom_agent_cannot_declare_reserved_role():
    with pytest.raises(InvalidDocumentError, match="'role' must be"):
        make_agent(role="aggregator")


def test_load_agent_suggests_closest_name():
    with pytest.raises(InputError, match="did you mean 'wf-planner'"):
        load_agent("planner", MemoryFiles())
