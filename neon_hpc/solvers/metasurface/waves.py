"""The plane waves that leave a scene, and the fields and powers that they add up to."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.guarantees import check_power
from neon_hpc.solvers.metasurface.background import LOWER, UPPER, headings
from neon_hpc.solvers.metasurface.grid import CouplingGrid
from neon_hpc.solvers.metasurface.illumination import Illumination
from neon_hpc.solvers.metasurface.open_space import BLUR, smoothing
from neon_hpc.solvers.metasurface.reduction import PillarBasis
from neon_hpc.solvers.metasurface.scene import PillarScene

_MOST_IMBALANCE = 20  # of power, in residuals of the iteration
_ALONG_THE_AXIS = 1e-9  # the wavenumber along the surface below which a wave takes the incident azimuth


class LeavingWaves:
    """What leaves both faces of a scene, for each of some incident `polarisations` (0 for p, and 1 for s).

    Args:
        scene: The pillars and the light.
        basis: In what the pillars are solved.
        polarisations: Those that are wanted.
        amounts: The pillars' polarisation under each, if it is known from another scene. By default it is solved for.

    Attributes:
        amounts: The pillars' polarisation under each incident one.
        products: How many the iterations took.
        wavevectors: Those of the waves, as kx + i ky.
        orders: Their numbers (m, n), as [vector, wave].
        fields: Their tangential E on the faces, as [incident, face, x or y, wave], without the incident wave.
    """

    def __init__(
        self,
        scene: PillarScene,
        basis: PillarBasis,
        polarisations: Sequence[int] = (0, 1),
        amounts: Sequence[Tensor] | None = None,
    ) -> None:
        self.scene = scene
        self.background = basis.background
        grid = basis.grid(scene)
        self.wavevectors = grid.wavevectors
        self.orders = grid.orders
        self._area = grid.area
        light = Illumination(scene, basis.background, grid)
        self.incident_admittances = light.admittances[list(polarisations)]
        self._directions = light.directions
        self._incident = light.directions[list(polarisations), :, None] * light.spectrum
        loads = [light.load(polarisation, basis.device) for polarisation in polarisations]
        self.products = 0
        self.amounts = self._solved(basis, grid, loads) if amounts is None else amounts
        sources = [grid.sources(*both) for both in zip(self.amounts, loads, strict=True)]
        self._is_near_light = abs(self.wavevectors) < scene.indices[UPPER] + BLUR
        self._is_near_light[0] = True
        self._sources = np.array([spectrum.cpu().numpy()[..., self._is_near_light] for spectrum in sources])
        spectra = (grid.field_of(spectrum)[:2].cpu().numpy() for spectrum in sources)
        self.fields = np.array([(basis.background.faces @ spectrum).swapaxes(0, 1) for spectrum in spectra])
        self.fields[:, LOWER] -= self._incident
        self._admittances = basis.background.admittances(abs(self.wavevectors))
        if amounts is None and not scene.reach:
            self._check_balance(_MOST_IMBALANCE * basis.resolution.residual)

    def amplitudes(self) -> Array:
        """Give the waves' amplitudes, whose squares are shares of the power, as [incident, face, p or s, wave]."""
        scales = np.sqrt(self._admittances.real.clip(0) / self.incident_admittances.real[:, None, None, None])
        return np.asarray(self._along_p_and_s(self.fields) * scales)

    def amplitudes_by_order(self, highest: Array) -> Array:
        """Give the `amplitudes` up to the highest |m| and |n|, as [incident, face, p or s, m, n]."""
        is_shown = (abs(self.orders) <= highest[:, None]).all(axis=0)
        is_shown &= abs(self.wavevectors) <= self.scene.indices.max()
        by_order = np.zeros((len(self.fields), 2, 2, *(2 * highest + 1)), complex)
        by_order[(..., *(self.orders[:, is_shown] + highest[:, None]))] = self.amplitudes()[..., is_shown]
        return by_order

    def powers(self) -> Array:
        """Give what is reflected, transmitted and absorbed, as [that, incident], in shares of what lights a period.

        Of an open array, all that is neither transmitted nor absorbed counts as reflected.
        """
        if self.scene.reach:
            transmitted, absorbed = self._transmitted_in_the_open(self.scene.reach), self._absorbed_in_pillars()
            lit_share = np.prod(np.diff(self.scene.lit)[:, 0] / self.scene.cells)
            return np.array([lit_share - transmitted - absorbed, transmitted, absorbed])
        reflected, transmitted = (abs(self.amplitudes()) ** 2).sum(axis=(2, 3)).T
        if self.scene.above.imag:  # light is also absorbed between the pillars, where only the balance tells
            return np.array([reflected, transmitted, self._supplied() - self._sent_out()])
        return np.array([reflected, transmitted, self._absorbed_in_pillars()])

    def factors(self, of_wavenumber: Callable[[Array], Array]) -> Array:
        """Give each wave's factor under a filter that acts near the array, and may be singular where light grazes."""
        lengths = abs(self.wavevectors)
        factors = of_wavenumber(lengths)
        if self.scene.reach:
            nodes, rule = smoothing(lengths[self._is_near_light], self.scene.indices, self.scene.reach)
            factors[self._is_near_light] = rule @ of_wavenumber(nodes)
        return factors

    def steered(self) -> Array:
        """Give each wave's weight in the light behind single pillars: it must propagate, and the lattice steer it."""
        scene = self.scene
        weights = self.factors(lambda along: np.asarray(abs(along) <= scene.indices[UPPER], float))
        turned = self.wavevectors - scene.incident
        for steps in itertools.product((-1, 0, 1), repeat=2):
            if any(steps):  # a wave on the edge of the Brillouin zone shares its place with its copy
                nearer = abs(turned - math.tau * scene.reciprocal @ steps) - abs(turned)
                weights *= np.heaviside(nearer.round(9), 0.5)
        return weights

    def transmitted_on_lattice(self, weights: Array, samples: int = 1) -> Array:
        """Add the waves on the upper face up, each with a weight, and scale them as the straight wave's amplitude is.

        Args:
            weights: One for each wave.
            samples: The points in a cell along each lattice vector. The first is the pillar's centre.

        Returns:
            The field without the incident wave's phase, as [incident, its p or s, first vector, second vector].
        """
        cells = np.array(self.scene.cells)[:, None]
        at_centres = (
            self._directions @ self.fields[:, UPPER] * weights * np.exp(1j * np.pi * (self.orders / cells).sum(axis=0))
        )
        folded = np.zeros((*at_centres.shape[:2], *(samples * cells[:, 0])), complex)
        np.add.at(folded, (..., *(self.orders % (samples * cells))), at_centres)  # type: ignore[arg-type]
        straight = self._admittances[UPPER, :, ~self.orders.any(axis=0)][0]
        scales = np.sqrt(straight.real.clip(0) / self.incident_admittances.real[:, None])
        return np.asarray(np.fft.ifft2(folded, norm="forward") * scales[..., None, None])

    def _solved(self, basis: PillarBasis, grid: CouplingGrid, loads: list[Tensor]) -> list[Tensor]:
        if not len(self.scene.places):
            return [basis.no_polarisation(0) for _ in loads]
        equations = basis.equations(self.scene, grid)
        amounts, products = zip(*(equations.solve(load, basis.resolution.residual) for load in loads), strict=True)
        self.products = sum(products)
        return list(amounts)

    def _along_p_and_s(self, fields: Array) -> Array:
        has_incident_azimuth = (abs(self.wavevectors) < _ALONG_THE_AXIS) | ~self.orders.any(axis=0)
        directions = headings(np.where(has_incident_azimuth, np.exp(1j * self.scene.azimuth), self.wavevectors))
        return np.einsum("pcw,ifcw->ifpw", directions, fields)

    def _transmitted_in_the_open(self, reach: float) -> Array:
        """Integrate over all directions. The grid's own are too few where light grazes, so the flux is smoothed too."""
        wavevectors = self.wavevectors[self._is_near_light]
        nodes, rule = smoothing(abs(wavevectors), self.scene.indices, reach)
        green = self.background.green(nodes)
        on_top = self.background.faces[UPPER]
        of_p, of_s = self.background.admittances(nodes)[UPPER].real
        fluxes = []
        for sources in self._sources:
            along_p, along_s = np.einsum("pcw,cjw->pwj", headings(wavevectors), sources[:2])
            ep = along_p @ (on_top @ green.pp).T + sources[2].T @ (on_top @ green.pz).T
            es = along_s @ (on_top @ green.ss).T
            fluxes.append((rule * (of_p * abs(ep) ** 2 + of_s * abs(es) ** 2)).sum())
        return np.asarray(fluxes / self.incident_admittances.real)

    def _supplied(self) -> Array:
        """Give the work that the sheet of current does."""
        on_sheet = ((self.fields[:, LOWER] + self._incident).conj() * self._incident).sum(axis=(1, 2))
        return np.asarray((2 * self.incident_admittances * on_sheet).real / self.incident_admittances.real)

    def _sent_out(self) -> Array:
        """Give the power that the sheet and the pillars together send through both faces."""
        whole = self.fields.copy()
        whole[:, LOWER] += self._incident
        fluxes = abs(self._along_p_and_s(whole)) ** 2 * self._admittances.real
        return np.asarray(fluxes.sum(axis=(1, 2, 3)) / self.incident_admittances.real)

    def _absorbed_in_pillars(self) -> Array:
        if not len(self.scene.places):
            return np.zeros(len(self.amounts))
        squares = np.array([float(torch.linalg.vector_norm(amounts)) ** 2 for amounts in self.amounts])
        loss = self.scene.epsilon.imag / abs(self.scene.epsilon - self.scene.above) ** 2
        return np.asarray(loss * squares / self._area / self.incident_admittances.real)

    def _check_balance(self, allowed: float) -> None:
        for supplied, sent_out, absorbed in zip(self._supplied(), self._sent_out(), self.powers()[2], strict=True):
            check_power(supplied, sent_out, absorbed, allowed=allowed)
