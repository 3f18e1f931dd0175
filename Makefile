PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
export PATH := $(CURDIR)/$(BIN):$(PATH)
PYTEST := $(BIN)/pytest --numprocesses 3 --dist worksteal
DAEMONS := slurm or ssh or container or browser

.PHONY: demo test test-all test-daemons check-release lint chaos

demo: $(READY)  ## A small real sweep, with no Slurm, GPU or dataset to fetch
	$(BIN)/tune demo

test: $(READY)  ## The tests that need no Slurm, sshd, Apptainer or browser
	$(PYTEST) -m 'not ($(DAEMONS))'

# Tests on Slurm spend much of their time waiting, so the release check runs beside them.
test-all: test  ## Those, all the others, and the release check
	$(MAKE) --jobs 2 test-daemons check-release

test-daemons: $(READY)  ## Each is skipped where its tool is missing
	$(PYTEST) -m '$(DAEMONS)'

check-release: $(READY)
	.ci/check-release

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
