"""Whether this machine has the PETSc that the solvers need. Finding out starts no MPI."""

import importlib.util
import re
from functools import cache
from pathlib import Path

from neon_hpc.errors import InputError

HOW_TO_INSTALL = (
    "Install it with: micromamba create -n neon -c conda-forge python pip 'petsc=*=*complex*' petsc4py mpich mpi4py "
    "(conda and mamba work too), then pip install neon-hpc's wheel or git URL in that environment. "
    "In a checkout, 'make setup' does all this when one of those three is present."
)


@cache
def has_petsc() -> bool:
    """Tell whether mpi4py is installed, and a PETSc that was built with complex numbers and MUMPS."""
    if not (importlib.util.find_spec("petsc4py") and importlib.util.find_spec("mpi4py")):
        return False
    import petsc4py

    config = petsc4py.get_config()
    header = Path(config["PETSC_DIR"], config.get("PETSC_ARCH", ""), "include", "petscconf.h")
    defined = set(re.findall(r"#define (\w+)", header.read_text())) if header.is_file() else set()
    return {"PETSC_USE_COMPLEX", "PETSC_HAVE_MUMPS"} <= defined


def require_petsc(purpose: str) -> None:
    """Raise an InputError if PETSc is missing. Its message starts with `purpose`, and says how to install it."""
    if not has_petsc():
        raise InputError(f"{purpose} needs PETSc with complex numbers and MUMPS, which is missing. {HOW_TO_INSTALL}")
