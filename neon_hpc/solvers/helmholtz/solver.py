"""From a problem to its solution."""

from functools import cache
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.sources import LineSource, PointSource
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.background import background_field
from neon_hpc.solvers.helmholtz.mesh import Mesh, scatter_add
from neon_hpc.solvers.helmholtz.meshing import Mesher
from neon_hpc.solvers.helmholtz.ports import Port
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.solution import Solution, scalar_outputs
from neon_hpc.solvers.linear import Ranks, check_solver, solve_linear

MAX_REFINEMENTS = 5
DOUBTFUL_TOLERANCE = 3e-3
MAX_REFINED_NODES = 5_000_000
_SHARES_OF_POWER = ("transmittance", "reflectance", "absorptance", "t", "r")


def solve(problem: Helmholtz, comm: Any = None) -> Solution:
    """Solve in this process, or together with the other ranks of an mpi4py communicator, which all get the answer."""
    ranks = Ranks(comm)
    check_solver(problem.solver, ranks.size)
    mesher = Mesher(Scene(problem))
    accuracy = mesher.first_accuracy()
    solution = _solve_once(mesher, accuracy, ranks)
    if problem.tolerance is not None:
        solution, estimate = _refined(mesher, accuracy, solution, problem.tolerance, MAX_REFINEMENTS, ranks)
        if not estimate <= problem.tolerance:
            raise SolveError(
                f"The tolerance {problem.tolerance:g} was not met: the finest mesh still changed by {estimate:.1e}."
            )
        solution.outputs["error_estimate"] = estimate
    elif solution.mesh.has_doubtful_corner and problem.order is None:
        solution, estimate = _refined(mesher, accuracy, solution, DOUBTFUL_TOLERANCE, 2, ranks)
        if not estimate <= DOUBTFUL_TOLERANCE:
            raise SolveError(
                f"The answer does not settle: a finer mesh still changed it by {estimate:.1e}. "
                "At a sharp metal corner, Hz may "
                "have no solution of finite energy. Round the corner, or set a tolerance that you can accept."
            )
    return solution


def _refined(
    mesher: Mesher, accuracy: Accuracy, solution: Solution, tolerance: float, steps: int, ranks: Ranks
) -> tuple[Solution, float]:
    """The first solution that differs from the one before by `tolerance` or less, or else the last; and that change."""
    problem, change = mesher.scene.problem, np.inf
    for step in range(steps):
        accuracy = accuracy.refined(keep_order=problem.order is not None)
        if change <= tolerance or (step and mesher.cost(accuracy).nodes > MAX_REFINED_NODES):
            break
        coarse, solution = solution.outputs, _solve_once(mesher, accuracy, ranks)
        change = _change(problem, coarse, solution.outputs)
    return solution, change


def _change(problem: Helmholtz, coarse: dict[str, Any], fine: dict[str, Any]) -> float:
    """Absolute for shares of the incident power; else relative, to the largest output of the same kind."""
    probes = {probe.name for probe in problem.probes}
    compared = scalar_outputs(problem).keys() - {"peak_intensity", "error_estimate", "lower_plane", "upper_plane"}
    changes = [0.0]
    for names in (compared & probes, compared - probes):
        scale = 1.0 if names & set(_SHARES_OF_POWER) else max((abs(fine[name]) for name in names), default=0.0)
        changes += [abs(fine[name] - coarse[name]) / max(scale, 1e-12) for name in names]
    return float(max(changes))


@cache
def _machine_memory() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def _solve_once(mesher: Mesher, accuracy: Accuracy, ranks: Ranks) -> Solution:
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
    blocks = [port.block() for port in ports if scene.has_ports]
    reduced = mesh.reduce(mesh.with_absorber(medium), load, blocks, ranks)
    solved = ranks.sum(reduced.expand(solve_linear(reduced.system, scene.problem.solver, ranks)))
    del reduced
    return Solution(mesh, medium, ports, solved, background)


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
