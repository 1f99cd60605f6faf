"""The learned part of the coupling: light that passes from pillar to pillar on its way through their layer.

Each pillar carries a few complex waves u. Its own sizes set the factors by which it launches them, changes them and
lets them out, and a 3 × 3 kernel K, which is the same everywhere, hands them to its neighbours:

    u ← launch,     u ← factorₗ · (Kₗ ∗ u)  for each step l,     leaving light = direct + Σ u.

As in Maxwell's equations, the light is linear in the incident wave, moves sideways a cell at a time, and keeps the
lattice's mirror planes: each wave is even or odd under each, and only those that are even under both are launched and
let out. That is why a few hundred patches suffice to fit it. Fitted weights depend on the numbers here.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

STEPS = 6
MIRROR_X = (1, 1, -1, 1, 1, -1, 1, 1)  # each wave's sign under that mirror
MIRROR_Y = (1, 1, 1, -1, 1, -1, 1, 1)
WAVES = len(MIRROR_X)
_FACTORS = (1, *[WAVES] * (1 + STEPS))  # of one pillar: the direct light, the launch, and each step's
_HIDDEN = 64
_SIZE_SCALE = 6  # in periods⁻¹, which brings the usual sizes to about ±1.5
_READ_OUT_SCALE = 0.3
_FIRST_KERNEL_SIZE = 0.2


class CouplingNetwork(nn.Module):
    """The weights for one wavelength, from which the factors and the kernels follow."""

    def __init__(self) -> None:
        super().__init__()
        self.of_pillar = nn.Sequential(
            nn.Linear(4, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, 2 * sum(_FACTORS)),
        )
        spread = _FIRST_KERNEL_SIZE / (2 * WAVES * 9) ** 0.5
        self.taps = nn.Parameter(spread * torch.randn(STEPS, WAVES, WAVES, 3, 3, 2))

    def factors(self, sizes: Tensor, jones: Tensor, jitter: float = 0) -> list[Tensor]:
        """Give the direct light, the launch and each step's factor, over (…, wave).

        The sizes are in periods, over (…, 2), and `jones` is the library's complex jxx of each pillar.
        With a `jitter`, what is learned of each factor but the direct light is off at random by about that share.
        """
        learned = self.of_pillar(torch.cat([_SIZE_SCALE * (sizes - 0.5), torch.view_as_real(jones)], -1))
        direct, others = torch.view_as_complex(learned.unflatten(-1, (-1, 2))).split([1, sum(_FACTORS) - 1], -1)
        if jitter:
            others = others * (1 + jitter * torch.randn(others.shape))
        launch, middle, last = others.split([WAVES, (STEPS - 1) * WAVES, WAVES], -1)
        is_even = torch.tensor([x == y == 1 for x, y in zip(MIRROR_X, MIRROR_Y, strict=True)])
        of_steps = [*(1 + middle).split(WAVES, -1), _READ_OUT_SCALE * last * is_even]
        return [jones[..., None] + direct, launch * is_even, *of_steps]

    def kernels(self) -> Tensor:
        """Give each step's kernel for a real convolution, in which each wave's two parts lie side by side."""
        taps: Tensor = self.taps
        for axis, mirror in ((-2, MIRROR_X), (-3, MIRROR_Y)):
            signs = torch.outer(torch.tensor(mirror), torch.tensor(mirror))[..., None, None, None]
            taps = (taps + signs * taps.flip(axis)) / 2**0.5
        real, imaginary = taps.unbind(-1)
        real = real + nn.functional.pad(torch.eye(WAVES)[..., None, None], (1, 1, 1, 1))
        blocks = torch.stack([torch.stack([real, -imaginary], 3), torch.stack([imaginary, real], 3)], 2)
        return blocks.reshape(STEPS, 2 * WAVES, 2 * WAVES, 3, 3)


def passed_through(factors: Iterable[Tensor], kernels: Iterable[Tensor], *, is_periodic: bool) -> Tensor:
    """Give the complex light that leaves each pillar, from `factors` that are each over (batch, y, x, wave).

    Unless the array is periodic, the result lacks the `STEPS` outermost pillars on each side.
    """
    of_steps = iter(factors)
    direct, waves = next(of_steps), next(of_steps)
    for step, (kernel, factor) in enumerate(zip(kernels, of_steps, strict=True), 1):
        parts = torch.view_as_real(waves).flatten(3).movedim(3, 1)
        if is_periodic:
            parts = nn.functional.pad(parts, (1, 1, 1, 1), mode="circular")
        handed = nn.functional.conv2d(parts, kernel).movedim(1, 3).contiguous()
        waves = torch.view_as_complex(handed.unflatten(3, (WAVES, 2))) * _inside(factor, 0 if is_periodic else step)
    return _inside(direct, 0 if is_periodic else STEPS)[..., 0] + waves.sum(-1)


def _inside(values: Tensor, rim: int) -> Tensor:
    return values[:, rim:-rim, rim:-rim] if rim else values
