"""`kind: helmholtz` as a campaign sees it: its two methods, with their outputs, costs and fields."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.compute import Compute
from neon_hpc.errors import InputError, SolveError
from neon_hpc.problems.helmholtz import BY_ORDER, PLANES, POWERS, Helmholtz
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.sources import LineProbe
from neon_hpc.solvers.base import MUMPS_GROWTH_PER_RANK, Cost, FieldExtent, Output, Solver, Survey
from neon_hpc.solvers.by_modes import ModalSolver
from neon_hpc.solvers.estimates import ESTIMATE, aim_of
from neon_hpc.solvers.helmholtz.accuracy import wave_index
from neon_hpc.solvers.helmholtz.meshing import Mesher
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.solution import Solution, scalar_outputs
from neon_hpc.solvers.helmholtz.solver import solve, solve_in_shares
from neon_hpc.solvers.linear import Ranks, check_solver
from neon_hpc.solvers.truncation import ladder_for

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

ORDER = "diffraction_order"
_NOT_COMPARED = (*PLANES, "peak_intensity", ESTIMATE)
_CHECKED_SOLVE_FACTOR = 1.6  # the time of a solve with the coarser one that vouches for it, over its time alone


class HelmholtzSolver(Solver[Helmholtz]):
    """What both methods share."""

    problem = Helmholtz
    accuracy_keys = frozenset({"method", "order", "orders", "resolution", "tolerance", "solver", "domain", "absorber"})
    minor_outputs = frozenset({*PLANES, *BY_ORDER})

    @override
    def outputs(self, survey: Survey[Helmholtz]) -> dict[str, Output]:
        if any(path[0] == "probes" and path[-1] == "samples" for path in survey.swept):
            raise InputError("The number of samples cannot be swept.", ("probes",))
        problem = survey.examples[0]
        outputs = {}
        for name, dtype in scalar_outputs(problem).items():
            unit = "µm" if name in (*PLANES, *POWERS) else None
            outputs[name] = Output(dtype, unit, optional=name == ESTIMATE, compared=name not in _NOT_COMPARED)
        if problem.period and problem.has_plane_wave:
            highest = _highest_order(survey)
            outputs |= dict.fromkeys(BY_ORDER, Output(axes={ORDER: np.arange(-highest, highest + 1)}, pad=0.0))
        for probe in problem.probes:
            if isinstance(probe, LineProbe) and probe.samples:
                outputs[f"{probe.name}_field"] = Output(complex, axes={f"{probe.name}_sample": probe.samples})
        return outputs

    @override
    def sampled(self, solution: Mapping[str, object], axes: Mapping[str, Array]) -> Values:
        values: Values = dict(solution)
        if ORDER in axes:
            for name in BY_ORDER:
                values[name] = _centred(values[name], len(axes[ORDER]))
        if "x" in axes:
            assert isinstance(solution, Solution)
            values["field"] = solution.raster(axes["x"], axes["y"])
        return values

    @override
    def draw(self, problem: Helmholtz, figure: "SubFigure") -> None:
        from neon_hpc.solvers.helmholtz.drawing import draw

        draw(problem, figure)

    @override
    def is_still_right(self, problem: Helmholtz, stored: Values, version: int) -> bool:
        from neon_hpc.solvers.helmholtz.released import was_solved_well

        return was_solved_well(problem, stored)


class HelmholtzByElements(HelmholtzSolver):
    """`method: fem`: finite elements, for periodic and open problems."""

    version = 3
    earlier_versions = (2,)
    uses_ranks = True

    @override
    def solve(self, problem: Helmholtz, on: Compute) -> Solution:
        return solve(problem, on.comm)

    @override
    def solve_and_sample(self, problem: Helmholtz, on: Compute, axes: Mapping[str, Array]) -> Values:
        ranks = Ranks(on.comm)
        with ranks.failing_together():
            values = self.sampled(solve_in_shares(problem, ranks), axes)
        return values if ranks.is_first else {}

    @override
    def check(self, problem: Helmholtz, ranks: int) -> None:
        check_solver(problem.solver, ranks)

    @override
    def cost(self, problem: Helmholtz) -> Cost:
        mesher = Mesher(Scene(problem))
        accuracy = mesher.first_accuracy()
        is_checked = aim_of(problem) is not None
        # Low orders have no coarser solve to vouch for them, and so are always refined.
        if problem.tolerance or (is_checked and accuracy.order <= 2):
            accuracy = accuracy.refined(keep_order=problem.order is not None)
        cost = mesher.cost(accuracy)
        return Cost(cost.seconds * (_CHECKED_SOLVE_FACTOR if is_checked else 1), cost.bytes, MUMPS_GROWTH_PER_RANK)

    @override
    def field_extent(self, problem: Helmholtz) -> FieldExtent:
        scene = Scene(problem)
        left, right = scene.x
        pixel_edges = {}
        first_map = next((region for region in scene.regions if isinstance(region.shape, Pixels)), None)
        if first_map and scene.period:  # the period that is kept has the map in its middle
            middle = float(np.mean(first_map.shape.bounds()[0]))
            left += middle
            right += middle
        if first_map and problem.order == 1:  # the five-point scheme has one node in each pixel
            pixel_edges = {"x": first_map.straight_faces(0)[:2], "y": first_map.straight_faces(1)[:2]}
        shortest = problem.wavelength / float(wave_index(scene.permittivities).max())
        return FieldExtent({"x": (left, right), "y": scene.y}, shortest, pixel_edges=pixel_edges)


class HelmholtzByModes(HelmholtzSolver, ModalSolver[Helmholtz]):
    """`method: rcwa`: the modal method, for gratings of rectangles and pixel maps."""

    @override
    def version_for(self, problem: Helmholtz) -> int:
        """Version 2 lost the outer diffraction orders when it refined from fewer `orders` than propagate."""
        return 3 if problem.orders and problem.tolerance else self.version

    @override
    def cost(self, problem: Helmholtz) -> Cost:
        """Estimate from the eigenproblem of each layer, whose time goes with the cube of the number of orders."""
        scene = Scene(problem)
        ladder = ladder_for(problem, (scene.period or 0) / problem.wavelength, scene.permittivities)
        sizes = 1.0 + 2 * np.array(ladder.usual)
        layers = sum(len(region.straight_faces(1)) - 1 for region in scene.regions)
        seconds = float((1e-3 + layers * 1e-8 * sizes**3).sum())
        matrix_bytes = 16 * sizes[-1] ** 2
        return Cost(seconds, matrix_bytes * (40 + 4 * layers))


def _highest_order(survey: Survey[Helmholtz]) -> int:
    """Give a bound on the orders that propagate in any case.

    Order m leaves into the index n if |m| λ / period ≤ n + n_below |sin θ|.
    """
    scenes = map(Scene, survey.examples)
    highest_index = max(np.sqrt([scene.below, scene.above]).real.max() for scene in scenes)
    tilt = abs(np.sin(np.radians(survey.values("angle"))))
    wavelengths_across = survey.values("period") / survey.values("wavelength")
    return math.floor(highest_index * np.max(wavelengths_across * (1 + tilt)) + 1e-9)


def _centred(powers: Array, count: int) -> Array:
    """Give the powers of a case's own orders among `count` orders, of which the further ones carry none."""
    spare = (count - len(powers)) // 2
    if spare < 0:
        raise SolveError("More diffraction orders propagate than the stage has room for. Sweep this case by itself.")
    padded = np.zeros(count)
    padded[spare : spare + len(powers)] = powers
    return padded
