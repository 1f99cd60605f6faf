"""Ranks that share a solve each hold a share of it, agree with one rank, and fail together."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from neon_hpc import solve
from neon_hpc.compute import Compute
from neon_hpc.errors import NeonError, SolveError
from neon_hpc.problems import (
    Absorber,
    Circle,
    Domain,
    Footprint,
    Helmholtz,
    IterativeSolver,
    Layer,
    LineProbe,
    LineSource,
    Material,
    Pixels,
    PointProbe,
    PointSource,
    Rectangle,
    UnitCell,
)
from neon_hpc.solvers.base import solver_for
from neon_hpc.solvers.helmholtz import solver as helmholtz
from neon_hpc.solvers.helmholtz.quads import QuadMesh
from neon_hpc.solvers.linear import Ranks
from neon_hpc.solvers.unit_cell import resolution, solving
from neon_hpc.solvers.unit_cell.meshing import mesh_of
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.response import ElementResponse
from tests.physics.on_ranks import on_ranks
from tests.physics.references import grating, pillar

LOSSY = Material(epsilon=2 + 0.2j)
ROD = (Circle(radius=0.3, material=Material(epsilon=4 + 0.1j)),)
BLOCK = (Rectangle(x=(-1, 1), y=(-1.5, -0.3), material=Material(epsilon=3)),)
MAP = (Pixels(x=(-0.4, 0.4), y=(0, 0.5), values=1 + 0.1j + 3 * np.random.default_rng(1).random((10, 16))),)
POINT = (PointSource(position=(0.05, -0.2)),)
PROBES = (PointProbe(name="dot", position=(0.1, 0.2)), LineProbe(name="line", x=(-0.3, 0.3), y=(-0.2, 0.4), samples=7))
PROBLEMS = {
    "quadrilaterals between lossy ports": grating("Hz", probes=PROBES, below=Material(epsilon=2 + 0.8j), above=LOSSY),
    "refined quadrilaterals": grating("Ez", tolerance=1e-6),
    "periodic triangles": grating("Hz", shapes=ROD, probes=PROBES, sources=(LineSource(y=-0.5),)),
    "periodic grid": grating("Hz", shapes=ROD, probes=PROBES, order=1, resolution=21),
    "periodic absorber": grating("Hz", absorber=Absorber(thickness=1), order=4),
    "periodic triangles in an absorber": grating("Hz", shapes=ROD, absorber=Absorber(), order=3),
    "open triangles": Helmholtz(wavelength=1, shapes=ROD, probes=PROBES),
    "open grid": Helmholtz(wavelength=1, shapes=MAP, probes=PROBES, order=1),
    "far field of a grid": Helmholtz(wavelength=1, shapes=MAP, sources=POINT, above=LOSSY, order=1),
    "far field of elements": Helmholtz(wavelength=1, shapes=BLOCK, sources=POINT, above=LOSSY, order=6),
    "modal ends": Helmholtz(wavelength=1, polarization="Hz", above="Au", order=4, sources=POINT),
    "two elements": Helmholtz(wavelength=3, period=0.1, order=2, domain=Domain(y=(-0.1, 0.1))),
    "four rows": Helmholtz(wavelength=3, period=0.2, angle=20, order=1, domain=Domain(y=(-0.05, 0.05))),
    "iterative": grating(order=6, solver=IterativeSolver(method="gmres", tolerance=1e-12)),
    "lossy meta-atom": pillar(method="fem", order=2, material=Material(epsilon=6 + 0.5j), above=LOSSY, below=LOSSY),
    "refined meta-atom": pillar(0.15, wavelength=1.2, height=0.1, method="fem"),
    "four planes": pillar(wavelength=2, method="fem", order=1, shape=Footprint(kind="ellipse", length=0.2, width=0.1)),
    "sloped cell": UnitCell(
        method="fem",
        order=2,
        wavelength=1.5,
        lattice=((0.8, 0.1), (0.2, 0.7)),
        angle=40,
        azimuth=25,
        above=LOSSY,
        layers=(Layer(thickness=0.5, shapes=(replace(ROD[0], sidewall_angle=5),)), Layer(thickness=0.4, fill=LOSSY)),
    ),
}
# They reach beyond the ports, and out of the open domains.
ACROSS, ALONG = np.linspace(-1.3, 1.3, 12), np.linspace(-2, 2, 41)


def axes_of(problem):
    return {"x": ACROSS, "y": ALONG} if problem.kind == "helmholtz" else {"x": ACROSS, "y": ACROSS[:3], "z": ALONG / 2}


def as_in_a_sweep(comm):
    return {
        name: solver_for(problem).solve_and_sample(problem, Compute(comm), axes_of(problem))
        for name, problem in PROBLEMS.items()
    }


@pytest.fixture(scope="module")
def alone():
    return as_in_a_sweep(None)


def test_outputs_and_rasters_are_those_of_one_rank(alone):
    first, *others = on_ranks(5, as_in_a_sweep)
    assert others == [{name: {} for name in PROBLEMS}] * 4
    for name, expected in alone.items():
        assert list(first[name]) == list(expected)
        for output, values in expected.items():
            np.testing.assert_allclose(first[name][output], values, atol=1e-9, rtol=0, err_msg=f"{name}: {output}")


def held_shares(comm):
    shares = []
    for shapes, order in ((ROD, 1), (BLOCK, 3), (ROD, 3)):
        solution = helmholtz.solve_in_shares(Helmholtz(wavelength=1, shapes=shapes, order=order), Ranks(comm))
        shares.append(len(solution._values) / solution.mesh.node_count)
    cell = Cell.of(pillar(method="fem", order=2))
    response = ElementResponse(cell, mesh_of(cell), Ranks(comm))
    return [*shares, len(response.values) / response.unknowns]


def field_on_the_last_rank(comm):
    rod, atom = (solve(PROBLEMS[name], comm) for name in ("periodic triangles", "lossy meta-atom"))
    with mock.patch.object(resolution, "MOST_FACTORISED", 0), mock.patch.object(solving, "solve_linear", None):
        iterated = solve(PROBLEMS["sloped cell"], comm)
    if comm.rank == comm.size - 1:
        in_cells = [solution.field(ACROSS, ACROSS[:3], ALONG / 2) for solution in (atom, iterated)]
        return rod.field(ACROSS, ALONG[:, None]), *in_cells
    return None


def shares_and_field(comm):
    return held_shares(comm), field_on_the_last_rank(comm)


def test_each_rank_holds_a_share_and_after_solve_any_one_can_ask_for_the_field(alone):
    shares, fields = zip(*on_ranks(3, shares_and_field), strict=True)
    assert np.max(shares) < 0.45
    tolerances = {"periodic triangles": 1e-9, "lossy meta-atom": 1e-9, "sloped cell": 1e-4}
    for field, (name, tolerance) in zip(fields[-1], tolerances.items(), strict=True):
        np.testing.assert_allclose(field, alone[name]["field"], atol=tolerance, rtol=0)


def outcome(problem, comm):
    try:
        return dict(solve(problem, comm))["error_estimate"]
    except NeonError as error:
        return f"{type(error).__name__}: {error}"


def with_faults_on_the_last_rank(comm, folder):
    is_last = comm.rank == comm.size - 1
    outcomes = []
    with mock.patch.object(helmholtz, "_machine_memory", lambda: 1 if is_last else 1e12):
        outcomes.append(outcome(grating(), comm))
    file = folder / ("lost.npy" if is_last else "map.npy")
    outcomes.append(outcome(grating(shapes=(replace(MAP[0], values=None, file=str(file)),)), comm))

    condense = QuadMesh._condense

    def failing_when_coarse(mesh, *arguments):
        if is_last and mesh.order < 8:
            raise SolveError("The coarser solve has failed.")
        return condense(mesh, *arguments)

    with mock.patch.object(QuadMesh, "_condense", failing_when_coarse):
        outcomes.append(outcome(grating(), comm))
    outcomes.append(outcome(grating(solver=IterativeSolver(method="bicgstab", max_iterations=2)), comm))
    return [*outcomes, outcome(grating(), comm)]


def test_a_fault_on_one_rank_reaches_all_and_they_go_on_together(tmp_path):
    np.save(tmp_path / "map.npy", MAP[0].values)
    first, *others = on_ranks(3, with_faults_on_the_last_rank, tmp_path)
    assert others == [first, first]
    no_memory, no_file, by_a_finer_solve, unconverged, undisturbed = first
    assert no_memory.startswith("SolveError: The problem needs about")
    assert no_file.startswith("InputError") and "lost.npy" in no_file
    assert unconverged.startswith("SolveError: bicgstab did not converge")
    assert by_a_finer_solve == pytest.approx(solve(grating(tolerance=0.003))["error_estimate"], abs=1e-9)
    assert undisturbed == pytest.approx(solve(grating())["error_estimate"], abs=1e-9)
    assert abs(undisturbed - by_a_finer_solve) > 1e-7


def in_changing_pairs(comm):
    answers = []
    for left_out in range(3):
        pair = comm.Split(comm.rank == left_out)
        answers.append(solve(grating(), pair)["t"])
        pair.Free()
    from petsc4py import PETSc

    assert PETSc.COMM_WORLD.size == 3 and PETSc.Vec().createMPI(6).local_size == 2, "as the program itself uses it"
    return [*answers, solve(grating(), comm)["t"]]


def test_a_rank_may_solve_with_one_partner_and_then_with_another():
    np.testing.assert_allclose(on_ranks(3, in_changing_pairs), solve(grating())["t"], atol=1e-9, rtol=0)
