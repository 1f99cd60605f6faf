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
from neon_hpc.solvers.linear import Ranks

QUAD_ORDERS = (8, 6, 4, 3, 2)
TRIANGLE_ORDER = 6
# Fine pixel maps force small elements, which need no high order. Above this many nodes a lower one is tried.
NODE_BUDGET = 500_000
# Triangles replace rectangles only above so many nodes, and only if they are so many times quicker.
FEW_NODES = 15_000
TRIANGLES_ADVANTAGE = 1.5


@dataclass(frozen=True)
class MeshCost:
    """What one solve on a mesh is expected to take: its nodes, its CPU seconds, and its memory in bytes."""

    nodes: float
    seconds: float
    bytes: float


class Mesher:
    """Chooses, prices and builds the meshes of one scene.

    The modules for triangles are imported only when they are needed, since they bring Shapely and scipy.spatial.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self.scene)

    def first_accuracy(self) -> Accuracy:
        """Choose the kind and the order of the first mesh, as far as the problem leaves them open."""
        problem = self.scene.problem
        if problem.order == 1:
            return Accuracy(1, problem.resolution)
        triangles = Accuracy(int(problem.order or TRIANGLE_ORDER), problem.resolution, triangles=True)
        orders = (int(problem.order),) if problem.order else QUAD_ORDERS
        choices = [Accuracy(order, problem.resolution) for order in orders]
        if not self.scene.is_rectilinear or self._triangles_are_cheaper(triangles, choices[0]):
            return triangles
        for choice in choices:
            if self._node_count(choice) <= NODE_BUDGET:
                return choice
        return min(choices, key=self._node_count)

    def mesh(self, accuracy: Accuracy, ranks: Ranks) -> Mesh:
        """Build this rank's share of the mesh. Ask for its `cost` first, since it may not fit in memory."""
        if accuracy.order == 1:
            return FivePointGrid(self.scene, accuracy, ranks)
        if not accuracy.triangles:
            return QuadMesh(self._blocks, accuracy, ranks)
        from neon_hpc.solvers.helmholtz.triangles import TriangleMesh

        return TriangleMesh(self.scene, accuracy, ranks)

    def cost(self, accuracy: Accuracy) -> MeshCost:
        """Estimate the cost of one solve, without building its mesh.

        The formulas are fitted to solves on one core with MUMPS, and are good to a factor of about two.
        """
        nodes = self._node_count(accuracy)
        millions = nodes / 1e6
        seconds = 1e-3 + 3 * millions + 2 * millions**1.5
        gigabytes = millions * (1.4 + 0.15 * math.log2(1 + millions))
        if accuracy.order > 1:
            meshing_seconds = 0.01 if accuracy.triangles else 0.0
            seconds = meshing_seconds + 1.7 * seconds
            gigabytes *= 2
        return MeshCost(nodes, seconds, gigabytes * 1e9)

    def _triangles_are_cheaper(self, triangles: Accuracy, quads: Accuracy) -> bool:
        """Each line of a rectilinear mesh crosses the whole domain, which is wasteful with many unrelated corners."""
        has_pixels = any(isinstance(shape, Pixels) for shape in self.scene.problem.shapes)
        if has_pixels or self._node_count(quads) <= FEW_NODES:
            return False
        return TRIANGLES_ADVANTAGE * self.cost(triangles).seconds < self.cost(quads).seconds

    def _node_count(self, accuracy: Accuracy) -> float:
        scene = self.scene
        if accuracy.order == 1:
            lengths = [high - low for low, high in (scene.extent(0), scene.extent(1))]
            return math.prod(lengths[axis] / grid_step(scene, accuracy, axis) + 1 for axis in (0, 1))
        if not accuracy.triangles:
            return self._blocks.node_count(accuracy)
        from neon_hpc.solvers.helmholtz.triangle_sizes import estimated_triangles

        return estimated_triangles(scene, accuracy) * accuracy.order**2 / 2
