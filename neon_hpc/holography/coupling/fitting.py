"""Fitting a model of the coupling to solved patches, and measuring it on others."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from neon_hpc.errors import SolveError
from neon_hpc.holography.coupling.error_law import NEAR_AXIS, sines
from neon_hpc.holography.coupling.model import CouplingModel
from neon_hpc.holography.coupling.network import CouplingNetwork, passed_through
from neon_hpc.holography.coupling.patches import Patch, errors_on
from neon_hpc.holography.fields import power
from neon_hpc.holography.library import Library
from neon_hpc.networks.seeding import seeded

_STEPS_A_PATCH = 14
_MOST_STEPS = 12_000
_BATCH = 12
_RATE = 0.01
_WARM_UP_STEPS = 50
_MOST_GRADIENT = 0.3
_SHRINKAGE = 6e-3  # the weight of the squared weights, over the number of patches
_JITTER = 0.1  # of each factor while it is learned, so that no answer hangs on a fine balance
_UNIFORM_ARRAYS = 64  # of the library, in each step
_UNIFORM_WEIGHT = 0.1
_UNIFORM_OUTLIER = 0.02  # the squared error from which one counts less: a sharp resonance of a perfect lattice


class Fit(NamedTuple):
    """A model, and the power of its error and of the library's on held-out patches, in shares of the library's light.

    Each is of all waves that propagate, and then of those within 30° of the axis.
    """

    model: CouplingModel
    model_error: float
    library_error: float
    model_error_near_axis: float
    library_error_near_axis: float


class _Stacked(NamedTuple):
    """Patches of one shape: their sizes in periods, the library's jxx, and the solved light, over (patch, y, x)."""

    sizes: Tensor
    jones: Tensor
    light: Tensor


def fit(
    library: Library, sizes: tuple[float, float], patches: Sequence[Patch], held_out: Sequence[Patch], seed: int
) -> Fit:
    """Fit a model to some patches, and measure it on others.

    Args:
        library: The pillars, with jxx at the patches' wavelength alone.
        sizes: The least and the greatest side of the designs that the patches are from.
        patches: Those to learn from.
        held_out: Those that tell what the model misses.
        seed: That of the first weights and of the batches.
    """
    wavelength = float(library.wavelength[0])
    cycles = library.cycles(wavelength)
    # An imported library may refer its phases to other planes than the solver does.
    overlap = sum(
        torch.vdot(patch.light[0].flatten(), library.looked_up(wavelength, "jxx", patch.sizes).flatten())
        for patch in patches
    )
    turn = torch.as_tensor(overlap).sgn()
    patches, held_out = ([Patch(patch.sizes, turn * patch.light) for patch in some] for some in (patches, held_out))
    with seeded(seed):
        network = _trained(library, sizes, patches)

    unseen = [_stacked([patch], library) for patch in held_out]
    predictions = [_predicted(network, patch)[0] for patch in unseen]
    model = CouplingModel(library, sizes, network, errors_on(held_out, predictions, cycles))

    def power_within(sine: float, lights: list[Tensor]) -> float:
        return sum(float(_spectral_power(light)[sines(light.shape, cycles) <= sine].sum()) for light in lights)

    by_library = [patch.jones[0] for patch in unseen]
    shares = [
        power_within(sine, [patch.light[0] - light for patch, light in zip(unseen, lights, strict=True)])
        / power_within(sine, by_library)
        for sine in (1, NEAR_AXIS)
        for lights in (predictions, by_library)
    ]
    return Fit(model, *shares)


def steps_for(patches: int) -> int:
    """Give the steps of a fit to so many patches."""
    return min(_STEPS_A_PATCH * patches + _WARM_UP_STEPS, _MOST_STEPS)


@torch.enable_grad()
def _trained(library: Library, sizes: tuple[float, float], patches: Sequence[Patch]) -> CouplingNetwork:
    """Minimise the power of the error by Adam. Steep waves count less, as they carry less and miss most pictures."""
    by_shape = defaultdict(list)
    for patch in patches:
        by_shape[patch.sizes.shape].append(patch)
    groups = [_stacked(group, library) for group in by_shape.values()]
    shares = torch.tensor([float(len(group.sizes)) for group in groups])
    cycles = library.cycles(float(library.wavelength[0]))
    network = CouplingNetwork()
    adam = torch.optim.Adam(network.parameters(), betas=(0.9, 0.98), fused=True)
    matrices = [weight for weight in network.parameters() if weight.ndim > 1 and weight.shape[1] > 4]
    steps = steps_for(len(patches))
    for step in range(steps):
        adam.param_groups[0]["lr"] = _RATE * min(1, (step + 1) / _WARM_UP_STEPS, 1.5 * (1 - step / steps))
        group = groups[int(shares.multinomial(1))]
        chosen = torch.randperm(len(group.sizes))[:_BATCH]
        batch = _Stacked(*(values[chosen] for values in group))
        weights = (1 - sines(batch.light.shape[1:], cycles).square()).clamp(min=0)
        loss = (weights * _spectral_power(_predicted(network, batch, _JITTER) - batch.light)).mean()
        loss = loss + _UNIFORM_WEIGHT * _error_of_uniform_arrays(network, library, sizes)
        loss = loss + _SHRINKAGE / len(patches) * sum(weight.square().sum() for weight in matrices)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), _MOST_GRADIENT)
        adam.step()
        adam.zero_grad()
    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise SolveError("The fit of the coupling stopped being numbers.")
    return network.requires_grad_(False)


def _error_of_uniform_arrays(network: CouplingNetwork, library: Library, sizes: tuple[float, float]) -> Tensor:
    """Where all pillars are alike, the library is right. That covers the smooth designs that patches may lack."""
    drawn = torch.empty(_UNIFORM_ARRAYS, 1, 1, 2).uniform_(*sizes)
    jones = library.looked_up(float(library.wavelength[0]), "jxx", drawn)
    error = power(_predicted(network, _Stacked(drawn / library.period, jones, jones)) - jones)
    return _UNIFORM_OUTLIER * (error / _UNIFORM_OUTLIER).log1p().mean()


def _predicted(network: CouplingNetwork, patches: _Stacked, jitter: float = 0) -> Tensor:
    factors = network.factors(patches.sizes, patches.jones, jitter)
    return passed_through(factors, network.kernels(), is_periodic=True)


def _stacked(patches: Sequence[Patch], library: Library) -> _Stacked:
    sizes = torch.stack([patch.sizes for patch in patches])
    jones = library.looked_up(float(library.wavelength[0]), "jxx", sizes)
    return _Stacked(sizes / library.period, jones, torch.stack([patch.light[0] for patch in patches]))


def _spectral_power(light: Tensor) -> Tensor:
    return power(torch.fft.fft2(light, norm="ortho"))
