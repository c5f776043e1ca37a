# `make demo` and `make test` install their own dependencies. See CONTRIBUTING.md.

VENV := $(CURDIR)/.venv
TOOLS := $(VENV)/tools
export PATH := $(PATH):$(TOOLS)/usr/bin

PYTHON_VERSION := $(shell cat .python-version)
# The oldest Python that can run the installers, which download PYTHON_VERSION.
BOOTSTRAP_PYTHON := 3.10

UV := .venv/installer/bin/uv --quiet --system-certs
COMPILE := $(UV) pip compile --universal --generate-hashes --no-header --no-annotate

.PHONY: demo test test-unit faults lint bench test-programs dist requirements

# The scripted demo runs no untrusted code, so it continues without a sandbox.
demo: .venv/runtime.stamp
	@scripts/install-programs.sh git
	@scripts/install-sandbox.sh "$(TOOLS)" || echo "Could not set up the sandbox." >&2
	@.venv/bin/proofbot demo $(ARGS)

# If PostgreSQL or Chromium cannot be installed, the other tests still run.
test: .venv/dev.stamp
	@$(MAKE) --silent test-programs || echo "Some tests will be skipped or fail without it." >&2
	.venv/bin/pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

# Without cached bytecode, collection takes as long as the tests.
test-unit: .venv/dev.stamp
	env -u PYTHONDONTWRITEBYTECODE .venv/bin/pytest -q \
		-m "not integration" --ignore tests/faults $(ARGS)

# Injects 500 process kills, and every outage type at every request. `make test` runs a sample.
faults: .venv/dev.stamp test-programs
	FAULTS=all nice .venv/bin/pytest -n auto --dist worksteal tests/faults $(ARGS)

test-programs:
	@scripts/install-sandbox.sh "$(TOOLS)"
	@scripts/install-programs.sh git git-lfs curl postgresql chromium
	@! command -v npm >/dev/null || scripts/install-sandbox-runtime.sh "$(TOOLS)"

lint: .venv/dev.stamp
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# ARGS selects benchmarks by name. See docs/performance.md.
bench: .venv/dev.stamp
	.venv/bin/python -m benchmarks $(ARGS)

# The wheel is built from the sdist, which verifies that the sdist is complete.
dist: .venv/runtime.stamp
	$(UV) build --no-build-isolation --python .venv

# Syncs the pins with pyproject.toml, keeping existing versions. ARGS=--upgrade upgrades them all.
requirements: .venv/runtime.stamp
	$(COMPILE) --python-version $(PYTHON_VERSION) $(ARGS) pyproject.toml --extra postgres \
		--group build --group dev --group installer -o requirements/dev.txt
	$(COMPILE) --python-version $(PYTHON_VERSION) pyproject.toml --group build \
		-c requirements/dev.txt -o requirements/runtime.txt
	$(COMPILE) --python-version $(BOOTSTRAP_PYTHON) --group installer -c requirements/dev.txt \
		-o requirements/installer.txt
	$(COMPILE) --python-version $(BOOTSTRAP_PYTHON) $(ARGS) --group bootstrap \
		-o requirements/bootstrap.txt

.venv/%.stamp: requirements/%.txt pyproject.toml requirements/installer.txt .python-version
	@echo "Installing $< into .venv"
	@UV_COMPILE_BYTECODE=1 scripts/install-python.sh "$(VENV)" $<
	@touch $@
