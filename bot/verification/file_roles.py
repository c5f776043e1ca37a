"""Classifies a repository's files by their paths."""

import re

TEST_FILE_PATTERN = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)test_[^/]*$|[._-](test|spec)s?\.\w+$"
)
# Less common locations of tests, and the data and expected output that tests read.
TEST_ASSET_PATTERN = re.compile(
    r"(^|/)(t|e2e|cypress|testdata|testsuite|(unit|integration)[_-]?tests?"
    r"|golden|(__)?(snapshots|mocks|fixtures)(__)?)/"
    r"|(^|/)(tests?|spec)\.\w+$|(^|/)test-[^/]*\.[cm]?[jt]s$|[a-z]Tests?\.(java|kt|cs|php|swift)$"
    r"|\.(snap|ambr|golden|bats|feature)$|\.test-d\.ts$"
)
# Source code with a name like a test's, such as `pod_spec.go` or `framework/test/client.py`.
SOURCE_LOOKALIKE_PATTERN = re.compile(
    r"(?!.*(^|/)(tests|testdata|__\w+__)/|(test|e2e|t|spec)/)(?:"
    r".*(?<!_test)\.go$"
    r"|(?!.*(^|/)(test_\w*|\w*_tests?|tests|conftest)\.py$)(?!test\.py$).*\.py$"
    r"|(?!.*(^|/)test/).*[/._-]specs?(/.*)?\.(rs|java|[ch](pp)?|cc|cs)$"
    r"|(.*/)?(src|lib)/((snapshots|mocks|fixtures|golden)/.*(?<!\.test)(?<!\.spec)|test|spec)"
    r"\.([cm]?[jt]sx?|rb)$)"
)
# Files whose only purpose is to configure or start tests.
TEST_CONFIG_PATTERN = re.compile(
    r"(^|/)((conftest|noxfile|(site|user)customize)\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)"
    r"|\.coveragerc|(jest|vitest|ava|playwright|karma)\.(config|conf|setup|workspace)\.\w+"
    r"|setupTests\.\w+|\.(mocharc|nycrc|c8rc|taprc|rspec)[.\w]*|phpunit\.xml(\.dist)?"
    r"|run[_-]?(tests?|checks?)(\.\w+)?)$"
)
SOURCE_FILE_PATTERN = re.compile(
    r"\.(py|rb|php|[cm]?[jt]s|[jt]sx|vue|svelte|go|rs|java|kt|scala|cs|swift|zig|exs?"
    r"|[ch](pp|xx)?|cc|p[lm]|lua|dart)$"
)
# Code that no test is expected to load.
TOOLING_FILE_PATTERN = re.compile(
    r"(^|/)(\.[^/]+|docs?|examples?|benchmarks?|vendor|third.party|node_modules)/"
    r"|(^|/)(\.[^/]*|setup\.py)$|[.-]config\.[cm]?[jt]s$|\.d\.[cm]?ts$"
)


def is_test_file(path: str) -> bool:
    resembles_test = TEST_FILE_PATTERN.search(path) or TEST_ASSET_PATTERN.search(path)
    return bool(resembles_test) and not SOURCE_LOOKALIKE_PATTERN.match(path)


def is_test_config(path: str) -> bool:
    return bool(TEST_CONFIG_PATTERN.search(path))


def is_source_file(path: str) -> bool:
    return bool(SOURCE_FILE_PATTERN.search(path)) and not (
        is_test_file(path) or is_test_config(path) or TOOLING_FILE_PATTERN.search(path)
    )
