"""Whether this machine has the PETSc that the solvers need. Finding out starts no MPI."""

import importlib.util
import os
import re
from functools import cache
from pathlib import Path

from neon_hpc.errors import InputError

HOW_TO_INSTALL = (
    "Install it with: micromamba create -n neon -c conda-forge python pip 'petsc=*=*complex*' petsc4py mpich mpi4py "
    "(conda and mamba work too), then pip install neon-hpc's wheel or git URL in that environment. "
    "In a checkout, 'make setup' does all this when one of those three is present."
)
_HOW_TO_REPLACE = (
    "In a conda environment, run: micromamba install -c conda-forge 'petsc=*=*complex*' petsc4py. "
    "For a site's own, build petsc4py against a PETSc that is configured with --with-scalar-type=complex "
    "--download-mumps --download-scalapack, in double precision."
)

# What petscconf.h must define, and what is said of a PETSc for which it does not. Indices may have 32 or 64 bits.
_FAULTS_WITHOUT = {
    "PETSC_USE_COMPLEX": "is real-valued",
    "PETSC_USE_REAL_DOUBLE": "is not in double precision",
    "PETSC_HAVE_MUMPS": "was built without MUMPS",
}


@cache
def petsc_fault() -> str | None:
    """Say why the solvers cannot use PETSc here and how to mend that, in whole sentences, or give None if they can."""
    if not importlib.util.find_spec("petsc4py"):
        return f"PETSc is missing. {HOW_TO_INSTALL}"
    header = _configuration_header()
    try:
        defined = set(re.findall(r"^#define (\w+)", header.read_text(errors="replace"), re.MULTILINE))
    except OSError as error:
        return (
            f"petsc4py is installed, but its PETSc's {header} cannot be read ({error.strerror}). "
            "Install that PETSc's headers, or set PETSC_DIR to where it lies."
        )
    if faults := [fault for name, fault in _FAULTS_WITHOUT.items() if name not in defined]:
        return f"The PETSc in {header.parents[1]} {' and '.join(faults)}. {_HOW_TO_REPLACE}"
    if not importlib.util.find_spec("mpi4py"):
        return "PETSc is installed, but mpi4py is missing. Install one that is built with the same MPI as PETSc."
    return None


def has_petsc() -> bool:
    """Tell whether mpi4py is installed, and a PETSc that was built with complex numbers and MUMPS."""
    return petsc_fault() is None


def require_petsc(purpose: str) -> None:
    """Raise an InputError unless PETSc suits. Its message starts with `purpose`, and gives the cause and the cure."""
    if fault := petsc_fault():
        raise InputError(f"{purpose} needs PETSc with complex numbers and MUMPS. {fault}")


def _configuration_header() -> Path:
    """Find the petscconf.h of the build that petsc4py will load.

    petsc4py records the PETSC_DIR that it was built against, and a list of builds within it, of which the variable
    PETSC_ARCH picks one. A build that was installed under a prefix has its headers in PETSC_DIR itself. The variable
    PETSC_DIR counts only if PETSc is no longer where it was, since it has no say in which library is loaded.
    """
    import petsc4py
    from petsc4py.lib import getPathArchPETSc

    _, build = getPathArchPETSc()
    recorded = petsc4py.get_config()["PETSC_DIR"]
    roots = [recorded, os.environ.get("PETSC_DIR") or recorded]
    headers = [Path(root, folder, "include", "petscconf.h") for root in roots for folder in (build, "")]
    return next(filter(os.path.isfile, headers), headers[0])
