PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
# These top-level directories are imported as subpackages of slaplan, through git-ignored links.
LINKS := slaplan/formulations slaplan/heuristics slaplan/data
# Without cached bytecode, every process that a test starts would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo docs test test-all pytest lint format pins

setup: .venv/editable

demo: setup
	$(BIN)/slaplan compare placement

# Builds the manual in build/site.
docs: setup
	$(BIN)/mkdocs build

# The linters run beside the tests, so that both cores are busy.
test: setup
	$(MAKE) --no-print-directory --jobs=2 --output-sync lint pytest

test-all:
	$(MAKE) --no-print-directory test PYTEST_OPTIONS=--all-seeds

pytest: setup
	$(BIN)/pytest -q -n 2 --dist worksteal $(PYTEST_OPTIONS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy slaplan

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Pins the newest versions that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install -q '.[dev,docs]' 'setuptools>=77'
	build/pins/bin/pip freeze --all --exclude slaplan --exclude pip > requirements-dev.txt

.venv/installed: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --constraint requirements-dev.txt uv
	$(BIN)/uv pip install -q --python $(BIN)/python -r requirements-dev.txt
	touch $@

$(LINKS):
	ln -s ../$(notdir $@) $@

.venv/editable: .venv/installed pyproject.toml | $(LINKS)
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	touch $@
