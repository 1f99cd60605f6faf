"""From a problem to its solution: one solve on a mesh, and the refinement that vouches for it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.helmholtz import Helmholtz, IterativeSolver, LinearSolver
from neon_hpc.problems.sources import LineSource, PointSource
from neon_hpc.solvers.estimates import ESTIMATE, aim_of, largest_change, remaining_error, unsettled
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.background import background_field
from neon_hpc.solvers.helmholtz.mesh import Mesh
from neon_hpc.solvers.helmholtz.meshing import Mesher
from neon_hpc.solvers.helmholtz.modal_ends import modal_ends
from neon_hpc.solvers.helmholtz.ports import Port
from neon_hpc.solvers.helmholtz.powers import SolvedField
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.solution import Solution
from neon_hpc.solvers.linear import MAX_DIRECT_RESIDUAL, Ranks, as_settings, check_solver, solve_linear

if TYPE_CHECKING:  # importing mpi4py.MPI starts MPI
    from mpi4py.MPI import Intracomm

MAX_REFINEMENTS = 5
USUAL_MAX_REFINEMENTS = 2  # without a tolerance
MAX_REFINED_NODES = 5_000_000
ABSORBER_GROWTH = 1.5  # with each step


def solve(problem: Helmholtz, comm: "Intracomm | None" = None) -> Solution:
    """Solve a problem on a mesh, and refine mesh and absorber together until two solves agree within its aim.

    If a step of refinement divides the error by g at least, two solves in a row differ by g − 1 times the finer one's
    error at least. So the `error_estimate` is their difference over g − 1. The mesh tells g, which is 2 except at very
    singular corners. A problem that fixes its `order` and has no `tolerance` is solved once, and has no estimate.

    Args:
        problem: What to solve, with lengths in µm.
        comm: An mpi4py communicator whose ranks all make this call, share the work, and get the answer, with the
            whole field. With None, this process solves alone.

    Returns:
        The outputs and the field of the finest solve.

    Raises:
        InputError: The problem does not fit in its domain, a material has no value at the wavelength, or the linear
            solver cannot run here.
        SolveError: The mesh would not fit in memory, the power does not balance, or the aim is out of reach.
    """
    ranks = Ranks(comm)
    with ranks.failing_together():
        solution = solve_in_shares(problem, ranks)
        solution.gather()
    return solution


def solve_in_shares(problem: Helmholtz, ranks: Ranks) -> Solution:
    """Do what `solve` does, but leave each rank with only its share of the field. Call it in `failing_together`."""
    check_solver(problem.solver, ranks.size)
    mesher = Mesher(Scene(problem))
    accuracy = ranks.of_first(mesher.first_accuracy())
    solution = _solve_once(mesher, accuracy, ranks, problem.solver)
    aim = aim_of(problem)
    if aim is None:
        return solution

    estimate = _estimate_by_coarser_solve(solution, mesher, accuracy, ranks)
    max_refinements = MAX_REFINEMENTS if problem.tolerance else USUAL_MAX_REFINEMENTS
    for step in range(1, max_refinements + 1):
        if estimate <= aim:
            break
        accuracy = accuracy.refined(keep_order=problem.order is not None)
        finer_mesher = _with_absorber_of_step(mesher, step)
        if step > 1 and finer_mesher.cost(accuracy).nodes > MAX_REFINED_NODES:
            break
        coarse_outputs = solution.outputs
        solution = _solve_once(finer_mesher, accuracy, ranks, problem.solver)
        estimate = _error_estimate(solution, coarse_outputs)
    if not estimate <= aim:  # NaN fails too
        raise unsettled(problem, estimate, _advice(solution))
    solution.outputs[ESTIMATE] = estimate
    return solution


def _error_estimate(solution: Solution, coarse_outputs: Mapping[str, complex | Array]) -> float:
    change = largest_change(solution.mesh.scene.problem, coarse_outputs, solution)
    return solution.mesh.share.ranks.of_first(float(remaining_error(change, solution.mesh.refinement_gain)))


def _estimate_by_coarser_solve(solution: Solution, mesher: Mesher, accuracy: Accuracy, ranks: Ranks) -> float:
    """Estimate the first solve's error from a coarser one, or give infinity where only a finer one can vouch for it.

    The coarser solve suffices for most problems, at a fraction of what a finer one would cost.
    """
    problem = mesher.scene.problem
    converges_slowly = solution.mesh.has_doubtful_corner or mesher.scene.has_slanted_guide
    if problem.tolerance is not None or accuracy.order <= 2 or converges_slowly:
        return math.inf
    try:
        with ranks.failing_together():
            coarser_mesher = _with_absorber_of_step(mesher, -1)
            coarse = _solve_once(coarser_mesher, accuracy.coarser(), ranks, _loosened(problem.solver))
    except SolveError:
        return math.inf
    return _error_estimate(solution, coarse)


def _loosened(solver: LinearSolver) -> LinearSolver:
    """Loosen an iterative method's tolerance, since it need not work as hard for a check as for the answer."""
    solver = as_settings(solver)
    if isinstance(solver, IterativeSolver):
        return replace(solver, tolerance=max(solver.tolerance, MAX_DIRECT_RESIDUAL))
    return solver


def _with_absorber_of_step(mesher: Mesher, step: int) -> Mesher:
    """Give the mesher for a step of refinement, whose absorber is thicker and stronger; or weaker, for step −1.

    An absorber whose thickness or reflection the user chose stays as it is, unless there is a tolerance to meet.
    """
    problem = mesher.scene.problem
    is_chosen = problem.absorber and (problem.absorber.thickness or problem.absorber.reflection)
    if mesher.scene.has_ports or (is_chosen and not problem.tolerance):
        return mesher
    return Mesher(Scene(problem, ABSORBER_GROWTH**step))


def _advice(solution: Solution) -> str:
    """Say what the user can do about an answer that does not settle."""
    if solution.mesh.has_doubtful_corner:
        return (
            "At a sharp metal corner, Hz may have no solution of finite energy. "
            "Round the corner, or set a tolerance that you can accept."
        )
    if any(isinstance(source, PointSource) for source in solution.mesh.scene.problem.sources):
        return "Is a point source on a probe, or in matter that absorbs? Else set a tolerance that you can accept."
    return "Set a tolerance that you can accept."


def _solve_once(mesher: Mesher, accuracy: Accuracy, ranks: Ranks, solver: LinearSolver) -> Solution:
    """Solve on one mesh.

    A plane wave comes in through the lower port, if the domain ends in ports. An absorber would damp it on its way in,
    so there the unknown is the scattered field u − u₀, where u₀ is the wave in the bare background. With A₀ for the
    background's matrix, A₀ u₀ = 0 and A u = 0 give A (u − u₀) = A₀ u₀ − A u₀, a load that lies in the shapes alone.
    """
    _check_memory(mesher, accuracy, ranks)
    scene = mesher.scene
    mesh = mesher.mesh(accuracy, ranks)
    medium = mesh.medium(scene.paint)
    ports = [Port(mesh, side) for side in (0, 1)] if scene.period else []
    ends = modal_ends(mesh)

    load = _load_of_sources(mesh)
    background = None
    blocks = ends
    if scene.has_ports:
        load += mesh.share.scattered(ports[0].nodes, ports[0].drive())
        blocks = [port.block() for port in ports]
    elif scene.problem.has_plane_wave:
        background = background_field(scene, *mesh.nodes())
        load += mesh.apply(mesh.medium(scene.paint_background), background) - mesh.apply(medium, background)

    reduced = mesh.reduce(mesh.with_absorber(medium), load, blocks)
    response = reduced.expand(solve_linear(reduced.system, solver, ranks))
    del reduced  # the outputs need its memory
    total = response if background is None else response + background
    return Solution(SolvedField(mesh, medium, ports, ends, load, response, total))


def _check_memory(mesher: Mesher, accuracy: Accuracy, ranks: Ranks) -> None:
    cost = mesher.cost(accuracy)
    if cost.bytes / ranks.size > _machine_memory():
        raise SolveError(
            f"The problem needs about {cost.bytes / 1e9:,.0f} GB for {cost.nodes:,.0f} nodes, and this machine has "
            f"{_machine_memory() / 1e9:.0f} GB. Are all lengths in µm?"
        )


@cache
def _machine_memory() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def _load_of_sources(mesh: Mesh) -> Array:
    """Give f_i = ik ∫ φ_i* J for the point and line sources. Along a line, J has the phase exp(i kx x)."""
    scene = mesh.scene
    load = np.zeros(mesh.share.count, complex)
    for source in scene.problem.sources:
        if isinstance(source, PointSource):
            x, y = np.array(source.position, float)[:, None]
            weights = np.ones(1)
        elif isinstance(source, LineSource):
            x, y, lengths = mesh.along(*source.ends(scene.x, scene.y))
            weights = lengths * np.exp(1j * scene.kx * x)
        else:
            continue
        nodes, basis = mesh.interpolation(x, y)
        load += 1j * scene.k * source.amplitude * mesh.share.scattered(nodes, basis.conj() * weights[:, None])
    return load
