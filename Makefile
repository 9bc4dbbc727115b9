PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps
PIN := uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header pyproject.toml

export MLFLOW_DISABLE_TELEMETRY ?= true

.PHONY: run test coverage bounds check install openapi pins

run: .venv/kernels
	$(BIN)/pet demo

test: .venv/dev .venv/kernels
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder  # so that the slow files are not last

coverage: .venv/dev .venv/kernels
	$(BIN)/pytest -n 2 --dist loadfile --cov

# Kernels check no index, so their tests run once more with checks compiled in.
bounds: .venv/dev
	rm -rf .venv/checked-kernels
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/checked-kernels $(BIN)/pytest -q tests/pet/trees

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/kernels

openapi: .venv/base
	$(BIN)/python -m service.openapi > openapi.yaml

pins:
	$(PIN) --extra grpc --extra postgres --extra s3 --extra traces -o requirements.txt
	$(PIN) --extra dev -c requirements.txt -o requirements-dev.txt

.venv/base: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "petserve needs Python 3.11 or later")'
	@echo "Installing into .venv; this takes a minute or two."
	$(PYTHON) -m venv .venv
	$(INSTALL) -r requirements.txt
	$(INSTALL) -e .
	@touch $@

.venv/dev: requirements-dev.txt .venv/base
	$(INSTALL) -r requirements-dev.txt
	@touch $@

.venv/kernels: .venv/base $(shell find pet service -name '*.py')
	$(BIN)/python -m service.models.warming
	@touch $@
