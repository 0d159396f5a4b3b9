PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run demo test test-unit test-clients lint bench

run: .venv/installed
	@$(BIN)/passdown

demo: .venv/installed
	@$(BIN)/passdown demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal $(ARGS)

test-unit: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal -m 'not integration and not clients' $(ARGS)

test-clients: .venv/installed-dev
	$(BIN)/pytest -q -m clients tests/e2e

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	@touch $@ .venv/installed
