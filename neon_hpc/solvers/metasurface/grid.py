"""The coarse periodic grid on which the smooth part of the field passes between pillars.

Each pillar's polarisation is spread onto the points around it with a Kaiser–Bessel kernel, whose transform is divided
out again, as in a non-uniform FFT. The field is read back with the same kernel, which keeps the equations reciprocal.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.metasurface.background import PillarBackground, SpectralGreen
from neon_hpc.solvers.metasurface.footprints import FootprintPolynomials
from neon_hpc.solvers.metasurface.parts import in_parts
from neon_hpc.solvers.metasurface.scene import PillarScene
from neon_hpc.solvers.metasurface.window import Window

KERNEL_REACH = 2.5  # in steps of the grid
_KERNEL_SHAPE = 1.2 * np.pi * KERNEL_REACH
_PILLARS_AT_ONCE = 256


def window_for(scene: PillarScene, points: tuple[int, int]) -> Window:
    """Give the widest window that a grid with so many points to a cell holds."""
    return Window(float(np.pi * (np.array(points) / abs(scene.lattice)).min()))


class CouplingGrid:
    """A grid over a scene, with so many `points` to a cell along the two lattice vectors.

    Amounts of polynomials are real tensors over [pillar, real or imaginary part, component, mode, polynomial], in each
    pillar's own axes. Spectra are complex, over [component, mode, wavevector].

    Attributes:
        wavevectors: Those of the grid, as kx + i ky.
        orders: The numbers (m, n) of each, as [vector, wavevector].
        area: That of the whole grid.
    """

    def __init__(
        self,
        scene: PillarScene,
        polynomials: FootprintPolynomials,
        background: PillarBackground,
        points: tuple[int, int],
        device: torch.device,
    ) -> None:
        cells = scene.cells
        self._shape = (cells[0] * points[0], cells[1] * points[1])
        self.area = scene.cell_area * cells[0] * cells[1]
        sizes = np.array(self._shape)[:, None]
        bloch = (scene.incident.conjugate() * scene.lattice).real[:, None] / np.array(points)[:, None]  # for a step
        lowest = np.ceil(-sizes * (0.5 + bloch / (2 * np.pi))).astype(int)
        self.orders = (np.indices(self._shape).reshape(2, -1) - lowest) % sizes + lowest
        phases = bloch + 2 * np.pi * self.orders / sizes
        self.wavevectors = (scene.reciprocal * points) @ phases
        kernel = _kernel_transform(phases).prod(axis=0)
        self._kernel = torch.tensor(kernel, dtype=torch.complex64, device=device)
        weights = window_for(scene, points)(abs(self.wavevectors)) / (kernel**2 * self.area)
        self._green = SpectralGreen(background, self.wavevectors, weights, scene.reach, device)

        offsets, self._stencils = _stencils(scene, polynomials, points, device)
        steps = (scene.places * points)[:, None] + offsets
        reached = np.ravel_multi_index(tuple(steps.T), self._shape, "wrap").T
        self._points = torch.tensor(np.ascontiguousarray(reached), device=device)
        channels = 3 * len(background.wavenumbers)
        self._planes = in_parts(channels, len(kernel), device)
        self._bands = _bands(reached.ravel(), in_parts(len(kernel), channels, device), device)
        self._groups = in_parts(len(reached), len(offsets) * channels, device)
        # These are kept between products, since fresh memory of this size takes longer to get than to fill.
        self._around = torch.empty(*reached.shape, 2 * channels, device=device)
        self._by_point = torch.empty(len(kernel), 2 * channels, device=device)
        self._spectrum = torch.empty(channels, len(kernel), dtype=torch.complex64, device=device)
        self._rotations = _turns(scene.rotations[:, None, None, None], device)
        self._bloch_phases = _turns(steps @ bloch, device)

    def smooth_field(self, amounts: Tensor) -> Tensor:
        """Give the overlaps of the polynomials with the smooth part of the field that this polarisation makes."""
        return self._gathered(self._green(self._spread(amounts)))

    def overlaps_from(self, load: Tensor) -> Tensor:
        """Give the overlaps of the polynomials with the field of a load, which is given by its Fourier coefficients."""
        return self._gathered(self._green(load * self._kernel * self.area))

    def sources(self, amounts: Tensor, load: Tensor) -> Tensor:
        """Give the Fourier coefficients of a polarisation and a load together."""
        return self._spread(amounts) / (self._kernel * self.area) + load

    def field_of(self, sources: Tensor) -> Tensor:
        """Give the Fourier coefficients of the smooth field that some `sources` make."""
        return self._green(sources * (self._kernel**2 * self.area))

    def _spread(self, amounts: Tensor) -> Tensor:
        """Give the transform of the polarisation on the grid, which the next call overwrites."""
        if self._rotations is not None:
            amounts = _turn(amounts.clone(), 2, self._rotations, 1)
        around = torch.bmm(self._stencils, amounts.flatten(1, 3).mT, out=self._around)
        if self._bloch_phases is not None:
            _turn(around.unflatten(2, (2, -1)), 2, self._bloch_phases, -1)
        for band in self._bands:
            summed = torch.nn.functional.embedding_bag(band.sources, around.flatten(0, 1), band.starts, mode="sum")
            self._spectrum[:, band.points] = torch.complex(*summed.chunk(2, dim=1)).T
        planes = self._spectrum.view(-1, *self._shape)
        for some in self._planes:
            planes[some] = torch.fft.fft2(planes[some])
        return self._spectrum.unflatten(0, (3, -1))

    def _gathered(self, spectrum: Tensor) -> Tensor:
        """Give the overlaps of the polynomials with a field, and use its spectrum up."""
        planes = spectrum.view(-1, *self._shape)
        for some in self._planes:
            planes[some] = torch.fft.ifft2(planes[some], norm="forward")
        for band in self._bands:
            values = planes.flatten(1)[:, band.points].T.contiguous()
            torch.cat([values.real, values.imag], dim=1, out=self._by_point[band.points])
        groups = []
        for group in self._groups:
            around = torch.nn.functional.embedding(self._points[group], self._by_point)
            if self._bloch_phases is not None:
                _turn(around.unflatten(2, (2, -1)), 2, self._bloch_phases[:, group], 1)
            groups.append(around.mT @ self._stencils[group])
        overlaps = torch.cat(groups).unflatten(1, (2, 3, -1))
        return overlaps if self._rotations is None else _turn(overlaps, 2, self._rotations, -1)


class _PointBand(NamedTuple):
    """Some `points` of the grid, the pillars' `sources` that land on them in turn, and where each point's `starts`."""

    points: slice
    sources: Tensor
    starts: Tensor


def _bands(reached: Array, parts: list[slice], device: torch.device) -> list[_PointBand]:
    """Sort the pillars' sources by the point that each has `reached`, so that a point's are summed in a fixed order."""
    order = np.argsort(reached, kind="stable")
    edges = np.searchsorted(reached[order], np.arange(parts[-1].stop + 1))
    return [
        _PointBand(
            part,
            torch.tensor(order[edges[part.start] : edges[part.stop]], device=device),
            torch.tensor(edges[part] - edges[part.start], device=device),
        )
        for part in parts
    ]


def _kernel(steps: Tensor) -> Tensor:
    inside = (1 - (steps / KERNEL_REACH) ** 2).clamp(min=0)
    return (torch.special.i0(_KERNEL_SHAPE * inside.sqrt()) - 1) / float(np.i0(_KERNEL_SHAPE))


def _kernel_transform(phases: Array) -> Array:
    """Give the kernel's transform at these phases for a step."""
    root = np.sqrt(_KERNEL_SHAPE**2 - (KERNEL_REACH * phases) ** 2)
    of_constant = np.sinc(KERNEL_REACH * phases / np.pi)
    return np.asarray(2 * KERNEL_REACH * (np.sinh(root) / root - of_constant) / np.i0(_KERNEL_SHAPE))


def _stencils(
    scene: PillarScene, polynomials: FootprintPolynomials, points: tuple[int, int], device: torch.device
) -> tuple[Array, Tensor]:
    """Give the steps from a cell's corner to the points that pillars reach, and [pillar, point, polynomial] there."""
    per_length = scene.reciprocal * points
    steps_across = 2 * scene.half_sides.max(initial=0) * abs(per_length).max()
    nodes, weighted = polynomials.quadrature(int(polynomials.degrees.max() / 2 + 1.3 * steps_across) + 4)
    in_cell = scene.footprints(nodes)
    steps = [(in_cell * vector.conj()).real + count / 2 for vector, count in zip(per_length, points, strict=True)]
    lines = [
        np.arange(np.ceil(along.min(initial=count / 2) - KERNEL_REACH), along.max(initial=count / 2) + KERNEL_REACH)
        for along, count in zip(steps, points, strict=True)
    ]

    def kept(values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=device)

    stencils = torch.empty(len(in_cell), len(lines[0]) * len(lines[1]), weighted.shape[1], device=device)
    for first in range(0, len(in_cell), _PILLARS_AT_ONCE):
        part = slice(first, first + _PILLARS_AT_ONCE)
        one, other = (
            _kernel(kept(along[part, None] - line[:, None])) for along, line in zip(steps, lines, strict=True)
        )
        stencils[part] = (one[:, :, None] * other[:, None]).flatten(1, 2) @ kept(weighted)
    stencils *= kept(np.sqrt(scene.half_sides.prod(axis=1)))[:, None, None]
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, 2).astype(int), stencils


def _turns(angles: Array, device: torch.device) -> Tensor | None:
    """Give the cosines and sines of some angles, or None if all are zero."""
    if not angles.any():
        return None
    return torch.tensor(np.stack([np.cos(angles), np.sin(angles)]), dtype=torch.float32, device=device)


def _turn(values: Tensor, axis: int, turns: Tensor, sense: int) -> Tensor:
    """Rotate the first two entries along an axis into each other, in place."""
    cos, sin = turns
    first, second = values.select(axis, 0), values.select(axis, 1)
    from_first = first * sin
    first.mul_(cos).addcmul_(second, sin, value=-sense)
    second.mul_(cos).add_(from_first, alpha=sense)
    return values
