"""The field that a polarisation makes in the pillars' layer, for each wavevector along the surface.

Along z, the tangential field is a polynomial, written in the modes φⱼ of −d²/dz² with wavenumbers qⱼ. Ez is written in
their derivatives φⱼ′ / qⱼ, of which the first is absent. Exact ports on both faces let waves leave.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import torch
from numpy.polynomial import legendre
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.metasurface.open_space import BLUR, smoothing
from neon_hpc.solvers.metasurface.parts import in_parts

LOWER = 0
UPPER = 1
# A wave that exactly grazes a uniform medium has no finite answer, so it is taken to leave at this slope.
_LEAST_VERTICAL_WAVENUMBER = 1e-3
# Up to this multiple of the half-spaces' index, single modes can resonate, and Woodbury's formula would lose digits.
_DENSE_UP_TO = 1.05


class GreenMatrices(NamedTuple):
    """The Green operator over [wavevector, mode of E, mode of P]. Here p lies along the wavevector, and s across it."""

    ss: Array
    pp: Array
    pz: Array
    zp: Array
    zz: Array


class PillarBackground:
    """The layer that holds the pillars, without them.

    Attributes:
        epsilons: The permittivities below and above. The latter also fills the layer.
        wavenumbers: Those of the modes along z.
        faces: The modes' values, as [face, mode].
    """

    def __init__(self, below: complex, above: complex, height: float, degree: int) -> None:
        self.epsilons = np.array([below, above], complex)
        nodes, weights = legendre.leggauss(degree + 1)
        values = legendre.legvander(nodes, degree).T
        slopes = legendre.legval(nodes, legendre.legder(np.eye(degree + 1))) * 2 / height
        weights = weights * height / 2
        squares, modes = scipy.linalg.eigh(slopes * weights @ slopes.T, values * weights @ values.T)
        self.wavenumbers = np.concatenate([[0], np.sqrt(squares[1:])])
        self.faces = legendre.legvander(np.array([-1.0, 1.0]), degree) @ modes

    @property
    def indices(self) -> Array:
        """The real indices of the two half-spaces."""
        return np.asarray(np.sqrt(self.epsilons).real)

    def vertical_wavenumbers(self, along: Array, damping: float = 0) -> Array:
        """Give kz of the waves that leave with these wavenumbers along the surface, as [face, wave]."""
        vertical = np.sqrt(self.epsilons[:, None] + 1j * damping - along**2)
        return np.where(abs(vertical) < _LEAST_VERTICAL_WAVENUMBER, _LEAST_VERTICAL_WAVENUMBER, vertical)

    def admittances(self, along: Array, damping: float = 0) -> Array:
        """Give the ratio of tangential H to tangential E in the waves that leave, as [face, p or s, wave]."""
        vertical = self.vertical_wavenumbers(along, damping)
        return np.stack([(self.epsilons[:, None] + 1j * damping) / vertical, vertical], axis=1)

    def green(self, along: Array, damping: float = 0) -> GreenMatrices:
        """Invert curl curl − ε for each wavenumber along the surface. The `damping` is added to Im ε."""
        q = self.wavenumbers
        epsilon = self.epsilons[UPPER] + 1j * damping
        ports_p, ports_s = -1j * np.einsum("fpw,fi,fj->pwij", self.admittances(along, damping), self.faces, self.faces)
        kappa = along[:, None, None]
        unit = np.eye(len(q))
        has_ez = np.diag(q > 0)
        of_s = (q**2 + kappa**2 - epsilon) * unit + ports_s
        of_p = (q**2 - epsilon) * unit + ports_p
        of_z = np.where(has_ez, kappa**2 - epsilon, unit)
        mixed = 1j * kappa * q * unit
        both = np.linalg.inv(np.block([[of_p, -mixed], [mixed, of_z]]))
        p, z = slice(len(q)), slice(len(q), None)
        return GreenMatrices(np.linalg.inv(of_s), both[:, p, p], both[:, p, z], both[:, z, p], both[:, z, z])


class SpectralGreen:
    """The Green operator on many wavevectors at once, each with a weight. It acts on [component, mode, wavevector].

    Without ports, it is (1 − v v* / ε) / (|v|² − ε) for each mode, where v = (ikx, iky, q) is the gradient. The ports
    add a term of rank four, by Woodbury's formula. The few wavevectors that can propagate have dense matrices instead.

    Args:
        background: The layer.
        wavevectors: As kx + i ky. The first is the incident one.
        weights: A factor for each.
        reach: The distance at which the Green function is cut off, or None.
        device: Where the operator is kept.
    """

    def __init__(
        self,
        background: PillarBackground,
        wavevectors: Array,
        weights: Array,
        reach: float | None,
        device: torch.device,
    ) -> None:
        def kept(values: Array) -> Tensor:
            return torch.tensor(np.ascontiguousarray(values), dtype=torch.complex64, device=device)

        dense_limit = _DENSE_UP_TO * background.indices.max() + (BLUR if reach else 0)
        is_dense = abs(wavevectors) < dense_limit
        self._dense_places = torch.tensor(np.flatnonzero(is_dense), device=device)
        self._dense = kept(_cartesian_matrices(background, wavevectors[is_dense], reach)).mul_(
            kept(weights[is_dense, None, None])
        )

        wavevectors = np.where(is_dense, dense_limit, wavevectors)  # what these give is overwritten
        q = background.wavenumbers[:, None]
        self._epsilon = complex(background.epsilons[UPPER])
        resolvent = 1 / (q**2 + abs(wavevectors) ** 2 - self._epsilon)
        self._gradient_along = kept(1j * np.stack([wavevectors.real, wavevectors.imag]))
        self._gradient_up = kept(q)
        self._resolvent = kept(resolvent)
        self._weighted_resolvent = kept(resolvent * weights)
        self._faces = kept(background.faces)
        self._loads_of_faces = kept(np.stack([background.faces.T, background.faces.T, q * background.faces.T]))
        self._ports = kept(_port_terms(background, wavevectors, resolvent))

    def __call__(self, polarisation: Tensor) -> Tensor:
        """Give the field, in the place of the polarisation."""
        by_wavevector = polarisation.flatten(0, 1).T
        dense = by_wavevector[self._dense_places][:, None].contiguous() @ self._dense.mT
        for part in in_parts(len(by_wavevector), by_wavevector.shape[1], polarisation.device):
            self._apply_by_woodbury(polarisation[..., part], part)
        by_wavevector[self._dense_places] = dense[:, 0]
        return polarisation

    def _apply_by_woodbury(self, field: Tensor, part: slice) -> None:
        gradients = (*self._gradient_along[:, part], self._gradient_up)
        divergence = (gradients[0] * field[0]).addcmul_(gradients[1], field[1])
        divergence.addcmul_(gradients[2], field[2], value=-1)
        for component, gradient in zip(field, gradients, strict=True):
            component.addcmul_(gradient, divergence, value=1 / self._epsilon)
        field.mul_(self._weighted_resolvent[:, part])

        on_faces = torch.cat([self._faces @ component for component in field[:2]])
        ports = self._ports[..., part]
        from_ports = ports[0] * on_faces[0]
        for column in range(1, 4):
            from_ports.addcmul_(ports[column], on_faces[column])
        for component, loads, amounts in zip(field, self._loads_of_faces, from_ports, strict=True):
            component.addcmul_(self._resolvent[:, part], loads @ amounts, value=-1)


def headings(wavevectors: Array) -> Array:
    """Give the directions p and s of each wavevector, as [p or s, x or y, wavevector]."""
    angle = np.angle(wavevectors)
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _cartesian_matrices(background: PillarBackground, wavevectors: Array, reach: float | None) -> Array:
    """Give the Green operator as [wavevector, component and mode of E, component and mode of P]."""
    if reach:
        nodes, rule = smoothing(abs(wavevectors), background.indices, reach)
        parts = (np.tensordot(rule, matrix, 1) for matrix in background.green(nodes))
    else:
        lengths, places = np.unique(abs(wavevectors), return_inverse=True)
        parts = (matrix[places] for matrix in background.green(lengths))
    green = GreenMatrices(*(part.astype(np.complex64) for part in parts))
    p, s = headings(wavevectors)[..., None, None].astype(np.float32)
    rows = [[p[i] * p[j] * green.pp + s[i] * s[j] * green.ss for j in (0, 1)] + [p[i] * green.pz] for i in (0, 1)]
    return np.block([*rows, [p[0] * green.zp, p[1] * green.zp, green.zz]])


def _port_terms(background: PillarBackground, wavevectors: Array, resolvent: Array) -> Array:
    """Give what turns the field on the faces without ports into the loads that the ports add.

    Returns:
        An array over [Ex or Ey on either face, component of the load, face, wavevector].
    """
    along = abs(wavevectors)
    epsilon = background.epsilons[UPPER]
    between_faces = np.einsum("fj,gj,jw->wfg", background.faces, background.faces, resolvent, optimize=True)
    shares = np.stack([1 - along**2 / epsilon, np.ones_like(along)])  # of the resolvent that acts on p and on s
    impedances = (1j / background.admittances(along)).transpose(1, 2, 0)[..., None] * np.eye(2)
    inverses = np.linalg.inv(shares[..., None, None] * between_faces + impedances)
    directions = headings(wavevectors)
    upwards = np.stack([1j * along / epsilon, np.zeros_like(along)])
    loads = np.concatenate([shares[:, None] * directions, upwards[:, None]], axis=1)
    return np.einsum("pcw,pwfg,ptw->tgcfw", loads, inverses, directions).reshape(4, 3, 2, -1)
