PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest lint kafka bench bench-detection campaign soak generate check-image lock

demo: .venv/.runtime
	$(BIN)/driftmon demo $(if $(KAFKA),--kafka $(KAFKA))

# More processes than a small machine has cores, since many tests wait on servers.
test: .venv/.dev
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

# The tests that lean most on other libraries, with the lowest versions that pyproject.toml allows.
LOWEST := tests/config tests/formats tests/storage tests/stored tests/schema tests/pca/test_known_answers.py \
	tests/cli/test_models.py tests/daemon/test_process.py tests/sources/test_source_contract.py \
	tests/sources/test_kafka_internals.py tests/targets/test_contract.py
test-lowest: .venv/lowest/.installed
	.venv/lowest/bin/pytest -n 3 --dist worksteal $(or $(ARGS),$(LOWEST))

.venv/lowest/.installed: requirements/lowest.txt pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv --clear .venv/lowest
	.venv/lowest/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -r $< -e .
	touch $@

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests' own broker, on 127.0.0.1:9092, until Ctrl-C.
kafka: .venv/.dev
	$(BIN)/python -m tests.services.kafka

bench: .venv/.dev
	$(BIN)/python -m bench.speed $(ARGS)

bench-detection: .venv/.dev
	$(BIN)/python -m bench.detection $(ARGS)

SEED ?= $(shell date +%s)
campaign: .venv/.dev
	SEED=$(SEED) $(BIN)/pytest -n 3 --dist worksteal -v -rP tests/faults/campaign.py
	$(BIN)/pytest -v -rP tests/faults/cluster_campaign.py

soak: .venv/.dev
	SEED=$(SEED) $(BIN)/pytest -sq tests/faults/soak.py

generate: .venv/.dev
	$(BIN)/python -m deploy.generate

check-image:
	deploy/check-image.sh

# Needs uv.
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock:
	$(COMPILE) --all-extras requirements/dev.in -o requirements/dev.txt
	$(COMPILE) -c requirements/dev.txt -o requirements/runtime.txt
	$(COMPILE) -c requirements/dev.txt --extra avro --extra confluent --extra pgvector --extra protobuf -o requirements/image.txt
	$(COMPILE) --all-extras --resolution lowest-direct --only-binary :all: requirements/lowest.in -o requirements/lowest.txt
	uv pip compile --quiet --no-header --no-annotate bench/requirements.in -o bench/requirements.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r $< -e .
	touch $@
