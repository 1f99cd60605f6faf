"""Every linear solver, on any number of ranks, gives the same answer or none."""

import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

from neon_hpc import solve
from neon_hpc.errors import SolveError
from neon_hpc.problems import Circle, Helmholtz, IterativeSolver, Material, PointSource
from neon_hpc.solvers.linear import Ranks, System, solve_linear
from neon_hpc.solvers.linear.starting import start_petsc
from tests.helpers import require_petsc
from tests.physics.on_ranks import on_ranks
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


def numbers(solution):
    return np.hstack([*solution.values(), solution.field(np.linspace(-0.4, 0.4, 9), 0.17)])


@pytest.fixture(scope="module")
def numbers_by_scipy():
    return [numbers(solve(replace(problem, solver="scipy"))) for problem in PROBLEMS]


def numbers_by_mumps(comm):
    solutions = [solve(replace(problem, solver="mumps"), comm) for problem in PROBLEMS]
    return [numbers(solution) for solution in solutions] if comm.rank == 0 else None


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_scipy_and_mumps_on_any_number_of_ranks_agree(ranks, numbers_by_scipy):
    for by_mumps, by_scipy in zip(on_ranks(ranks, numbers_by_mumps)[0], numbers_by_scipy, strict=True):
        np.testing.assert_allclose(by_mumps, by_scipy, atol=1e-9, rtol=0)


def shifted_laplacian(shift):
    """Give the five-point Laplacian of 60 × 60 nodes minus a shift. With 4, no pivot on the diagonal will do."""
    second_difference = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(60, 60))
    matrix = sparse.csr_array(sparse.kronsum(second_difference, second_difference), dtype=complex)
    matrix.setdiag(4 - shift)
    return matrix


def solved_by_mumps(matrix, comm, symmetric=False):
    """Give the largest residual of a solve that can succeed, or the message with which it fails."""
    ranks = Ranks(comm)
    rhs = matrix @ np.cos(np.arange(matrix.shape[0]))
    rows = ranks.share(len(rhs))
    own = slice(rows.start, rows.stop)
    try:
        solution = solve_linear(System(matrix[own], rhs[own], rows, symmetric), "mumps", ranks)
    except SolveError as error:
        return str(error)
    return abs(matrix @ ranks.join(solution) - rhs).max()


def with_too_little_workspace(comm):
    start_petsc(Ranks(comm))
    from neon_hpc.solvers.linear import petsc_solvers

    hard = shifted_laplacian(4 + 1e-9j)  # the loss keeps it from being singular
    with mock.patch.object(petsc_solvers, "_SPARE_WORKSPACE_PERCENTS", (40,)):
        with_no_retry = solved_by_mumps(hard, comm)
    with_an_empty_row = shifted_laplacian(0.5j)
    with_an_empty_row.data[: with_an_empty_row.indptr[1]] = 0
    singular = solved_by_mumps(with_an_empty_row, comm)
    # All have one pattern, so each would use the analysis of the one before, if that were kept.
    residuals = [solved_by_mumps(matrix, comm) for matrix in (hard, shifted_laplacian(0.5j), hard)]
    return with_no_retry, singular, [*residuals, solved_by_mumps(hard, comm, symmetric=True)]


@pytest.mark.parametrize("ranks", [1, 2])
def test_mumps_factorises_again_with_more_workspace_and_keeps_no_failure(ranks):
    for with_no_retry, singular, residuals in on_ranks(ranks, with_too_little_workspace):
        assert "error -9: its workspace is too small" in with_no_retry
        assert "singular" in singular
        assert max(residuals) < 1e-8


def by_parallel_analysis(comm):
    start_petsc(Ranks(comm))
    from neon_hpc.solvers.linear import petsc_solvers

    with mock.patch.object(petsc_solvers, "LEAST_UNKNOWNS_FOR_PARALLEL_ANALYSIS", 1000):
        residual = solved_by_mumps(shifted_laplacian(0.5j), comm, symmetric=True)
    factors = petsc_solvers._kept[comm.size, 3600].solver.ksp.getPC().getFactorMatrix()
    return residual, {1: "sequential", 2: "parallel"}[factors.getMumpsInfog(32)]


def test_four_ranks_share_the_analysis_of_a_large_matrix():
    for residual, analysis in on_ranks(4, by_parallel_analysis):
        assert residual < 1e-10
        assert analysis == "parallel"


def by_bicgstab(comm):
    return solve(grating(solver="bicgstab"), comm)["t"]


def test_an_iterative_method_on_two_ranks_meets_its_tolerance_in_the_true_residual():
    np.testing.assert_allclose(on_ranks(2, by_bicgstab), solve(grating())["t"], atol=1e-8, rtol=0)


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
