PYTHON ?= python3
BIN := .venv/bin
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test lint setup icarus

demo: setup
	$(BIN)/rtcs demo -o demo

# One thread each, since the test workers already take every core.
test: setup icarus
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal tests sim

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv || { $(AS_ROOT) apt-get update && \
		$(AS_ROOT) apt-get install -y python3-venv && $(PYTHON) -m venv .venv; }
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

icarus:
	command -v iverilog || { $(AS_ROOT) apt-get update && $(AS_ROOT) apt-get install -y iverilog; }
