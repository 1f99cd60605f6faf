"""Every linear solver, on any number of ranks, gives the same answer or none."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from neon_hpc import solve
from neon_hpc.errors import SolveError
from neon_hpc.problems import Circle, Helmholtz, IterativeSolver, Material, PointSource
from neon_hpc.runtime.gang import mpi_launcher
from tests.helpers import ROOT, require_petsc
from tests.physics.references import grating

ROD = (Circle(radius=0.3, material=Material(epsilon=4 + 0.1j)),)
PROBLEMS = [
    grating("Hz"),
    grating("Hz", wavelength=1.35),  # the same pattern, so the analysis is used again
    grating("Ez", angle=0),
    grating("Ez", angle=0, wavelength=1.35),
    grating("Hz", as_polygon=True),
    grating("Hz", order=1, resolution=21),
    grating("Ez", order=1, angle=0),
    grating("Ez", tolerance=1e-6),
    Helmholtz(wavelength=1, shapes=ROD),
    Helmholtz(wavelength=1, polarization="Hz", above="Au", order=4, sources=(PointSource(position=(0, -0.1)),)),
    Helmholtz(wavelength=1, shapes=ROD, order=1, resolution=15, sources=(PointSource(position=(0, 0.1)),)),
]

ON_RANKS = """
import pickle, sys
from mpi4py import MPI
from neon_hpc import solve
from tests.physics.test_linear_solvers import numbers
solutions = [solve(problem, MPI.COMM_WORLD) for problem in pickle.load(open(sys.argv[1], "rb"))]
if MPI.COMM_WORLD.rank == 0:
    pickle.dump([numbers(solution) for solution in solutions], open(sys.argv[1], "wb"))
"""

# Ranks that wait sleep instead of spinning, since there may be more of them than cores.
MPI_SETTINGS = {"UCX_TLS": "self,sm", "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "MPIR_CVAR_POLLS_BEFORE_YIELD": "10"}


def numbers(solution):
    return np.hstack([*solution.values(), solution.field(np.linspace(-0.4, 0.4, 9), 0.17)])


@pytest.fixture(scope="module")
def numbers_by_scipy():
    return [numbers(solve(replace(problem, solver="scipy"))) for problem in PROBLEMS]


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_scipy_and_mumps_on_any_number_of_ranks_agree(ranks, numbers_by_scipy, tmp_path):
    require_petsc()
    exchange = tmp_path / "problems"
    exchange.write_bytes(pickle.dumps([replace(problem, solver="mumps") for problem in PROBLEMS]))
    command = [*mpi_launcher(), "-n", str(ranks), sys.executable, "-c", ON_RANKS, exchange]
    subprocess.run(command, check=True, cwd=ROOT, timeout=200, stdin=subprocess.DEVNULL, env=os.environ | MPI_SETTINGS)
    for by_mumps, by_scipy in zip(pickle.loads(exchange.read_bytes()), numbers_by_scipy, strict=True):
        np.testing.assert_allclose(by_mumps, by_scipy, atol=1e-9, rtol=0)


@pytest.mark.parametrize("method", ["bicgstab", "gmres", "tfqmr"])
def test_iterative_methods_agree_with_a_direct_solve(method):
    require_petsc()
    assert solve(grating(solver=method))["t"] == pytest.approx(solve(grating())["t"], abs=1e-7)


def test_a_solve_that_does_not_converge_gives_no_number():
    require_petsc()
    with pytest.raises(SolveError, match="did not converge"):
        solve(grating(solver=IterativeSolver(method="bicgstab", preconditioner="none", max_iterations=5)))


def test_a_plain_solve_imports_no_ray_zarr_or_pydantic():
    code = (
        "import sys, neon_hpc, neon_hpc.problems as p; neon_hpc.solve(p.Helmholtz(wavelength=1, period=0.3));"
        "print({'ray', 'zarr', 'pydantic', 'petsc4py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
