PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint chaos

demo: $(READY)  ## A small real sweep, with no Slurm, GPU or dataset to fetch
	$(BIN)/tune demo

test: $(READY)  ## Tests that need Slurm, Apptainer or Chromium are skipped where those are missing
	$(BIN)/pytest --numprocesses 3 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(READY)  ## Needs root and Slurm's daemons
	$(BIN)/python -m benchmarks.chaos

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tune needs Python 3.11 or later; name one, as in: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing into .venv; torch makes the first time take a few minutes."
	$(BIN)/python -m pip install --quiet --editable '.[train,dev]'
	touch $@
