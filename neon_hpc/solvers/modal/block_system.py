"""A linear system of two by two dense blocks, whose gradient takes no product of two matrices.

    A x + B y = f
    C x + D y = g

Eliminating y takes several products and solves of whole matrices, and autograd would repeat each of them twice on its
way back. But the gradient needs only the adjoint system, which has the same factors and as few columns as f.
"""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.linalg import lu_factor_ex, lu_solve


def solve_blocks(upper: tuple[Tensor, Tensor, Tensor], lower: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Give x and y, from the rows (A, B, f) and (C, D, g). B must be invertible."""
    a, b, f = upper
    c, d, g = lower
    with torch.no_grad():
        of_b = lu_factor_ex(b)[:2]
        coupling = lu_solve(*of_b, a)
        factors = _Factors(of_b, coupling, d.detach(), lu_factor_ex(c - d @ coupling)[:2])
    x, y = _FactoredSolve.apply(factors, a, b, c, d, f, g)
    return x, y


class _Factors(NamedTuple):
    """The LU factors of B, the matrices B⁻¹A and D, and the LU factors of C − D B⁻¹A."""

    of_b: tuple[Tensor, ...]
    coupling: Tensor
    d: Tensor
    of_complement: tuple[Tensor, ...]
    is_adjoint: bool = False

    def solve(self, f: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
        if self.is_adjoint:
            y = lu_solve(*self.of_complement, f - self.coupling.mH @ g, adjoint=True)
            return lu_solve(*self.of_b, g - self.d.mH @ y, adjoint=True), y
        y_alone = lu_solve(*self.of_b, f)
        x = lu_solve(*self.of_complement, g - self.d @ y_alone)
        return x, y_alone - self.coupling @ x


class _BetweenSolves(Protocol):
    """What torch keeps between the two passes."""

    factors: _Factors
    saved_tensors: tuple[Tensor, ...]

    def save_for_backward(self, *tensors: Tensor) -> None: ...


class _FactoredSolve(torch.autograd.Function):
    """Solves with known factors. Its backward pass is made of itself, so higher derivatives are right too."""

    @staticmethod
    def forward(context: _BetweenSolves, factors: _Factors, *system: Tensor) -> tuple[Tensor, Tensor]:
        *blocks, f, g = system
        x, y = factors.solve(f, g)
        context.factors = factors
        context.save_for_backward(*blocks, x, y)
        return x, y

    @staticmethod
    def backward(context: _BetweenSolves, by_x: Tensor, by_y: Tensor) -> tuple[Tensor | None, ...]:
        a, b, c, d, x, y = context.saved_tensors
        adjoint = context.factors._replace(is_adjoint=not context.factors.is_adjoint)
        by_f, by_g = _FactoredSolve.apply(adjoint, a.mH, c.mH, b.mH, d.mH, by_x, by_y)
        return None, -by_f @ x.mH, -by_f @ y.mH, -by_g @ x.mH, -by_g @ y.mH, by_f, by_g
