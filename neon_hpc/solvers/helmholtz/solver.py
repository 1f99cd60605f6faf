"""From a problem to its solution."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.helmholtz import Helmholtz, IterativeSolver, LinearSolver
from neon_hpc.problems.sources import LineSource, PointSource
from neon_hpc.solvers.estimates import ESTIMATE, aim_of, largest_change, remaining_error, unsettled
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.background import background_field
from neon_hpc.solvers.helmholtz.mesh import Mesh, scatter_add
from neon_hpc.solvers.helmholtz.meshing import Mesher
from neon_hpc.solvers.helmholtz.modal_ends import modal_ends
from neon_hpc.solvers.helmholtz.ports import Port
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.solution import Solution
from neon_hpc.solvers.linear import MAX_DIRECT_RESIDUAL, Ranks, as_settings, check_solver, solve_linear

MAX_REFINEMENTS = 5
USUAL_MAX_REFINEMENTS = 2  # without a tolerance
MAX_REFINED_NODES = 5_000_000
ABSORBER_GROWTH = 1.5  # with each step


def solve(problem: Helmholtz, comm: Any = None) -> Solution:
    """Solve in this process, or together with the other ranks of an mpi4py communicator, which all get the answer.

    Mesh and absorber are refined together until two solves agree within the problem's aim.
    """
    ranks = Ranks(comm)
    check_solver(problem.solver, ranks.size)
    mesher = Mesher(Scene(problem))
    accuracy = mesher.first_accuracy()
    solution = _solve_once(mesher, accuracy, ranks, problem.solver)
    aim = aim_of(problem)
    if aim is None:
        return solution

    def estimate_from(coarse: Mapping[str, Any]) -> float:
        return float(remaining_error(largest_change(problem, coarse, solution), solution.mesh.refinement_gain))

    # A coarser solve vouches for most problems, at a fraction of what a finer one would cost.
    estimate = math.inf
    converges_slowly = solution.mesh.has_doubtful_corner or mesher.scene.has_slanted_guide
    if problem.tolerance is None and accuracy.order > 2 and not converges_slowly:
        with suppress(SolveError):  # if the coarser solve fails, a finer one must vouch
            thinner = _with_absorber_of_step(mesher, -1)
            estimate = estimate_from(_solve_once(thinner, accuracy.coarser(), ranks, _loosened(problem.solver)))
    for step in range(1, 1 + (MAX_REFINEMENTS if problem.tolerance else USUAL_MAX_REFINEMENTS)):
        if estimate <= aim:
            break
        accuracy = accuracy.refined(keep_order=problem.order is not None)
        finer = _with_absorber_of_step(mesher, step)
        if step > 1 and finer.cost(accuracy).nodes > MAX_REFINED_NODES:
            break
        coarse = solution.outputs
        solution = _solve_once(finer, accuracy, ranks, problem.solver)
        estimate = estimate_from(coarse)
    if not estimate <= aim:
        raise unsettled(problem, estimate, _advice(solution))
    solution.outputs[ESTIMATE] = estimate
    return solution


def _loosened(solver: LinearSolver) -> LinearSolver:
    """An iterative method need not work as hard for a check as for the answer."""
    solver = as_settings(solver)
    if isinstance(solver, IterativeSolver):
        return replace(solver, tolerance=max(solver.tolerance, MAX_DIRECT_RESIDUAL))
    return solver


def _with_absorber_of_step(mesher: Mesher, step: int) -> Mesher:
    """An absorber whose thickness or reflection the user chose stays as it is, unless there is a tolerance to meet."""
    problem = mesher.scene.problem
    is_chosen = problem.absorber and (problem.absorber.thickness or problem.absorber.reflection)
    if mesher.scene.has_ports or (is_chosen and not problem.tolerance):
        return mesher
    return Mesher(Scene(problem, ABSORBER_GROWTH**step))


def _advice(solution: Solution) -> str:
    scene = solution.mesh.scene
    if solution.mesh.has_doubtful_corner:
        return (
            "At a sharp metal corner, Hz may have no solution of finite energy. "
            "Round the corner, or set a tolerance that you can accept."
        )
    if any(isinstance(source, PointSource) for source in scene.problem.sources):
        return "Is a point source on a probe, or in matter that absorbs? Else set a tolerance that you can accept."
    return "Set a tolerance that you can accept."


@cache
def _machine_memory() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def _solve_once(mesher: Mesher, accuracy: Accuracy, ranks: Ranks, solver: LinearSolver) -> Solution:
    scene, cost = mesher.scene, mesher.cost(accuracy)
    if cost.bytes / ranks.size > _machine_memory():
        raise SolveError(
            f"The problem needs about {cost.bytes / 1e9:,.0f} GB for {cost.nodes:,.0f} nodes, and this machine has "
            f"{_machine_memory() / 1e9:.0f} GB. Are all lengths in µm?"
        )
    mesh = mesher.mesh(accuracy)
    medium = mesh.medium(scene.paint)
    ports = [Port(mesh, side) for side in (0, 1)] if scene.period else []
    load, background = _currents(mesh), None
    if scene.has_ports:
        load[ports[0].nodes] += ports[0].drive()
    elif scene.problem.has_plane_wave:  # an absorber must see the scattered field alone
        background = background_field(scene, *mesh.nodes())
        load += mesh.apply(mesh.medium(scene.paint_background), background) - mesh.apply(medium, background)
    ends = modal_ends(mesh)
    blocks = [port.block() for port in ports if scene.has_ports] + ends
    reduced = mesh.reduce(mesh.with_absorber(medium), load, blocks, ranks)
    solved = ranks.sum(reduced.expand(solve_linear(reduced.system, solver, ranks)))
    del reduced
    return Solution(mesh, medium, ports, ends, load, solved, background)


def _currents(mesh: Mesh) -> Array:
    scene, load = mesh.scene, np.zeros(mesh.node_count, complex)
    for source in scene.problem.sources:
        if isinstance(source, PointSource):
            x, y, weights = np.array([*source.position, 1.0])[:, None]
        elif isinstance(source, LineSource):
            x, y, weights = mesh.along(*source.ends(scene.x, scene.y))
            weights = weights * np.exp(1j * scene.kx * x)
        else:
            continue
        nodes, basis = mesh.interpolation(x, y)
        load += 1j * scene.k * source.amplitude * scatter_add(mesh.node_count, nodes, basis.conj() * weights[:, None])
    return load
