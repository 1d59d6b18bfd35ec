PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
READY := .venv/.ready

.PHONY: demo test check benchmarks docs lock

demo: $(INSTALLED)
	$(BIN)/tapereader demo

test: $(READY)
	$(BIN)/pytest

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmarks: $(READY)
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[benchmarks]'
	$(BIN)/python -m benchmarks

docs: $(READY)
	$(BIN)/python docs/generate.py

lock: $(READY)
	$(BIN)/python .ci/lock.py

# The package and what it needs to run, at the locked versions.
$(INSTALLED): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable .
	touch $@

# The development tools too.
$(READY): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	touch $@
