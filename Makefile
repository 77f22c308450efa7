# Each target sets up .venv when it needs to. `make PYTHON=python3.12 ...` chooses the interpreter.
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

DEMO_RELEASE := liger-kernel==0.8.1
DEMO_FILES := liger_kernel/ops/llama4_rope.py liger_kernel/ops/qwen2vl_mrope.py
DEMO_SIZES := batch_size=4 seq_len=420000 n_q_heads=40 n_q_head=40 head_dim=128

# The tests start many processes, and each would compile everything again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint

help:
	@echo 'make demo   scan a real release, and print the pull request for it'
	@echo 'make test   run the tests'
	@echo 'make lint   run ruff, mypy and import-linter'

# `scan` exits with 1 when it has findings, as it must here.
demo: .venv/.installed
	@set -e; PATH="$$PWD/$(BIN):$$PATH"; \
	release=$$(python -m tests.support.releases $(DEMO_RELEASE)); \
	copy=$$(mktemp -d); trap 'rm -rf "$$copy"' EXIT; cp -R "$$release/." "$$copy"; cd "$$copy"; \
	printf '\n== All of $(DEMO_RELEASE) (`int64bot scan`)\n\n'; \
	int64bot scan || test $$? = 1; \
	printf '\n== Two rotary kernels, with $(DEMO_SIZES)\n\n'; \
	int64bot scan $(DEMO_FILES) $(addprefix --assume ,$(DEMO_SIZES)) || test $$? = 1; \
	printf '\n== The pull request for them (`int64bot pr . --dry-run`)\n\n'; \
	int64bot pr . --dry-run $(addprefix --path ,$(DEMO_FILES)) $(addprefix --assume ,$(DEMO_SIZES))

# More workers than cores, since the service's tests spend much of their time waiting.
test: .venv/.installed-dev
	@.ci/postgresql $(BIN)/python
	$(BIN)/python -m pytest --dist worksteal -n $$(($$(getconf _NPROCESSORS_ONLN) + 1))

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo 'int64bot needs Python 3.11 or later; name one with PYTHON=...' >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

# Most of these packages' modules are never imported, so compiling them all is wasted.
.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) --no-compile --editable '.[dev]'
	@touch .venv/.installed $@
