"""What is known of a cell's cross-section, in orthonormal functions."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.solvers.modal.fitted.polynomials import AxisBasis
from neon_hpc.solvers.modal.kronecker import kron


class FunctionFamily(NamedTuple):
    """The functions along u and v whose products a sector is made of."""

    u: AxisBasis
    v: AxisBasis


class CellOperators(NamedTuple):
    """The operators of the empty cell, with wavenumbers in 1/µm and the leading axes [row, member].

    The tangential field is expanded in that cell's orthonormal modes.

    Attributes:
        squared_wavenumbers: Those of the modes, across the cell.
        curl_curl: The curl of the curl of the tangential field, within the plane.
        gradient: From Ez to the tangential field.
        laplacian_change: Zero, but it carries the derivative of the empty cell's Laplacian where the basis moves with
            the cell's numbers. None if no such gradient is needed.
    """

    squared_wavenumbers: Tensor
    curl_curl: Tensor
    gradient: Tensor
    laplacian_change: Tensor | None = None

    def in_units_of(self, k: Tensor) -> "CellOperators":
        """Divide the wavenumbers by each member's k, and join the leading axes into one of rows."""
        to_k = 1 / k[:, None, None]
        return CellOperators(
            (to_k[..., 0] ** 2 * self.squared_wavenumbers).flatten(0, 1),
            (to_k**2 * self.curl_curl).flatten(0, 1),
            (to_k * self.gradient).flatten(0, 1),
            None if self.laplacian_change is None else (to_k**2 * self.laplacian_change).flatten(0, 1),
        )


class FittedSection(ABC):
    """A cross-section. Its functions are made of a `FunctionFamily`'s products: those for Eu, and then for Ev.

    Attributes:
        operators: Those of the empty cell.
    """

    operators: CellOperators

    @abstractmethod
    def covered(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Give the matrices that multiply the tangential field and Ez by values as [view, member, stretch, stretch]."""

    @abstractmethod
    def plane_waves(self, wavevectors: Tensor, directions: Tensor) -> Tensor:
        """Give the overlaps ∫ exp(−i q · r) d · E dx dy of each function, as [copy, row, member, wave, n].

        Args:
            wavevectors: Each order's q in 1/µm, as x + iy in [view, member, order].
            directions: The d of its two waves, likewise with one more axis.
        """

    @abstractmethod
    def functions(self) -> tuple[Tensor, Tensor]:
        """Give the functions for the tangential field and for Ez, as [row, member, product, n]."""


def derivatives(along_u: Tensor, along_v: Tensor) -> tuple[Tensor, Tensor]:
    """Give the gradient and the curl among products, from each axis's derivative as [..., broken, continuous]."""
    broken_u, continuous_u, broken_v, continuous_v = (
        torch.eye(size, dtype=along_u.dtype, device=along_u.device)
        for size in (*along_u.shape[-2:], *along_v.shape[-2:])
    )
    members = np.broadcast_shapes(along_u.shape[:-2], along_v.shape[:-2])
    along_u, along_v = (part.expand(*members, -1, -1) for part in (along_u, along_v))
    gradient = torch.cat([kron(along_u, continuous_v), kron(continuous_u, along_v)], dim=-2)
    return gradient, torch.cat([kron(broken_u, -along_v), kron(along_u, broken_v)], dim=-1)
