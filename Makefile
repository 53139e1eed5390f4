PYTHON ?= python3
NEWEST_PYTHON ?= 3.14
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-quick test-oldest test-newest lint docs bench

demo: $(READY)
	$(BIN)/quantbag demo

test: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal

test-quick: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

test-oldest: .venv-oldest/.ready
	.venv-oldest/bin/pytest -q -n auto --dist worksteal

test-newest: .venv-newest/.ready
	.venv-newest/bin/pytest -q -n auto --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/sphinx-build -q -E -W --keep-going -c docs . build/docs
	@echo Open build/docs/README.html

bench: .venv-bench/.ready
	for name in trees processors binned research screen study market update ledger portfolios loading tables; do .venv-bench/bin/python -u benchmarks/$$name.py || exit; done

.venv-bench/.ready: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -c constraints.txt -e ".[optimiser]" -r benchmarks/requirements.txt
	touch $@

# Each library that pyproject.toml gives a lowest version is held at that version. uv finds releases of the
# tests' other libraries that suit them, where pip searches without end.
.venv-oldest/.ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-oldest
	grep -oE '[a-z][a-z0-9-]*>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > .venv-oldest/lowest.txt
	.venv-oldest/bin/pip install -q uv
	.venv-oldest/bin/uv pip install -q -p .venv-oldest -c .venv-oldest/lowest.txt -e ".[dev]"
	touch $@

# The newest release of every library, with no constraints. uv finds that Python, or fetches it.
# Delete .venv-newest to take newer ones.
.venv-newest/.ready: pyproject.toml $(READY)
	$(BIN)/pip install -q uv
	$(BIN)/uv venv -q --clear -p $(NEWEST_PYTHON) .venv-newest
	$(BIN)/uv pip install -q -p .venv-newest -e ".[dev]"
	touch $@

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
