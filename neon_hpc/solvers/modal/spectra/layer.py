"""What a solver asks of one layer at one height."""

import dataclasses
import math
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.problems.checks import is_zero
from neon_hpc.problems.lattice import LatticeVectors
from neon_hpc.problems.loops import PLAIN, Arithmetic, plain
from neon_hpc.problems.shapes import Circle, Pixels
from neon_hpc.problems.unit_cell import Layer
from neon_hpc.solvers.modal.batch import ProblemBatch, fields_but_map
from neon_hpc.solvers.modal.spectra.boundaries import FILL, HAIR
from neon_hpc.solvers.modal.spectra.curves import cross
from neon_hpc.solvers.modal.spectra.integrals import along_boundaries, nested_discs
from neon_hpc.solvers.modal.spectra.maps import PixelMap, logarithm
from neon_hpc.solvers.modal.spectra.painted import PaintedLayer
from neon_hpc.solvers.modal.spectra.quadrature import VisibleBoundaries
from neon_hpc.solvers.modal.spectra.waves import Orders

_POINTS_AT_ONCE = 100_000


class LayerCoefficients(NamedTuple):
    """The means over the cell of f exp(−iG·r), for three functions f.

    Attributes:
        epsilon: Of ε, as [member, K].
        inverse: Of 1/ε, likewise.
        edges: Of the xx, xy and yy of Σ w n nᵀ δ(boundary), as [member, 3, K] in 1/µm. Here n is the unit normal of a
            visible boundary, and w = |ln ε₁ − ln ε₂|² its contrast. Within a map it comes from the smoothed gradient.
    """

    epsilon: Tensor
    inverse: Tensor
    edges: Tensor


class LayerSpectra:
    """One layer at one height, which is built once and then gives its Fourier coefficients for any orders.

    Where outlines coincide, a gradient is that of the side on which they overlap.

    Args:
        layer: A layer of the problem that `batch` was made from.
        lattice: The problem's two vectors, which the orders refer to.
        batch: The problem's members.
        height_share: Where sloped walls are cut, from 0 at the layer's bottom to 1 at its top.

    Raises:
        GeometryError: If a shape has no outline at that height, or the layer is past a limit of size.
    """

    def __init__(self, layer: Layer, lattice: LatticeVectors, batch: ProblemBatch, height_share: float = 0.5) -> None:
        self._batch = batch
        self._painted: PaintedLayer[Array] | PaintedLayer[Tensor]
        if torch.is_grad_enabled() and _moves((lattice, layer)):
            real = partial(torch.as_tensor, dtype=torch.float64, device=batch.device)
            arithmetic: Arithmetic[Tensor] = Arithmetic(torch, real, torch.broadcast_tensors)
            self._painted = PaintedLayer(layer, lattice, batch, height_share, arithmetic)
        else:  # NumPy is several times faster on small arrays
            self._painted = PaintedLayer(layer, lattice, batch, height_share, PLAIN)
        self._maps = self._painted.maps
        self._shape_count = len(layer.shapes)
        self._has_only_circles = all(isinstance(shape, Circle) for shape in layer.shapes)
        # A frame is painted with the background, and the map's difference from that is added.
        self._background = batch.complex(1)[:1] if self._painted.lowest else batch.permittivity(layer.fill)
        background = self._background.expand(batch.size)
        shapes = [
            background if isinstance(shape, Pixels) else batch.permittivity(shape.material) for shape in layer.shapes
        ]
        self._epsilon = self._with_cut_pixels(
            torch.stack([background, *shapes], dim=1), [pixels.epsilon for pixels in self._maps.values()]
        )
        given = (self._epsilon, *(pixels.epsilon for pixels in self._maps.values()))
        self._is_complex = any(values.requires_grad or bool(values.imag.any()) for values in given)

    def coefficients(self, orders: Tensor) -> LayerCoefficients:
        """Give the coefficients for whole orders (m, n) as [K, 2], where G·a₁ = 2πm and G·a₂ = 2πn."""
        wanted = Orders(orders, self._batch.device)
        background = self._channels(self._background)
        parts = [self._of_map(pixels, background, wanted) for pixels in self._maps.values()]
        if self._painted.boundaries is not None:
            parts.append(self._of_shapes(self._painted.boundaries, wanted))
        shape = (self._batch.size, background.shape[1] + 3, len(orders))
        sums = torch.zeros(shape, dtype=torch.complex128, device=background.device)
        sums[:, :-3, wanted.tensor(np.flatnonzero((wanted.m == 0) & (wanted.n == 0)))] = background[..., None] + 0j
        for part in parts:
            sums += part
        both = torch.add(sums[:, :2], sums[:, 2:4], alpha=1j) if self._is_complex else sums
        return LayerCoefficients(both[:, 0], both[:, 1], sums[:, -3:])

    @cached_property
    def permittivities(self) -> Tensor:
        """The visible permittivities as [member, any], with repeats and no gradient. Of a map they are its extremes."""
        values = [self._epsilon.detach()]
        shows = [self._visible_materials()]
        for pixels in self._maps.values():
            epsilon = pixels.epsilon.detach().flatten(1).expand(self._batch.size, -1)
            is_visible = np.ones((1, 1), bool) if pixels.shows is None else pixels.shows.reshape(len(pixels.shows), -1)
            is_hidden = torch.as_tensor(~is_visible, device=epsilon.device)
            for measure in (epsilon.real, epsilon.imag, epsilon.abs()):
                places = [(sign * measure).masked_fill(is_hidden, -math.inf).argmax(dim=1) for sign in (-1, 1)]
                values.append(epsilon.gather(1, torch.stack(places, dim=1)))
                shows.append(is_visible.any(axis=1, keepdims=True).repeat(2, axis=1))
        every = torch.cat(values, dim=1)
        is_shown = np.hstack([np.broadcast_to(part, (len(every), part.shape[1])) for part in shows])
        columns = np.where(is_shown, np.arange(is_shown.shape[1]), is_shown.argmax(axis=1)[:, None])
        return every.gather(1, torch.as_tensor(columns[:, is_shown.any(axis=0)], device=every.device))

    @cached_property
    def is_uniform(self) -> bool:
        """Whether each member has one permittivity all over, and would keep it for any change that has a gradient."""
        if not bool((self.permittivities == self.permittivities[:, :1]).all()):
            return False
        if any(pixels.epsilon.requires_grad for pixels in self._maps.values()):
            return False
        is_one_material = not self._maps and bool((self._visible_materials().sum(axis=1) == 1).all())
        return is_one_material or not self._epsilon.requires_grad

    def permittivity_at(self, x: Tensor | Array, y: Tensor | Array) -> Tensor:
        """Give ε as [member, ...] with no gradient, at places in µm that broadcast and that all members share."""
        places = plain(x) + 1j * plain(y)
        parts = np.array_split(places.ravel(), 1 + places.size * len(self._painted.first) // _POINTS_AT_ONCE)
        values = np.concatenate([self._permittivity_at(part) for part in parts], axis=1)
        return torch.as_tensor(values.reshape(len(values), *places.shape), device=self._batch.device)

    def _permittivity_at(self, places: Array) -> Array:
        painted = self._painted
        member, points = (part.ravel() for part in np.broadcast_arrays(np.arange(len(painted.first))[:, None], places))
        if painted.boundaries is not None:
            materials, steps = painted.boundaries.overlay.materials_at(member, points)
        else:
            materials = np.full(len(points), painted.lowest)
            steps = self._maps[painted.lowest].copies_at(member, points) if self._maps else np.zeros((len(points), 2))
        shape = (len(painted.first), len(places))
        values = np.take_along_axis(plain(self._epsilon), materials.reshape(shape), axis=1)
        for number, pixels in self._maps.items():
            row, column = pixels.pixels_at(member, points, steps)
            maps = plain(pixels.epsilon).reshape(len(pixels.epsilon), -1)
            in_map = np.take_along_axis(maps, (row * pixels.columns + column).reshape(shape), axis=1)
            values = np.where(materials.reshape(shape) == number, in_map, values)
        return values

    def _visible_materials(self) -> Array:
        """Say which materials show, as [member, material]. A frame does not count."""
        boundaries = self._painted.boundaries
        shows = np.zeros((len(self._painted.first), self._epsilon.shape[1]), bool)
        if boundaries is not None:
            size = np.sqrt(abs(cross(plain(boundaries.first), plain(boundaries.second))))
            counts = boundaries.lengths > HAIR * size[boundaries.member]
            for side in (boundaries.pieces.left, boundaries.pieces.right):
                shows[boundaries.member[counts], side[counts]] = True
        shows[:, FILL] = (shows[:, FILL] | ~shows.any(axis=1)) & (not self._painted.lowest)
        shows[:, list(self._maps)] = False
        return shows

    def _with_cut_pixels(self, table: Tensor, maps: list[Tensor]) -> Tensor:
        """Append each map's values [member, ..., row, column] on its cut pixels to a table [member, ..., material]."""
        parts = [table]
        for pixels, values in zip(self._maps.values(), maps, strict=True):
            cut = torch.as_tensor(np.flatnonzero(pixels.is_cut), device=table.device)
            parts.append(values.flatten(-2)[..., cut].expand(*table.shape[:-1], -1))
        return torch.cat(parts, dim=-1)

    def _channels(self, epsilon: Tensor) -> Tensor:
        """Give the real parts of ε and 1/ε along a new second axis, and then their imaginary parts if they have any."""
        if not self._is_complex:
            return torch.stack([epsilon.real, epsilon.real.reciprocal()], dim=1)
        inverse = epsilon.reciprocal()
        return torch.stack([epsilon.real, inverse.real, epsilon.imag, inverse.imag], dim=1)

    def _of_map(self, pixels: PixelMap, background: Tensor, orders: Orders) -> Tensor:
        values = self._channels(pixels.epsilon) - background[..., None, None]
        members = max(len(values), len(pixels.edge_density))
        both = [part.expand(members, -1, -1, -1) for part in (values, pixels.edge_density)]
        return pixels.coefficients(torch.cat(both, dim=1), orders)

    def _of_shapes(self, boundaries: VisibleBoundaries[Array] | VisibleBoundaries[Tensor], orders: Orders) -> Tensor:
        """Give the boundaries' part of the coefficients as [member, channel, K], with the edge tensor last."""
        excess, logarithms = self._material_values
        if self._has_only_circles and boundaries.is_nested and boundaries.arithmetic is PLAIN and excess.is_cpu:
            return nested_discs(cast("VisibleBoundaries[Array]", boundaries), excess, logarithms, orders)
        areas, edges = along_boundaries(boundaries, excess, logarithms, self._painted.is_edge(), orders)  # type: ignore[misc]
        if self._maps:
            return torch.cat([areas[:, :-3], areas[:, -3:] + edges], dim=1)
        return torch.cat([areas, edges], dim=1)

    @cached_property
    def _material_values(self) -> tuple[Tensor, Tensor]:
        """Over [member, channel, material]: the excess over the background, and the two parts of ln ε.

        The excess is that of `_channels` and then, if there are maps, of their edge density.
        """
        values = self._channels(self._epsilon)
        if self._maps:
            of_shapes = values.new_zeros(len(values), 3, self._shape_count + 1)
            densities = self._with_cut_pixels(of_shapes, [pixels.edge_density for pixels in self._maps.values()])
            values = torch.cat([values, densities], dim=1)
        return values - values[..., :1], torch.view_as_real(logarithm(self._epsilon)).mT


def _moves(node: object) -> bool:
    """Say whether a gradient is wanted for any number of a layer's geometry."""
    if isinstance(node, tuple):
        return any(map(_moves, node))
    if isinstance(node, Layer):
        is_sloped = any(not is_zero(getattr(shape, "sidewall_angle", 0)) for shape in node.shapes)
        return _moves(node.shapes) or (is_sloped and _moves(node.thickness))
    if dataclasses.is_dataclass(node):
        return any(_moves(part) for key, part in fields_but_map(node).items() if key not in ("material", "epsilon"))
    return isinstance(node, Tensor) and node.requires_grad
