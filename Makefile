# Each target sets up what it needs in .venv. To choose the interpreter: make PYTHON=/path/to/python

NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$name $(NEW_ENOUGH) 2>/dev/null && echo $$name && exit; done; echo python3)
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check

.PHONY: demo test test-cluster lint proto

demo: .venv/has-package
	$(BIN)/train --net lenet

test: .venv/has-tools
	$(BIN)/pytest --numprocesses auto --dist worksteal -m 'not cluster'

test-cluster: .venv/has-tools
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m cluster

# mypy names a package after its folder, so it reads the root through a link with the right name.
lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/link && ln -sfn ../.. .venv/link/demitasse
	cd .venv/link && ../bin/mypy --config-file demitasse/setup.cfg --package demitasse

# The generator writes under the schema's installed path, which is also the name that pickle needs.
proto: .venv/has-tools
	$(BIN)/python -m grpc_tools.protoc -Idemitasse/proto=proto --python_out=.venv --pyi_out=.venv \
		$(addprefix demitasse/,$(wildcard proto/*.proto proto/*/*.proto))
	cp -r .venv/demitasse/proto/. proto/ && rm -r .venv/demitasse

$(BIN)/pip:
	@$(PYTHON) $(NEW_ENOUGH) 2>/dev/null || { \
		echo "demitasse needs Python 3.11 or newer; $(PYTHON) says: $$($(PYTHON) --version 2>&1)"; \
		echo "Install one, or name it: make PYTHON=/path/to/python"; exit 1; } >&2
	$(PYTHON) -m venv .venv

.venv/has-package: setup.cfg | $(BIN)/pip
	$(PIP) install --editable .
	@touch $@

.venv/has-tools: setup.cfg | $(BIN)/pip
	$(PIP) install --editable '.[dev]'
	@touch $@ .venv/has-package
