# Every target does its own set-up. With micromamba, mamba or conda, .venv/ gets PETSc and MPI; without, SciPy alone.
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda || echo $$MAMBA_EXE $$CONDA_EXE | cut -d' ' -f1)
PYTHON ?= python3
# Tests run side by side. One lane more than two cores keeps both busy while a test waits for Slurm or Ray.
LANES ?= 3
# The next five are set on the command line. The shell's variables of such common names must not reach them.
VENV = .venv
# GPU=yes takes torch from PyPI, whose build has CUDA. On a login node, which has no GPU, say so.
GPU = $(if $(HAD_CUDA),yes,$(if $(AT_SETUP),$(shell nvidia-smi --list-gpus >/dev/null 2>&1 && echo yes)))
# That build needs a driver for CUDA 13. With CUDA=12.6 or the like, torch comes from its makers' index instead.
CUDA = $(or $(HAD_CUDA:$(VENV)/.cuda-%=%),$(if $(AT_SETUP),$(shell nvidia-smi 2>&1 | grep -q 'CUDA.*: 12\.' && echo 12.6)))
MPI = mpich
RAY = 2.61
BIN := $(abspath $(VENV))/bin
# Meeting a GPU must not remake an environment unasked, as on a node with no network.
HAD_CUDA := $(wildcard $(VENV)/.cuda-*)
AT_SETUP = $(or $(filter setup,$(MAKECMDGOALS)),$(if $(wildcard $(VENV)/.created),,first))

.PHONY: demo test test-other-sites test-oldest lint setup peers clean

demo: setup
	@if "$(BIN)/python" -c 'from neon_hpc.solvers.linear import has_petsc; exit(not has_petsc())'; then \
		"$(BIN)/neon-hpc" run campaigns/grating.yaml --set ranks=$$("$(BIN)/python" -c \
			'from neon_hpc.runtime.resources import this_machine; print(min(2, this_machine().cpus))'); \
	else \
		echo "There is no PETSc here, so the demo runs on one rank, with SciPy. Install micromamba to get it."; \
		"$(BIN)/neon-hpc" run campaigns/grating.yaml --set ranks=1; \
	fi

# Tests start hundreds of processes, and where Python may not write bytecode, each would compile every edited module.
test: setup
	@"$(BIN)/python" -m compileall -qq neon_hpc || true
	exec "$(BIN)/python" -m pytest --numprocesses=$(LANES) --dist=loadfile --no-loadscope-reorder

# The tests that depend on MPI or on Ray's version, with Open MPI and the oldest Ray that is allowed.
test-other-sites:
	$(MAKE) setup VENV=dist/other-sites MPI=openmpi RAY=2.52 GPU=no
	dist/other-sites/bin/python -m pytest tests/runtime/test_scheduler.py tests/physics/test_linear_solvers.py \
		tests/physics/test_ranks.py tests/campaign/test_python_problems.py \
		tests/cluster/test_ray_jobs.py tests/cluster/test_two_machines.py

# The oldest Python and libraries that pyproject.toml allows.
test-oldest: setup
	"$(BIN)/uv" venv --quiet --clear --python 3.11 dist/oldest
	"$(BIN)/uv" pip install --quiet --python dist/oldest --resolution lowest-direct --editable .
	"$(BIN)/uv" pip install --quiet --python dist/oldest pytest pytest-timeout hypothesis
	dist/oldest/bin/python -m pytest tests/test_command_line.py tests/campaign/test_validation.py
	dist/oldest/bin/neon-hpc run campaigns/grating.yaml --set ranks=1 --store dist/oldest/grating.zarr
	dist/oldest/bin/neon-hpc export dist/oldest/grating.zarr scan -o dist/oldest/grating.nc

lint: setup
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

setup: $(VENV)/.installed

# The other solvers and tools that benchmarks/ compares with.
peers: setup
	"$(BIN)/python" -m pip install --quiet --editable '.[peers]'

ifeq ($(GPU),yes)
WITHOUT_CPU_TORCH := /- pytorch-cpu/d
TORCH_INDEX := $(if $(CUDA),https://download.pytorch.org/whl/cu$(subst .,,$(CUDA)))
ifeq ($(wildcard $(VENV)/.cuda-$(CUDA)*),)
.PHONY: $(VENV)/.created
endif
endif

$(VENV)/.created: environment.yml
	rm -rf "$(VENV)"
ifneq ($(strip $(CONDA)),)
	mkdir -p dist
	sed 's/- mpich/- $(MPI)/; $(WITHOUT_CPU_TORCH)' environment.yml >dist/environment.yml
	"$(CONDA)" env create --yes --quiet --prefix "$(abspath $(VENV))" --file dist/environment.yml
else
	$(PYTHON) -m venv $(VENV)
endif
	$(if $(TORCH_INDEX),"$(BIN)/python" -m pip install --quiet torch --index-url $(TORCH_INDEX))
	touch $@ $(if $(WITHOUT_CPU_TORCH),$(VENV)/.cuda-$(CUDA))

# Compiled bytecode halves the start of Ray and of each worker. pip would compile on one core, and this uses all.
# A few libraries ship files that do not compile.
$(VENV)/.installed: $(VENV)/.created pyproject.toml
	"$(BIN)/python" -m pip install --quiet --no-compile --editable '.[dev]' 'ray==$(RAY).*'
	@"$(BIN)/python" -W ignore -m compileall -qq -j0 $(VENV)/lib neon_hpc || true
	touch $@

clean:
	rm -rf .venv dist
