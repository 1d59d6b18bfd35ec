PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
READY := .venv/.ready
# A file's tests share their models, so each file stays on one core.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo tools test test-slow check benchmarks docs lock

demo: $(INSTALLED)
	$(BIN)/tapereader demo

tools: $(READY)

test: $(READY)
	$(PYTEST)

# .ci/run tests the demo first, beside the checks.
test-slow: $(READY)
	$(PYTEST) -m slow --ignore tests/cli/test_demo.py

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

# The package and what it needs to run, at the locked versions. pip compiles no editable source.
$(INSTALLED): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable .
	$(BIN)/python -m compileall -q src
	touch $@

# The development tools too.
$(READY): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	touch $@
