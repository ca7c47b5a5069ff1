PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: demo test lint

# A real study to its verdict, in a new folder. Needs no torch.
demo: .venv/core-installed
	cd "$$(mktemp -d)" && "$(BIN)/ledger" init && \
		"$(BIN)/ledger" run welch.yaml --jobs 2 --python "$(BIN)/python" && \
		"$(BIN)/ledger" verify && echo "Look around with: cd $$PWD && $(BIN)/ledger tui"

# Tests start thousands of processes: under PYTHONDONTWRITEBYTECODE, each would compile the source.
test: .venv/dev-installed
	"$(BIN)/python" -m compileall -q ledger migrations runners tui
	"$(BIN)/pytest" -q -n auto --dist worksteal

lint: .venv/dev-installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | .venv/bin/pip
	"$(BIN)/pip" install --quiet --editable .
	touch $@

.venv/dev-installed: pyproject.toml | .venv/bin/pip
	"$(BIN)/pip" install --quiet --no-compile --editable '.[torch,dev]'
	@# pip would compile on one core. Some libraries ship files that are not meant to compile.
	"$(BIN)/python" -W ignore -m compileall -qq -j 0 -x '/tests/' .venv/lib || true
	touch $@ .venv/core-installed
