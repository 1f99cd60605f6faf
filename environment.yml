# The compiled stack. Everything else comes from PyPI, through pyproject.toml.
name: neon-hpc
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - petsc=3.24.*=*complex*
  - petsc4py=3.24.*
  - mpich
  - mpi4py
  - pytorch-cpu
  - numpy
  - scipy
