# Each target sets up what it needs. To choose an interpreter: make test PYTHON=python3.13
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: aws-tools lambda clients help demo demo-watch demo-sql check test lint format bench clean kafka

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile

demo: $(VENV)/.installed ## Run three simulated factories, and print the dashboard's address
	$(BIN)/tailrace factory up --simulate --data examples/demo-data $(ARGS)

demo-watch: $(VENV)/.installed ## Watch a simulated plant of mixed devices, and print the address
	$(BIN)/python examples/plant.py $(ARGS)

demo-sql: $(VENV)/.installed ## Show windowed results over generated sensor readings
	$(BIN)/python examples/sensors.py > examples/readings.jsonl
	$(BIN)/tailrace run examples/sensors.sql --input examples/readings.jsonl --format table

check: lint ## The checks and the quick tests: about a minute on two cores
	$(BIN)/pytest --numprocesses auto --dist loadgroup -m "not slow"

test: lint ## Check format, lint, types and layers, then run all tests
	$(BIN)/pytest --numprocesses auto --dist loadgroup

lint: $(VENV)/.dev ## Only the checks
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(VENV)/.dev ## Format the code, and fix what the linter can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: $(VENV)/.dev ## Time tailrace beside its peers; for options: make bench ARGS=--help
	$(BIN)/python -m bench $(ARGS)

clients: ## Install the ksqlDB clients that the server's tests use (needs npm)
	$(PYTHON) -m venv .venv-ksqldb
	.venv-ksqldb/bin/python -m pip install --quiet --disable-pip-version-check ksqldb==1.0.1
	$(PYTHON) -m venv .venv-ksql-python-ng
	.venv-ksql-python-ng/bin/python -m pip install --quiet --disable-pip-version-check \
	  ksql-python-ng==0.29.0.1 'httpx<0.28' 'standard-telnetlib; python_version >= "3.13"'
	npm install --silent --no-package-lock --ignore-scripts --prefix .venv-npm ksqldb-client@1.0.5

kafka: .kafka/.fetched ## Fetch Apache Kafka, for its tests and benchmark; needs a JDK and Maven

lambda: $(VENV)/.installed ## Build dist/tailrace-lambda.zip, for deploy/terraform
	$(BIN)/python deploy/lambda_zip.py $(ARGS)

aws-tools: .aws-tools/.fetched ## Fetch what stands in for AWS in tests; needs micromamba and npm

clean: ## Remove the environments, caches and generated data
	rm -rf $(VENV) .venv-* .*_cache bench/data examples/readings.jsonl examples/demo-data .kafka .aws-tools dist

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  echo "tailrace needs Python 3.11 or newer, and '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)"; \
	  echo "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

# pip reads dependency groups from 25.1 on.
$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --group dev
	@touch $@

.kafka/.fetched: tests/kafka/java/pom.xml
	mvn --quiet --batch-mode --file $< dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/.kafka
	@touch $@

.aws-tools/.fetched:
	micromamba create --yes --quiet --prefix $(CURDIR)/.aws-tools/conda --channel conda-forge \
	  minio-server opentofu=1.11 python=3.12
	micromamba create --yes --quiet --prefix $(CURDIR)/.aws-tools/provider --channel conda-forge \
	  --no-deps terraform-provider-aws=6.46
	npm install --silent --no-package-lock --ignore-scripts --prefix .aws-tools/npm dynalite@4.0.0
	@touch $@
