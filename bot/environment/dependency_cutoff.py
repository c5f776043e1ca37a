"""Restricts a candidate's installers to the releases that existed when the code was committed."""

import re
from copy import replace
from datetime import UTC, datetime

from bot.environment.candidate import Candidate

# Each pattern matches the setup commands that resolve versions without a lock file.
VARIABLES_BY_COMMAND_PATTERN = frozendict(
    {
        r"\buv (pip install|tool install|sync(?! --frozen))": "UV_EXCLUDE_NEWER",
        r"\bnpm install(?! --global)": "npm_config_before",
    }
)


def apply_dependency_cutoff(candidate: Candidate, cutoff: datetime) -> Candidate | None:
    """Return `candidate` without releases after `cutoff`, or None if that changes nothing."""
    cutoff = cutoff.astimezone(UTC)
    env = {
        variable: f"{cutoff:%Y-%m-%dT%H:%M:%SZ}"
        for pattern, variable in VARIABLES_BY_COMMAND_PATTERN.items()
        if any(re.search(pattern, command) for command in candidate.setup)
    }
    origin = f"{candidate.origin}, with no dependency released after {cutoff.date()}"
    return replace(candidate, origin=origin, env={**candidate.env, **env}) if env else None
