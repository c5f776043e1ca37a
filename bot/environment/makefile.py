"""Reads the targets of a project's Makefile."""

import re
from dataclasses import dataclass

from bot.environment.project import Project

MAKEFILE_NAMES = ("GNUmakefile", "makefile", "Makefile")
RULE_PATTERN = re.compile(
    r"^(?P<targets>[\w./-][\w./ -]*+)::?+(?!=)(?P<prerequisites>[^\n#;]*+)(?:;(?P<inline>.*))?.*"
    r"(?P<recipe>(?:\n(?:\t.*|#.*|ifn?(?:eq|def).*|else.*|endif.*|$))*+)",
    re.MULTILINE,
)
VARIABLE_PATTERN = re.compile(r"^(?:export +)?(\w+)[ \t]*[:?]*=[ \t]*([^\n#]*)", re.MULTILINE)
REFERENCE_PATTERN = re.compile(r"\$\$|\$[({](\w+)[)}]")


@dataclass(frozen=True)
class _Rule:
    prerequisites: list[str]
    lines: list[str]


def read_make_targets(project: Project) -> dict[str, str]:
    """Return the shell script of each target, including the recipes of its prerequisites."""
    name = next(iter(project.list_existing_files(*MAKEFILE_NAMES)), "Makefile")
    text = project.read_text(name).replace("\\\n", " ")
    variables = {"MAKE": "make"} | dict(VARIABLE_PATTERN.findall(text))

    def expand_reference(reference: re.Match[str]) -> str:
        return variables.get(reference[1], reference[0]).strip() if reference[1] else "$"

    rules: dict[str, _Rule] = {}
    for match in RULE_PATTERN.finditer(text):
        lines = [match["inline"] or "", *re.findall(r"^\t(.*)", match["recipe"], re.MULTILINE)]
        for target in match["targets"].split():
            rule = rules.setdefault(target, _Rule([], []))
            rule.prerequisites.extend(match["prerequisites"].split())
            rule.lines.extend(
                REFERENCE_PATTERN.sub(expand_reference, line.lstrip("@-+ \t"))
                for line in lines
                if line.strip()
            )
    return {target: _build_script(target, rules) for target in rules if not target.startswith(".")}


def _build_script(target: str, rules: dict[str, _Rule]) -> str:
    targets = [target]
    for name in targets:
        prerequisites = dict.fromkeys(reversed(rules[name].prerequisites))
        targets.extend(other for other in prerequisites if other in rules and other not in targets)
    return "\n".join(line for name in reversed(targets) for line in rules[name].lines)
