# Needs only python3 (3.11 or later) and make. The rest goes into .venv and the user's cache on first use.
PYTHON ?= python3
# Each worker of the tests has a control plane of its own.
WORKERS ?= 2
BIN := .venv/bin
VENV := .venv/.installed
LOCK := requirements.lock
LOWEST ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/berth/lowest
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: help venv lock test lowest lint mutants demo bench deploy image kind metrics

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-7s %s\n", $$1, $$2}' Makefile

venv: $(VENV) ## Install Berth and its development tools into .venv

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Berth needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(VENV): pyproject.toml $(LOCK) | $(BIN)/pip
	$(INSTALL) --requirement $(LOCK)
	$(INSTALL) --constraint $(LOCK) --no-build-isolation --editable '.[dev]'
	@# pip compiles a wheel's modules but not a checkout's, and Python may be told not to.
	@$(BIN)/python -m compileall -q scheduler
	@touch $@

# Not after `venv`, which fails while the lock is outside pyproject.toml's ranges.
lock: | $(BIN)/pip ## Bring requirements.lock into line with pyproject.toml (ARGS=--upgrade takes the newest versions)
	$(INSTALL) uv
	$(BIN)/uv pip compile --quiet --universal --python-version=3.11 --custom-compile-command='make lock' \
		--extra=dev --output-file=$(LOCK) pyproject.toml $(ARGS)

test: $(VENV) ## Run all tests, against a real API server and browser (ARGS go to pytest)
	$(BIN)/python -m tests.browser
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadfile $(ARGS)

lowest: | $(BIN)/pip ## Run the tests on the lowest versions that pyproject.toml allows (ARGS go to pytest)
	$(INSTALL) uv
	$(BIN)/uv venv --quiet --clear --seed --python=$(BIN)/python '$(LOWEST)'
	$(BIN)/uv pip install --quiet --python='$(LOWEST)' --resolution=lowest-direct --compile-bytecode --editable '.[dev]'
	'$(LOWEST)/bin/pytest' --ignore=tests/install --ignore=tests/insight/test_page.py $(ARGS)

lint: $(VENV) ## Check style, types and the layers of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict scheduler
	$(BIN)/lint-imports

mutants: $(VENV) ## Count the small bugs that the tests catch (ARGS='--seed 1' draws others)
	$(INSTALL) --constraint $(LOCK) 'mutmut~=3.10.0'
	$(BIN)/python scripts/mutants.py $(ARGS)

demo: $(VENV) ## Schedule Pods on a local control plane (ARGS=--keep leaves it up)
	@$(BIN)/berth demo $(ARGS)

bench: $(VENV) ## Run the benchmarks (ARGS go to python -m benchmarks)
	$(BIN)/python -m benchmarks $(ARGS)

deploy: $(VENV) ## Write deploy/ anew from the chart; touches no cluster
	$(BIN)/python scripts/render_deploy.py

image: $(VENV) ## Build the image with buildah, as root, and run it as the chart does on a local control plane
	$(BIN)/pytest --capture=no tests/install/built_image.py $(ARGS)

kind: ## Build the image, install it in a kind cluster and check that it places a Pod
	@sh scripts/kind.sh

metrics: ## Print the metrics of the leader in that kind cluster
	@sh scripts/metrics.sh --context kind-berth
