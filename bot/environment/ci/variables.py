"""Selects the environment variables of CI that a project's tests may need."""

import re
from collections.abc import Mapping

from bot.config.environment_keys import is_reserved_variable

VARIABLE_NAME_PATTERN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# They configure the machine, a toolchain or CI itself, which the sandbox and `tools` replace.
MACHINE_VARIABLE_PATTERN = re.compile(
    r"USER|SHELL|TERM|CI|LANG|DISPLAY|OS|CC|CXX|\w*FLAGS"
    r"|PYTHON|NODE|RUBY|JAVA\w*|GO(PATH|ROOT|BIN|PROXY|TOOLCHAIN|OS|ARCH|\w*CACHE)"
    r"|(GITHUB|GH|RUNNER|ACTIONS|LD|DYLD|LC|XDG|GIT|SSL|DOCKER|CONDA|UV|PIP|POETRY|PDM"
    r"|HATCH|NPM|YARN|PNPM|COREPACK|TURBO|NX|CARGO|RUSTC|RUSTUP|CGO|MAVEN|GRADLE|BUNDLE|GEM|CMAKE"
    r"|CTEST|CIBW|CODECOV|COVERALLS|COVERAGE|SONAR)_\w*|(TOX|NOX)\w*"
    r"|\w*(_PROXY|COLORS?|_VERSIONS?|CACHE_(DIR|KEY|PATH))",
    re.IGNORECASE,
)
MACHINE_VALUE_PATTERN = re.compile(r"[$`\n\0]|/home/|^~")


def filter_plain_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables of `env` that have the same meaning outside CI."""
    return {
        name: value
        for name, value in env.items()
        if VARIABLE_NAME_PATTERN.fullmatch(name)
        and not MACHINE_VARIABLE_PATTERN.fullmatch(name)
        and not is_reserved_variable(name)
        and value
        and not MACHINE_VALUE_PATTERN.search(value)
    }
