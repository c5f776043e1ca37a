# Proofbot's configuration for this repository.

setup:
  # Downloads Python 3.15 into .venv if the runner lacks it.
  - make .venv/dev.stamp

checks:
  lint: .venv/bin/ruff check . && .venv/bin/ruff format --check .
  layers: .venv/bin/lint-imports
  types: .venv/bin/mypy
  # The tests create sandboxes, which cannot be nested, so they run in CI instead.
  tests: {github: "Python 3.15"}

protect:
  [Makefile, pyproject.toml, .python-version, conftest.py, ".ci/**", "scripts/**", "requirements/**", "tests/support/**"]
ignore: ["*.gz"]
trustedBots: ["dependabot[bot]"]
