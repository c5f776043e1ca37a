"""Slow libraries are imported only where they are needed, to keep start-up fast."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    ("modules", "slow_libraries"),
    [
        ("bot.github.webhooks", {"github", "requests", "markdown_it"}),
        (
            "bot.github.slash_commands, bot.github.ci, bot.pull_requests.rendering.summary, "
            "bot.pull_requests.rendering.check_run, bot.pull_requests.publishing.inline_review",
            {"github", "requests"},
        ),
        ("bot.action.job_setup", {"sqlalchemy", "anthropic", "flask", "mcp"}),
    ],
    ids=["webhooks", "rendering", "action"],
)
def test_module_does_not_import_slow_libraries(modules, slow_libraries):
    program = f"import sys, {modules}; print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert slow_libraries & set(imported_modules) == set()
