# Every target does its own set-up. With micromamba, mamba or conda, .venv/ gets PETSc and MPI; without, SciPy alone.
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda || echo $$MAMBA_EXE $$CONDA_EXE | cut -d' ' -f1)
PYTHON ?= python3
# Tests run side by side. One lane more than two cores keeps both busy while a test waits for Slurm or Ray.
LANES ?= 3
BIN := $(CURDIR)/.venv/bin

.PHONY: demo test lint setup peers clean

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

lint: setup
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

setup: .venv/.installed

# The other solvers and tools that benchmarks/ compares with.
peers: setup
	"$(BIN)/python" -m pip install --quiet --editable '.[peers]'

.venv/.created: environment.yml
	rm -rf .venv
ifneq ($(strip $(CONDA)),)
	"$(CONDA)" env create --yes --quiet --prefix ./.venv --file environment.yml
else
	$(PYTHON) -m venv .venv
endif
	touch $@

# Compiled bytecode halves the start of Ray and of each worker. pip would compile on one core, and this uses all.
# A few libraries ship files that do not compile.
.venv/.installed: .venv/.created pyproject.toml
	"$(BIN)/python" -m pip install --quiet --no-compile --editable '.[dev]'
	@"$(BIN)/python" -W ignore -m compileall -qq -j0 .venv/lib neon_hpc || true
	touch $@

clean:
	rm -rf .venv dist
