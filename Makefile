PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint pytest clean

demo: $(VENV)/.installed
	$(BIN)/streamrbf demo

# The tests start dozens of interpreters, which share the bytecode of the modules that they import.
test lint pytest: export PYTHONDONTWRITEBYTECODE :=
# An idle thread of OpenBLAS then sleeps. It would spin on the core that the other worker needs.
pytest: export OPENBLAS_THREAD_TIMEOUT := 4

test: $(VENV)/.installed-dev
	$(MAKE) --no-print-directory -j 2 lint pytest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

pytest: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal

clean:
	rm -rf $(VENV) build *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ $(VENV)/.installed
