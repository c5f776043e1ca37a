"""Application of an agent's `permissions`, and of the legacy `toolsSettings` and `hooks`."""

import re

from bot.config.patterns import compile_path_matcher, expand_braces
from bot.document.diagnostics import quote_text
from bot.document.value import DocumentValue
from bot.recipe.agent import DeniedPaths, ToolAccess
from bot.recipe.agent_file.tools import AgentToolPolicy, resolve_tool_access

# The tool names for each Kiro capability that Proofbot supports.
_TOOLS_BY_CAPABILITY = frozendict(
    {
        "fs_read": ("read",),
        "fs_write": ("write",),
        "shell": ("shell",),
        "filesystem": ("read", "write"),
        "builtin": ("read", "write", "shell"),
        "mcp": ("@mcp",),
        "all": ("read", "write", "shell", "@mcp"),
    }
)
# No agent has these capabilities, so a rule that denies one is already satisfied.
_UNSUPPORTED_CAPABILITIES = (
    "web_fetch",
    "web_search",
    "subagent",
    "skill",
    "power",
    "context",
    "diagnostics",
)
_RULE_KEYS = {"capability", "effect", "match", "exclude"}
_MATCH_ALL_GLOBS = {"*", "**", "**/*"}
_RESTRICTING_SETTINGS = ("deniedPaths", "denyByDefault")
_REMOVAL_HINT = "remove it, or deny the whole tool"
# Regular expression tokens, each with a glob that blocks at least the same commands.
_GLOB_BY_REGEX_TOKEN = frozendict(
    {".*": "*", ".+": "?*", ".": "?", r"\s*": "*", r"\s+": " ", r"\s": " "}
)
_REGEX_TOKEN_PATTERN = re.compile(r"\.[*+]?|\\s[*+]?|\\[^\w*?\[]|[^\\^$*+?()\[\]{}|]")
# Negation, another user's home, a parent directory, a variable, extra braces or a Windows path.
_UNSUPPORTED_GLOB_PATTERN = re.compile(r"^!|^~(?!/)|(^|/)\.\.(/|$)|[${\\]")


def apply_rules(root: DocumentValue, policy: AgentToolPolicy) -> None:
    rules = root["permissions"]["rules"].elements
    # Apply unconditional rules first: once a tool is removed, its other rules are irrelevant.
    for rule in sorted(rules, key=lambda rule: not _is_unconditional(rule)):
        _apply_rule(rule, policy)
    for name, settings in root["toolsSettings"].entries.items():
        for access in policy.access.intersection(resolve_tool_access(name)):
            _apply_settings(access, settings, policy)
    for name, hook in root["hooks"].entries.items():
        if name.lower() == "pretooluse" and hook.elements:
            policy.reject_restriction(
                hook.key_location, "a hook that can block a tool", "use 'permissions' instead"
            )
        elif hook.elements:
            policy.warn_unsupported_feature(hook.key_location, "hooks")


def _is_unconditional(rule: DocumentValue) -> bool:
    matches_everything = not rule["match"] or not _MATCH_ALL_GLOBS.isdisjoint(rule["match"].texts)
    return matches_everything and not rule["exclude"].elements


def _apply_rule(rule: DocumentValue, policy: AgentToolPolicy) -> None:
    capability = rule["capability"].text
    if not _RULE_KEYS.issuperset(rule.entries):
        # A rule with a misspelled `match` key would apply to everything.
        policy.reject_restriction(rule, "a rule with an unknown key", "fix or remove the key")
    elif capability in _TOOLS_BY_CAPABILITY:
        for name in _TOOLS_BY_CAPABILITY[capability]:
            _apply_rule_to_tool(rule, name, policy)
    elif rule["effect"].text == "allow":
        policy.warn_unsupported_feature(rule, f"the capability {quote_text(capability)}")
    elif capability and capability not in _UNSUPPORTED_CAPABILITIES:
        hint = f"the supported capabilities are {', '.join(_TOOLS_BY_CAPABILITY)}"
        policy.reject_restriction(rule, f"a rule for {quote_text(capability)}", hint)


def _apply_rule_to_tool(rule: DocumentValue, name: str, policy: AgentToolPolicy) -> None:
    if not (policy.servers if name == "@mcp" else name in policy.access):
        return
    effect = rule["effect"].text

    def apply_effect(tool_name: str) -> None:
        if effect == "allow":
            policy.preapprove_tool(tool_name)
        else:
            policy.exclude_tool(tool_name, rule)

    if effect == "ask":
        policy.reject_restriction(
            rule, "'ask' for one agent", "use 'deny', or the config's 'permissions'"
        )
    elif _is_unconditional(rule):
        apply_effect(name)
    elif name == "@mcp" and not rule["exclude"].elements:
        for pattern in rule["match"].texts:
            apply_effect(f"@{pattern.removeprefix('@')}")
    elif effect == "allow":
        policy.warn_unsupported_feature(rule, "preapproval of individual commands or paths")
    elif name == "shell" and not rule["exclude"].elements:
        policy.blocked_commands += rule["match"].texts
    elif name in ("read", "write"):
        [access] = resolve_tool_access(name)
        denied_paths = DeniedPaths(access, rule["match"].texts or ("**",), rule["exclude"].texts)
        _deny_paths(denied_paths, rule, policy)
    else:
        policy.reject_restriction(rule, "'exclude' for commands or MCP tools", _REMOVAL_HINT)


def _apply_settings(access: ToolAccess, settings: DocumentValue, policy: AgentToolPolicy) -> None:
    for key, setting in settings.entries.items():
        if not setting.to_builtins():
            continue
        if key == "deniedCommands" and access == "shell":
            for command in setting.elements:
                _block_command(command, policy)
        elif key == "deniedPaths" and access != "shell":
            _deny_paths(DeniedPaths(access, setting.texts), setting, policy)
        elif key in _RESTRICTING_SETTINGS:
            policy.reject_restriction(setting.key_location, quote_text(key), _REMOVAL_HINT)
        else:
            policy.warn_unsupported_feature(setting.key_location, quote_text(key))


def _deny_paths(
    denied_paths: DeniedPaths, location: DocumentValue, policy: AgentToolPolicy
) -> None:
    for glob in (*denied_paths.match, *denied_paths.exclude):
        if not all(map(_is_supported_glob, expand_braces(glob))):
            hint = (
                "make it relative to the repository root, with *, **, ?, [] and at most one {a,b}"
            )
            policy.reject_restriction(location, f"the pattern {quote_text(glob)}", hint)
    policy.denied_paths.append(denied_paths)


def _is_supported_glob(glob: str) -> bool:
    try:
        compile_path_matcher([f"/{glob}"])
    except ValueError, re.error:
        return False
    return not _UNSUPPORTED_GLOB_PATTERN.search(glob)


def _block_command(command: DocumentValue, policy: AgentToolPolicy) -> None:
    regex = command.text.removeprefix("^").removesuffix("$")
    tokens = _REGEX_TOKEN_PATTERN.findall(regex)
    if "".join(tokens) == regex:
        policy.blocked_commands.append(
            "".join(_GLOB_BY_REGEX_TOKEN.get(token, token[-1]) for token in tokens)
        )
    else:
        hint = "use only literal characters and '.*'"
        policy.reject_restriction(command, f"the expression {quote_text(command.text)}", hint)
