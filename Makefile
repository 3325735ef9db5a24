PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
CHECK_VERSION := -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Toolchat needs Python 3.15 or later: try make PYTHON=python3.15")'

.PHONY: install run test lint bench messages

install: .venv/core.installed

run: .venv/local.installed
	$(BIN)/python manage.py serve $(ARGS)

# The tests start many servers, and each would compile all sources again.
test: export PYTHONDONTWRITEBYTECODE :=
test: .venv/dev.installed .venv/local.installed
	@$(BIN)/python -m tests.support.chromium
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev.installed
	$(BIN)/python -m tests.benchmarks $(ARGS)

# Needs GNU gettext.
messages: install
	$(BIN)/python manage.py makemessages --locale ru --no-location --no-obsolete --no-wrap --ignore tests --ignore data
	$(BIN)/python manage.py compilemessages --locale ru --ignore .venv

.venv/core.installed: pyproject.toml constraints.txt
	@$(BIN)/python $(CHECK_VERSION) 2>/dev/null || { $(PYTHON) $(CHECK_VERSION) && $(PYTHON) -m venv --clear .venv; }
	$(INSTALL) --editable .
	touch $@

.venv/dev.installed: .venv/core.installed
	$(INSTALL) --editable '.[dev]'
	touch $@

.venv/local.installed: .venv/core.installed
	$(INSTALL) --only-binary xllamacpp --editable '.[local]' || echo "The embedded model is not available here; all else works."
	touch $@
