# Each target sets up what it needs in .venv. Choose an interpreter with PYTHON=python3.13.
PYTHON ?= python3
BIN := .venv/bin

# The tests start many processes, each of which would otherwise compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint validate

demo: .venv/has-locusfit
	$(BIN)/locusfit demo

test: export OPENBLAS_NUM_THREADS = 1
test: .venv/has-test
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/biome ci --error-on-warnings

validate: .venv/has-test
	$(BIN)/python -m validation

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-locusfit: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	touch $@
