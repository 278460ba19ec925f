PYTHON ?= python3
BIN := .venv/bin
BUNDLE := $(BIN)/python -m monai.bundle run

.PHONY: demo test lint

demo: .venv/installed
	folder=runs/demo_$$(date +%Y-%m-%d_%H-%M-%S) && \
	$(BUNDLE) training --config_file configs/train.json --output_dir $$folder && \
	$(BUNDLE) inference --config_file configs/inference.json --checkpoint $$folder/model.pt --output_dir $$folder/masks

test: .venv/installed
	$(BIN)/python -m pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[test]"
	touch $@
