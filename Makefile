PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS := .venv-peers
export PEERS_PYTHON ?= $(CURDIR)/$(PEERS)/bin/python
export HARBOR_PYTHON ?= $(CURDIR)/$(PEERS)/harbor/bin/python
export PROMPTFOO ?= $(CURDIR)/$(PEERS)/node/node_modules/.bin/promptfoo
export CODEX ?= $(CURDIR)/$(PEERS)/agents/node_modules/.bin/codex
export CLAUDE_CODE ?= $(CURDIR)/$(PEERS)/agents/node_modules/.bin/claude
PYTHON_VERSION := 3.15
NODE_VERSION := 26

is_python_supported = $(shell $(PYTHON) -c 'import sys; print(sys.version_info >= (3, 15))' 2>/dev/null)
require_python = $(if $(filter True,$(is_python_supported)),,$(error Everdict needs Python $(PYTHON_VERSION) or later; run make with PYTHON=/path/to/python$(PYTHON_VERSION)))
is_node_supported = $(shell node -p 'parseInt(process.versions.node) >= $(NODE_VERSION)' 2>/dev/null)
require_node = $(if $(filter true,$(is_node_supported)),,$(error Linting needs Node.js $(NODE_VERSION) or later on PATH))

.PHONY: demo install install-dev test test-postgres test-long test-peers lint bench bench-large bench-features

demo: install
	$(BIN)/everdict demo $(ARGS)

install: $(VENV)/.has-run

install-dev: $(VENV)/.has-test $(VENV)/.has-bench $(VENV)/.has-lint node_modules/.installed

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

# The tests whose result can depend on the database, on a temporary PostgreSQL server.
test-postgres: $(VENV)/.has-test
	$(BIN)/python -m tests.support.postgres $(BIN)/pytest --numprocesses auto --maxprocesses 4 \
		--ignore tests/browser --ignore tests/importers --ignore tests/unit/test_statistics.py $(ARGS)

test-long: $(VENV)/.has-test
	$(BIN)/pytest -m long $(ARGS)

test-peers: $(VENV)/.has-test $(PEERS)/.has-tools $(PEERS)/.has-harbor $(PEERS)/.has-node-tools
	$(BIN)/pytest -m peers $(ARGS)

lint: install-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	npm run --silent lint
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m django makemigrations --check --dry-run --settings tests.settings
	$(BIN)/python -m django check --fail-level WARNING --settings tests.settings

bench: $(VENV)/.has-bench $(PEERS_PYTHON)
	$(BIN)/python -m bench.compare_mlflow $(ARGS)

bench-large: $(VENV)/.has-bench $(VENV)/.has-test
	$(BIN)/python -m bench.large $(ARGS)

bench-features: $(VENV)/.has-bench $(VENV)/.has-test
	$(BIN)/python -m bench.features $(ARGS)

# Replaces an environment that was created for an earlier Python version.
$(VENV)/.python-$(PYTHON_VERSION):
	$(require_python)
	$(PYTHON) -m venv --clear $(VENV)
	touch $@

$(VENV)/.has-%: pyproject.toml constraints.txt $(VENV)/.python-$(PYTHON_VERSION)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.$(if $(filter run,$*),,[$*])'
	touch $@

node_modules/.installed: package.json package-lock.json
	$(require_node)
	npm ci --no-audit --no-fund
	touch $@

# Other tools get separate environments, so that their dependencies cannot affect Everdict's.
$(CURDIR)/$(PEERS)/bin/python:
	$(require_python)
	$(PYTHON) -m venv $(PEERS)
	$@ -m pip install --quiet mlflow==3.19.0 psycopg2-binary inspect-ai==0.3.299 || { rm -rf $(PEERS); exit 1; }

$(PEERS)/.has-tools: Makefile | $(CURDIR)/$(PEERS)/bin/python
	$(PEERS)/bin/python -m pip install --quiet mlflow==3.19.0 inspect-ai==0.3.299 lm-eval==0.4.13 swebench==5.0.2 \
		mini-swe-agent==3.1.0 deepeval==4.3.7 opentelemetry-exporter-otlp-proto-http
	touch $@

# Only Harbor's models and metrics are used, and they need few of its dependencies.
$(PEERS)/.has-harbor: Makefile | $(CURDIR)/$(PEERS)/bin/python
	$(PYTHON) -m venv $(PEERS)/harbor
	$(PEERS)/harbor/bin/pip install --quiet 'atif[pydantic]==2.0.0' shortuuid pyyaml toml dirhash pathspec packaging \
		semver platformdirs
	$(PEERS)/harbor/bin/pip install --quiet --no-deps harbor==0.32.0
	touch $@

# promptfoo's optional packages are large, so they are omitted, except for its database driver.
$(PEERS)/.has-node-tools: Makefile | $(CURDIR)/$(PEERS)/bin/python
	$(require_node)
	npm install --prefix $(PEERS)/node --no-audit --no-fund --omit=optional --ignore-scripts promptfoo@0.126.0 \
		@libsql/$(shell node -p "process.platform + '-' + process.arch + (process.platform == 'linux' ? '-gnu' : '')")@0.5.29
	npm install --prefix $(PEERS)/agents --no-audit --no-fund @openai/codex@0.182.0 @anthropic-ai/claude-code@2.1.361
	touch $@
