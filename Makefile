# Each target makes the virtual environment that it needs.
PYTHON ?= python3
DEV := .venv/bin
DEMO := .venv-demo/bin
GPU := .venv-gpu/bin
COMMA := ,
PYTEST := -m pytest -q -n auto --dist worksteal

.PHONY: demo test lint docs bench test-lowest test-torch-cuda gpu-check gpu-rehearsal gpu-status

# $(call environment,folder,pip arguments): the stamp is written last, so a failed install is tried again.
define environment
	$(PYTHON) -m venv $(1)
	$(1)/bin/python -m pip install --quiet "pip>=25.1"
	$(1)/bin/python -m pip install --quiet $(2)
	touch $@
endef

.venv-demo/ready: pyproject.toml
	$(call environment,.venv-demo,-e ".[plot$$($(PYTHON) tools/cuda_extra.py)]" --group demo)

.venv/ready: pyproject.toml
	$(call environment,.venv,-e ".[plot$(COMMA)dask]" --group test --group lint --group docs)

.venv/bench-ready: .venv/ready
	$(call environment,.venv,--group bench)

.venv-lowest/ready: pyproject.toml tools/lowest.py
	$(call environment,.venv-lowest,-e ".[plot$(COMMA)dask]" --group test $$($(PYTHON) tools/lowest.py))

# This has CUDA torch, which takes 6 GB, and only the packages that gpu-check says that it needs.
.venv-gpu/ready: pyproject.toml
	$(call environment,.venv-gpu,-e . --group gpu-check --group softgpu)

demo: .venv-demo/ready
	$(DEMO)/python -m tools.demo

test: .venv/ready
	$(DEV)/python $(PYTEST) $(ARGS)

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
	.venv-lowest/bin/python $(PYTEST) $(ARGS)

test-torch-cuda: .venv-gpu/ready
	GPUEVAL_TEST_BACKENDS=torch-cuda,torch-side-stream $(GPU)/python $(PYTEST) -o addopts=--import-mode=importlib \
		-k "torch-cuda or torch-side-stream" tests $(ARGS)

gpu-rehearsal: .venv-gpu/ready
	$(GPU)/python -m tools.gpu_check --rehearse $(ARGS)

gpu-check:
	$(PYTHON) -m tools.gpu_check $(ARGS)

gpu-status:
	@$(PYTHON) tools/gpu_status.py
