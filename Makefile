# Each target makes the virtual environment that it needs.
PYTHON ?= python3
DEV := .venv/bin
DEMO := .venv-demo/bin
COMMA := ,
# The CUDA extra that suits this machine's driver, if it has one.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\(1[23]\).*/,cuda\1/p')

.PHONY: demo test lint docs bench test-lowest gpu-check gpu-status

# $(call environment,folder,pip arguments): the stamp is written last, so a failed install is tried again.
define environment
	$(PYTHON) -m venv $(1)
	$(1)/bin/python -m pip install --quiet "pip>=25.1"
	$(1)/bin/python -m pip install --quiet $(2)
	touch $@
endef

.venv-demo/ready: pyproject.toml
	$(call environment,.venv-demo,-e ".[plot$(CUDA)]" --group demo)

.venv/ready: pyproject.toml
	$(call environment,.venv,-e ".[plot$(COMMA)dask]" --group test --group lint --group docs)

.venv/bench-ready: .venv/ready
	$(call environment,.venv,--group bench)

.venv-lowest/ready: pyproject.toml tools/lowest.py
	$(call environment,.venv-lowest,-e ".[plot$(COMMA)dask]" --group test $$($(PYTHON) tools/lowest.py))

demo: .venv-demo/ready
	$(DEMO)/python -m tools.demo

test: .venv/ready
	$(DEV)/pytest -q -n auto --dist worksteal $(ARGS)

lint: .venv/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

docs: .venv/ready
	$(DEV)/mkdocs build --strict --quiet

bench: .venv/bench-ready
	$(DEV)/python -m bench $(ARGS)

test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest -q -n auto --dist worksteal $(ARGS)

gpu-check:
	$(PYTHON) -m tools.gpu_check $(ARGS)

gpu-status:
	@$(PYTHON) tools/gpu_status.py
