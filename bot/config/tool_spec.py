"""An entry of `tools`: a conda-forge package, and optionally its version."""

import re
from dataclasses import dataclass
from typing import Self

lazy from packaging.specifiers import InvalidSpecifier, SpecifierSet

_CLAUSE = r"(?:[=!<>]=|[=<>]) ?[0-9][0-9A-Za-z_.]*\*?"
# Narrower than conda's syntax, in which a spec can also name a channel, a URL or an archive.
TOOL_SPEC_PATTERN = re.compile(
    rf"(?!.*\.(?:conda|bz2|whl)\b)([a-z0-9_][a-z0-9_.+-]*) ?({_CLAUSE}(?:, ?{_CLAUSE})*)?"
)


@dataclass(frozen=True, order=True)
class ToolSpec:
    package: str
    # Comma-separated clauses, such as `=3.14` or `>=1.21,<2`.
    version_range: str = ""

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse `text`, or raise ValueError."""
        if match := TOOL_SPEC_PATTERN.fullmatch(text):
            return cls(match[1], (match[2] or "").replace(" ", ""))
        raise ValueError(
            "a tool must be the lowercase name of a conda-forge package, with an optional "
            "version, such as maven, python=3.14 or go>=1.24"
        )

    def __str__(self) -> str:
        return self.package + self.version_range

    def matches_version(self, version: str) -> bool:
        """Return whether `version` is in the range. As in conda, `=3.14` matches 3.14.2."""
        specifiers = re.sub(r"(^|,)=([^=,*]+?)(?:\.?\*)?(?=,|$)", r"\1==\2.*", self.version_range)
        try:
            return SpecifierSet(specifiers).contains(version)
        except InvalidSpecifier:
            return False
