# Every target sets up what it needs in .venv; only Python 3.11 or newer and make are required.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test pytest lint bench

demo: .venv/.has-base
	$(BIN)/normbench run configs/quickstart.yaml

test: lint pytest

# Idle BLAS and OpenMP threads would spin on the cores that the other test processes need.
pytest: .venv/.has-test
	OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=passive $(BIN)/pytest -n auto --dist worksteal

lint: .venv/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.has-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
