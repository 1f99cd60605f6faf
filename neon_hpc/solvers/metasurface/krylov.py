"""IDR(s), a Krylov method with short recurrences, after van Gijzen and Sonneveld, ACM TOMS 38, 5 (2011).

SciPy's and PETSc's methods cannot work on torch's devices.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from neon_hpc.errors import SolveError

MOST_PRODUCTS = 30_000
_SHADOWS = 16
_LEAST_COSINE = 0.7  # between a residual and its image, below which a step is lengthened so that it does not stall

Product = Callable[[Tensor], Tensor]


def solve_iteratively(product: Product, wanted: Tensor, residual_share: float) -> tuple[Tensor, int]:
    """Find the vector whose `product` is `wanted`, to a relative residual, and count the products that this took."""
    goal = residual_share * _length(wanted)
    solution = torch.zeros_like(wanted)
    residual = wanted.clone()
    products = 0
    # The recurrence's residual drifts from the true one in single precision, so it starts again from that.
    while not _length(residual) <= goal:
        recurrence = _Recurrence(product, solution, residual, seed=products)
        while not _length(residual) <= goal:
            if products > MOST_PRODUCTS or not residual.isfinite().all():
                raise SolveError(
                    f"The iteration did not settle in {products:,} steps. Most likely the array has a very sharp "
                    "resonance at this wavelength."
                )
            products += recurrence.cycle(goal)
        residual = wanted - product(solution)
        products += 1
    return solution, products


class _Recurrence:
    """Improves a solution and its residual in place, by making the residual orthogonal to a few random shadows."""

    def __init__(self, product: Product, solution: Tensor, residual: Tensor, seed: int) -> None:
        self._product = product
        self._solution = solution
        self._residual = residual
        generator = torch.Generator().manual_seed(seed)
        shadows = torch.randn(_SHADOWS, len(residual), dtype=residual.dtype, generator=generator)
        self._shadows = shadows.to(residual.device) / len(residual) ** 0.5
        self._directions = torch.zeros_like(self._shadows)
        self._images = torch.zeros_like(self._shadows)
        self._overlaps = torch.eye(_SHADOWS, dtype=residual.dtype, device=residual.device)  # of shadows with images
        self._relaxation = 1 + 0j

    def cycle(self, goal: float) -> int:
        """Take a step for each shadow and one that smooths, or fewer if they reach the goal. Count the products."""
        on_shadows = self._shadows @ self._residual
        for k in range(_SHADOWS):
            self._renew_direction(k, on_shadows)
            step = complex(on_shadows[k] / self._overlaps[k, k])
            self._advance(step, self._directions[k], self._images[k])
            on_shadows -= step * self._overlaps[:, k]
            if _length(self._residual) <= goal:
                return k + 1
        image = self._product(self._residual)
        overlap = complex(torch.vdot(image, self._residual))
        cosine = abs(overlap) / (_length(image) * _length(self._residual))
        self._relaxation = overlap / _length(image) ** 2 * max(1, _LEAST_COSINE / cosine)
        self._advance(self._relaxation, self._residual, image)
        return _SHADOWS + 1

    def _renew_direction(self, k: int, on_shadows: Tensor) -> None:
        """Replace a direction by one whose image is orthogonal to all earlier shadows."""
        later = _forward_solve(self._overlaps[k:, k:], on_shadows[k:])
        direction = later @ self._directions[k:] + self._relaxation * (self._residual - later @ self._images[k:])
        image = self._product(direction)
        overlaps = self._shadows @ image
        earlier = _forward_solve(self._overlaps[:k, :k], overlaps[:k])
        self._directions[k] = direction - earlier @ self._directions[:k]
        self._images[k] = image - earlier @ self._images[:k]
        self._overlaps[k:, k] = self._shadows[k:] @ self._images[k]

    def _advance(self, step: complex, direction: Tensor, image: Tensor) -> None:
        self._solution.add_(direction, alpha=step)
        self._residual.sub_(image, alpha=step)


def _forward_solve(lower: Tensor, vector: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(lower, vector[:, None], upper=False)[:, 0]


def _length(vector: Tensor) -> float:
    return float(torch.vdot(vector, vector).real.sqrt())
