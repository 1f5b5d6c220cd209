VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: setup demo test lint generated bench

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	python3 -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --upgrade pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[local,train,ray,data,lm-eval]' --group dev
	touch $@

demo: $(READY)
	$(BIN)/harness run --model hf:HuggingFaceTB/SmolLM2-135M-Instruct --task statebench \
		--mode loglik --length 8,64 --samples 10

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses 3 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generated: $(READY)
	$(BIN)/python docs/generate.py

bench: $(READY)
	$(BIN)/python benchmarks/requests_cost.py
	$(BIN)/python benchmarks/generation.py
	$(BIN)/python benchmarks/horizon.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/kernel.py
