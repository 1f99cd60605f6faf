"""A PETSc that does not suit is told from a missing one, wherever its headers lie."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from neon_hpc import solve
from tests.helpers import ROOT, require_petsc
from tests.physics.references import grating

COMPLEX, DOUBLE, MUMPS = "PETSC_USE_COMPLEX", "PETSC_USE_REAL_DOUBLE", "PETSC_HAVE_MUMPS"
BUILDS = {
    "good": [COMPLEX, DOUBLE, MUMPS, "PETSC_USE_64BIT_INDICES"],
    "real": [DOUBLE, MUMPS],
    "bare": [COMPLEX, DOUBLE, "PETSC_HAVE_MUMPS_MIXED_PRECISION"],
    "single": [COMPLEX, "PETSC_USE_REAL_SINGLE", MUMPS],
    "headless": None,
}
ASK_EACH_BUILD = """
import os, sys
from neon_hpc import solve
from neon_hpc.errors import InputError
from neon_hpc.solvers.linear import installation
from tests.physics.references import grating

for build in sys.argv[1:]:
    os.environ["PETSC_ARCH"] = build
    installation.petsc_fault.cache_clear()
    try:
        installation.require_petsc("This")
        print("It suits.")
    except InputError as error:
        print(error)
print(solve(grating(order=8, resolution=60))["transmittance"])
"""


def site_with_several_builds(folder):
    """Lay out PETSc's source tree, and a petsc4py with its own code for choosing a build but no library to load."""
    import petsc4py

    library = folder / "petsc4py" / "lib"
    for build, defined in BUILDS.items():
        (library / build).mkdir(parents=True)
        if defined:
            include = folder / "petsc" / build / "include"
            include.mkdir(parents=True)
            (include / "petscconf.h").write_text("".join(f"#define {name} 1\n" for name in defined))
    for name in ("__init__.py", "lib/__init__.py"):
        shutil.copy(Path(petsc4py.__file__).parent / name, library.parent / name)
    (library / "petsc.cfg").write_text(f"PETSC_DIR = {folder / 'petsc'}\nPETSC_ARCH = {os.pathsep.join(BUILDS)}\n")


def test_each_unsuitable_petsc_is_named_and_one_rank_falls_back_to_scipy(tmp_path):
    require_petsc()
    site_with_several_builds(tmp_path)
    command = [sys.executable, "-c", ASK_EACH_BUILD, "", "bare", "single", "headless", "real"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, ROOT)))}
    output = subprocess.check_output(command, text=True, cwd=ROOT, env=environment)
    first, bare, single, headless, real, transmittance = output.splitlines()
    assert first == "It suits."
    assert f"The PETSc in {tmp_path}/petsc/real is real-valued. " in real
    assert "--with-scalar-type=complex" in real
    assert "petsc/bare was built without MUMPS. " in bare
    assert "petsc/single is not in double precision. " in single
    assert "petsc/headless/include/petscconf.h cannot be read" in headless
    assert "missing" not in output
    assert float(transmittance) == pytest.approx(solve(grating())["transmittance"], abs=1e-4)
