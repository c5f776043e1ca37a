"""Text that shows that a project may use a test runner whose results are collected."""

RUNNER_MARKERS = (
    *("pytest", "unittest", "django.test"),
    *("node:test", "node --test", "bun:test", "bun test", "jest", "vitest", "mocha"),
    *('"ava"', '"tap"', '"tape"'),
    *("testing.T", "#[test]", "#[cfg(test)]", "@Test", "junit"),
    *("RSpec", "rspec", "minitest", "test/unit", "rails/test_help"),
    *("add_test", "enable_testing", "CTest", "Test::More", "@test"),
)
