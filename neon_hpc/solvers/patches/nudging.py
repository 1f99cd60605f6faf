"""A cell's numbers in two versions: as they are, and nudged in a direction that their gradients could ask about.

A symmetry, or a face that two shapes share, may be relied on only if it holds in both. Then x = (−w/2, w/2) stays
centred whatever w does, while two widths that merely happen to be equal come apart.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.loops import Arithmetic, plain
from neon_hpc.problems.shapes import Polygon
from neon_hpc.problems.unit_cell import UnitCell

if TYPE_CHECKING:
    from torch import Tensor
    from torch.autograd.graph import Node

NUDGE = 1e-6  # in µm or in radians
# Numbers that differ by less in both versions are equal. This lies between the nudge and its square.
EQUAL = 1e-10
# What is sent back through the user's graph is so faint that it adds nothing to a gradient that the user retains.
_FAINT = 1e-20


class NudgedNumbers:
    """The numbers of a cell's geometry and light in NumPy. Its tensors must have at most one axis, for the members.

    Attributes:
        lattice: The cell's lattice vectors.
        is_moving: Whether the lattice or a shape needs a gradient.
        arithmetic: Reads a number of the cell. One that needs a gradient becomes [version, member].
    """

    def __init__(self, cell: UnitCell) -> None:
        self.lattice = cell.lattice_vectors()
        shapes = [shape for layer in cell.layers for shape in layer.shapes]
        numbers = [[value for key, value in vars(shape).items() if key != "material"] for shape in shapes]
        of_geometry = list(_needing_gradients([self.lattice, numbers]))
        tensors = {id(tensor): tensor for tensor in (*of_geometry, *_needing_gradients([cell.angle, cell.azimuth]))}
        # One rectangle or ellipse keeps its symmetry however its numbers move, so their origins can be ignored.
        is_simple = len(shapes) == 1 and not isinstance(shapes[0], Polygon)
        self._drifts = _drifts(tensors, is_simple) if tensors else {}
        angles = {id(angle) for angle in (cell.angle, cell.azimuth, *(vars(shape).get("rotation") for shape in shapes))}
        self._drifts |= {key: np.degrees(drift) for key, drift in self._drifts.items() if key in angles}
        self.is_moving = bool(of_geometry and self._drifts)
        self.arithmetic = Arithmetic(np, self._real, np.broadcast_arrays)

    def _real(self, value: object) -> Array:
        as_it_is = np.asarray(plain(value), float)
        if id(value) not in self._drifts:
            return as_it_is
        return as_it_is + np.array([[0], [NUDGE * self._drifts[id(value)]]])


def unnudged(values: object) -> Array:
    """Give the first version of what has been computed for each member, in NumPy or in torch."""
    array = plain(values)
    return array[0] if array.ndim == 2 else array


def _needing_gradients(numbers: Sequence[object]) -> Iterator["Tensor"]:
    for number in numbers:
        if isinstance(number, tuple | list):
            yield from _needing_gradients(number)
        elif getattr(number, "requires_grad", False):
            yield cast("Tensor", number)


def _drifts(tensors: dict[int, "Tensor"], are_independent: bool) -> dict[int, float]:
    """Give the share of a nudge by which each tensor moves. To take them as independent can only cost symmetry."""
    import torch

    if not torch.is_grad_enabled():
        return {}
    chance = np.random.default_rng(0)
    drifts = chance.uniform(0.2, 1, len(tensors))
    if not are_independent:
        with suppress(RuntimeError):  # a graph may have been freed, or allow only one kind of backward pass
            drifts = _traced_drifts(list(tensors.values()), chance)
    return dict(zip(tensors, drifts, strict=True))


def _traced_drifts(tensors: Sequence["Tensor"], chance: np.random.Generator) -> Array:
    """Give how far each tensor moves, on average, when the leaves that they are computed from all move at random."""
    import torch

    leaves = _leaves(tensors)
    directions = [chance.uniform(0.2, 1, leaf.shape) for leaf in leaves]
    by_leaf = np.zeros((len(tensors), len(leaves)))
    for row, tensor in enumerate(tensors):
        # Members that move opposite ways must not cancel, and equal tensors must get equal weights.
        weights = tensor.new_tensor(np.random.default_rng(1).uniform(0.5, 1.5, tensor.shape))
        mean = (tensor * weights).sum() / weights.sum()
        gradients = torch.autograd.grad(mean * _FAINT, leaves, retain_graph=True, materialize_grads=True)
        by_leaf[row] = [(plain(part).real * way).sum() for part, way in zip(gradients, directions, strict=True)]
    # The leaves may have any units, so each is given the same say.
    largest = abs(by_leaf).max(axis=0)
    shares = chance.uniform(0.2, 1, len(leaves)) / np.where(largest > 0, largest, 1)
    drifts = by_leaf @ shares
    return np.asarray(drifts / max(abs(drifts).max(), 1))


def _leaves(tensors: Sequence["Tensor"]) -> list["Tensor"]:
    """Give the tensors that need a gradient and that these are computed from."""
    from torch.autograd.graph import get_gradient_edge

    nodes: list[Node] = list(dict.fromkeys(get_gradient_edge(tensor).node for tensor in tensors))
    seen = set(nodes)
    for node in nodes:  # which grow on the way
        earlier = dict.fromkeys(source for source, _ in node.next_functions if source and source not in seen)
        seen.update(earlier)
        nodes.extend(earlier)
    return [node.variable for node in nodes if hasattr(node, "variable")]
