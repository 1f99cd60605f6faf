"""Which mesh a problem gets, and what solving on it will cost."""

import math
from dataclasses import dataclass
from functools import cached_property

from neon_hpc.problems.shapes import Pixels
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.five_point import FivePointGrid, grid_step
from neon_hpc.solvers.helmholtz.mesh import Mesh
from neon_hpc.solvers.helmholtz.quad_layout import Blocks
from neon_hpc.solvers.helmholtz.quads import QuadMesh
from neon_hpc.solvers.helmholtz.scene import Scene

QUAD_ORDERS = (8, 6, 4, 3, 2)
TRIANGLE_ORDER = 6
# Fine pixel maps force small elements, which need no high order. Above this many nodes a lower one is tried.
NODE_BUDGET = 500_000
FEW_NODES = 15_000


@dataclass(frozen=True)
class Cost:
    nodes: float
    seconds: float
    bytes: float


class Mesher:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self.scene)

    def first_accuracy(self) -> Accuracy:
        scene, problem = self.scene, self.scene.problem
        if problem.order == 1:
            return Accuracy(1, problem.resolution)
        triangles = Accuracy(int(problem.order or TRIANGLE_ORDER), problem.resolution, triangles=True)
        if not scene.is_rectilinear:
            return triangles
        choices = [
            Accuracy(int(order), problem.resolution) for order in ([problem.order] if problem.order else QUAD_ORDERS)
        ]
        # Each line of a rectilinear mesh crosses the whole domain, which is wasteful with many unrelated corners.
        has_pixels = any(isinstance(shape, Pixels) for shape in problem.shapes)
        if (
            not has_pixels
            and self._node_count(choices[0]) > FEW_NODES
            and 1.5 * self.cost(triangles).seconds < self.cost(choices[0]).seconds
        ):
            return triangles
        within_budget = (choice for choice in choices if self._node_count(choice) <= NODE_BUDGET)
        return next(within_budget, None) or min(choices, key=self._node_count)

    def mesh(self, accuracy: Accuracy) -> Mesh:
        if accuracy.order == 1:
            return FivePointGrid(self.scene, accuracy)
        if not accuracy.triangles:
            return QuadMesh(self._blocks, accuracy)
        from neon_hpc.solvers.helmholtz.triangles import TriangleMesh

        return TriangleMesh(self.scene, accuracy)

    def cost(self, accuracy: Accuracy) -> Cost:
        """Fitted to solves on one core with MUMPS; good to a factor of about two."""
        nodes = self._node_count(accuracy)
        size = nodes / 1e6
        seconds, gigabytes = 1e-3 + 3 * size + 2 * size**1.5, size * (1.4 + 0.15 * math.log2(1 + size))
        if accuracy.order > 1:
            seconds, gigabytes = 0.01 * accuracy.triangles + 1.7 * seconds, 2 * gigabytes
        return Cost(nodes, seconds, gigabytes * 1e9)

    def _node_count(self, accuracy: Accuracy) -> float:
        scene = self.scene
        if accuracy.order == 1:
            spans = (scene.extent(0), scene.extent(1))
            return math.prod(
                (high - low) / grid_step(scene, accuracy, axis) + 1 for axis, (low, high) in enumerate(spans)
            )
        if not accuracy.triangles:
            return self._blocks.node_count(accuracy)
        from neon_hpc.solvers.helmholtz.triangle_sizes import estimated_triangles

        return estimated_triangles(scene, accuracy) * accuracy.order**2 / 2
