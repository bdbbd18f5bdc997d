PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
# The install compiles nothing, so without cached bytecode every process would compile JAX anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-all lint gpu install reference

demo: install
	$(BIN)/pragmax demo

PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal

test: lint
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.dev-installed
	$(PYTEST) -m slow

test-all: lint
	$(PYTEST)

# With the `cuda` or `v100` extra installed
GPU_TESTS := tests/flax_models tests/input_pipeline/test_masking.py tests/train/test_inference.py tests/train/test_step.py tests/train/test_runs.py
# Without constraints.txt, whose JAX and PyTorch would take the place of those that suit the card.
gpu: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	JAX_PLATFORMS=cuda,cpu XLA_PYTHON_CLIENT_PREALLOCATE=false XLA_FLAGS=--xla_gpu_deterministic_ops=true \
		$(BIN)/pytest --numprocesses 8 $(GPU_TESTS)
	$(BIN)/pragmax speed --self-test

lint: $(VENV)/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports

reference: install
	$(BIN)/python tests/reference.py

install: $(VENV)/.installed

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("pragmax needs Python 3.11 or later; name one, as in: make demo PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/.dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.installed
