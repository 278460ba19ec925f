PYTHON ?= python3
BIN := .venv/bin
BUNDLE := $(BIN)/python -m monai.bundle run

# Python would otherwise compile torch and MONAI again in every process that a test starts.
unexport PYTHONDONTWRITEBYTECODE

APP ?= runs/label
PORT ?= 8000

.PHONY: demo demo-training test lint label test-label test-install test-lowest test-pacs

demo: .venv/installed
	$(BUNDLE) inference --config_file configs/inference.json

demo-training: .venv/installed
	folder=runs/demo_$$(date +%Y-%m-%d_%H-%M-%S) && \
	$(BUNDLE) training --config_file configs/train.json --output_dir $$folder && \
	$(BUNDLE) inference --config_file configs/inference.json --checkpoint $$folder/model.pt --output_dir $$folder/masks

test: .venv/installed
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/installed .ci/node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	.ci/node_modules/.bin/eslint --config .ci/eslint.config.mjs scripts/review/page

label: .venv-label/installed
	.venv-label/bin/python -m uavit.label --studies "$$STUDIES" --app "$(APP)" --port $(PORT) $(if $(CHECKPOINT),--checkpoint "$$CHECKPOINT")

test-label: .venv-label/installed
	.venv-label/bin/python -m pytest -o addopts=-ra tests/label

test-install: .venv/installed
	$(BIN)/python -m pytest -o addopts=-ra tests/install

test-lowest: .venv-lowest/installed
	.venv-lowest/bin/python -m pytest --numprocesses 2 --dist worksteal

# Debian's Orthanc listens on every address that there is, so it gets a network with 127.0.0.1 alone.
test-pacs: .venv/installed
	unshare --map-root-user --net sh -c 'ip link set lo up && $(BIN)/python -m pytest -o addopts=-ra tests/pacs'

.ci/node_modules/installed: .ci/package.json
	npm install --prefix .ci --no-package-lock --no-audit --no-fund
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile --editable ".[test]"
	touch $@

.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv .venv-lowest
	sed -n 's/^    "\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > .venv-lowest/bounds.txt
	.venv-lowest/bin/python -m pip install --editable ".[test]" --constraint .venv-lowest/bounds.txt
	touch $@

# MONAI Label's own pins clash with current packages, so it gets a venv of its own and is installed without them.
# It needs pydicom 2, with which all but `uavit export` works.
.venv-label/installed: pyproject.toml configs/monai-label-requirements.txt
	$(PYTHON) -m venv .venv-label
	.venv-label/bin/python -m pip install --editable . pytest
	.venv-label/bin/python -m pip install --no-warn-conflicts --requirement configs/monai-label-requirements.txt
	.venv-label/bin/python -m pip install --no-deps monailabel==0.8.5 pydicom-seg==0.4.1
	touch $@
