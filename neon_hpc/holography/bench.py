"""From the sizes of pillars to the pictures that they show, with fabrication noise averaged in closed form.

A channel's field at the pixel p is U(p) = Σₙ h(p − n) uₙ, where h is the point response and uₙ the amplitude that
leaves the pillar n. Noise makes each uₙ a random number, independent of the others, with the mean ⟨uₙ⟩ and the
variance vₙ. Both are smooth functions of the designed sizes, and are tabulated once. Cross terms average to zero, so

    ⟨|U|²⟩ = C + H,    C = |Σₙ h(p − n) ⟨uₙ⟩|²,    H = Σₙ |h(p − n)|² vₙ ≈ v̄ Σₙ |h(p − n)|².

C is the coherent picture and H the haze. Very many pillars reach each pixel, so the mean v̄ over the pillars stands for
each vₙ, and the remaining sum, the reach, does not depend on the design. For the same reason the scattered field s is
a circular Gaussian, with ⟨|s|²⟩ = H and ⟨|s|⁴⟩ = 2H². Expanding |⟨U⟩ + s|⁴ then gives the variance of the speckle,

    Var |U|² = H (2C + H).

So one propagation gives the mean and the variance of every pixel, and no gradient has sampling noise.

With a model of the coupling, ⟨uₙ⟩ depends on the neighbours too, and what the model misses adds to each vₙ.
"""

import cmath
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

from neon_hpc.holography.coupling.tables import CoupledLookup
from neon_hpc.holography.fields import power
from neon_hpc.holography.library import JonesLookup
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.point_response import Shape
from neon_hpc.holography.propagation import Propagation, Route

REACH_PIXELS = 128  # scattered light varies slowly, so it is worked out on about so many pixels a side
# A plane is meant to be dark if its targets' RMS is below the first share of the brightest plane's, and lit from the
# second on. The dimmest colour of a photograph has 0.08 or more, and JPEG leaves about 0.02 in an empty one.
DARK_SHARE = 0.03
LIT_SHARE = 0.07


@dataclass(frozen=True)
class Light:
    """The intensity of each pixel under fabrication noise, over (batch, channel, y, x).

    Attributes:
        coherent: The picture C that the mean pillars show.
        haze: The mean intensity H that their noise scatters.
    """

    coherent: Tensor
    haze: Tensor

    @property
    def mean(self) -> Tensor:
        """The mean intensity over many fabricated copies."""
        return self.coherent + self.haze

    @property
    def variance(self) -> Tensor:
        """The variance between the copies. Haze interferes with the picture and with itself, and makes speckle."""
        return self.haze * (2 * self.coherent + self.haze)


class Bench:
    """Optics that are laid out for one size of picture on one device.

    Sizes are over (batch, y, x, 2), in µm and with the length first. Pictures are over (batch, channel, y, x).

    Args:
        optics: The pillars and the channels.
        shape: The rows and columns of pillars, which are also those of each picture.
        device: Where the tables and transfer functions are kept.
        scale: A factor on all depths. A small picture behaves as a large one does if its depths shrink alike.
        defocus: A distance in µm that is added to all depths, once they are scaled.
    """

    def __init__(
        self,
        optics: Optics,
        shape: Shape,
        device: torch.device | str = "cpu",
        *,
        scale: float = 1.0,
        defocus: float = 0.0,
    ) -> None:
        self.optics = optics
        self.shape = shape
        self.device = torch.device(device)
        self.scale = scale
        self._routes = [
            Route(optics.sources.index(source), optics.library.wavenumber(source.wavelength), depth * scale + defocus)
            for source, depth in optics.beams
        ]
        self.propagation = Propagation(self._routes, optics.library.period, shape, device)
        # The beams of one channel have the same wavelength and depth, so either stands for its propagation.
        self._beam_of_channel = np.abs(optics.mixing).argmax(1).tolist()

        count = len(optics.channels)
        beams_are_channels = optics.mixing.shape == (count, count) and np.allclose(optics.mixing, np.eye(count))
        self._mixing = None if beams_are_channels else torch.tensor(optics.mixing, dtype=torch.complex64, device=device)
        pooling = np.zeros((count, count), np.float32)
        for numbers in optics.planes:
            pooling[np.ix_(numbers, numbers)] = 1 / len(numbers)
        self._pooling = torch.tensor(pooling, device=device)

    def defocused(self, shift: float) -> "Bench":
        """Give the same bench with every plane moved away from the pillars by `shift` µm."""
        return Bench(self.optics, self.shape, self.device, scale=self.scale, defocus=shift) if shift else self

    def size_choices(self, a_side: int) -> Tensor:
        """Give an even grid of `a_side` × `a_side` pillars that spans the design range, over (choice, 2)."""
        sides = torch.linspace(*self.optics.fabrication.sizes, a_side, device=self.device)
        return torch.cartesian_prod(sides, sides)

    @cached_property
    def jones(self) -> JonesLookup:
        """The function from sizes, as they were made, to the sources' Jones elements."""
        return self.optics.library.table(self.optics.fine_jones, self.device)

    @cached_property
    def mean_jones(self) -> JonesLookup:
        """The function from sizes, as they were designed, to the mean of the sources' Jones elements under noise."""
        return self.optics.library.table(self.optics.mean_jones, self.device)

    @cached_property
    def coupled_jones(self) -> Callable[[Tensor], Tensor]:
        """What `jones` is by the optics' models of the coupling. It takes whole designs."""
        return self._coupled(0)

    @cached_property
    def coupled_mean_jones(self) -> Callable[[Tensor], Tensor]:
        """What `mean_jones` is by those models."""
        return self._coupled(self.optics.fabrication.noise)

    @cached_property
    def variance(self) -> JonesLookup:
        """The function from sizes, as they were designed, to the variance of each channel's amplitude under noise."""
        optics = self.optics
        return optics.library.table(optics.variance + optics.unexplained_variance[:, None, None], self.device)

    @cached_property
    def reach(self) -> Tensor:
        """The haze Σₙ |h(p − n)|² of pillars whose variance is one, over (1, channel, y, x)."""
        shrink = min(1, REACH_PIXELS / min(self.shape))
        rows, columns = (round(side * shrink) for side in self.shape)
        routes = [route._replace(depth=route.depth * shrink) for route in self._routes]
        small = Propagation(routes, self.optics.library.period, (rows, columns), self.device)
        spread = power(torch.fft.ifft2(small.transfers, norm="forward"))[self._beam_of_channel]
        aperture = torch.fft.rfft2(spread.new_ones(rows, columns), small.padded)
        reach = torch.fft.irfft2(torch.fft.rfft2(spread) * aperture, small.padded)[None, :, :rows, :columns]
        return torch.nn.functional.interpolate(reach.clamp(min=0), self.shape, mode="bilinear")

    @cached_property
    def carrier(self) -> Tensor:
        """The phase factor with which a plane wave reaches each channel, over (channel, 1, 1)."""
        return self.propagation.transfers[self._beam_of_channel, :1, :1].sgn()

    @cached_property
    def curvature(self) -> Tensor:
        """The phase, per pixel squared, that moves each channel's light sideways by one pixel for each pixel."""
        routes = [self._routes[beam] for beam in self._beam_of_channel]
        curvatures = [route.wavenumber.real * self.optics.library.period**2 / route.depth for route in routes]
        return torch.tensor(curvatures, device=self.device)[:, None]

    def leaving(self, jones: Tensor) -> Tensor:
        """Give each channel's complex field right behind the pillars, over (…, channel)."""
        weights = torch.tensor(self.optics.channel_weights, dtype=torch.complex64, device=self.device)
        return torch.complex(jones[..., 0::2], jones[..., 1::2]) @ weights.T

    def forth(self, jones: Tensor) -> Tensor:
        """Propagate Jones elements, as a lookup gives them, to complex fields over (batch, channel, y, x)."""
        real, imaginary = jones.movedim(-1, 1).unflatten(1, (-1, 2)).unbind(2)
        beams = self.propagation(torch.complex(real, imaginary))
        return beams if self._mixing is None else (self._mixing @ beams.flatten(2)).unflatten(2, self.shape)

    def carried(self, leaving: Tensor) -> Tensor:
        """Propagate each channel's own field from right behind the pillars. Both are over (batch, channel, y, x)."""
        return self.propagation.along(leaving, self._beam_of_channel)

    def back(self, fields: Tensor) -> Tensor:
        """Apply the adjoint of `forth`, which takes the channels' fields to complex (batch, source, y, x)."""
        if self._mixing is not None:
            fields = (self._mixing.mH @ fields.flatten(2)).unflatten(2, self.shape)
        return self.propagation.adjoint(fields)

    def moments(self, sizes: Tensor, *, by_library: bool = False) -> tuple[Tensor, Tensor]:
        """Give each pillar's mean Jones elements, and each channel's variance v̄ over (batch, channel, 1, 1).

        The elements include the coupling if the optics have a model of it, unless they are wanted `by_library`.
        """
        mean_jones = self.coupled_mean_jones if self.optics.coupling and not by_library else self.mean_jones
        return mean_jones(sizes), self.variance(sizes).mean((1, 2))[..., None, None]

    def expected(self, jones: Tensor, variance: Tensor) -> Light:
        """Give the light under fabrication noise, in closed form, from the pillars' `moments`."""
        return Light(power(self.forth(jones)), self.reach * variance)

    def pooled(self, pictures: Tensor) -> Tensor:
        """Average over all pixels of the channels that share a plane, to (batch, channel, 1, 1)."""
        return (pictures.mean((-2, -1)) @ self._pooling)[..., None, None]

    def pooled_profiles(self, profiles: Tensor) -> Tensor:
        """Average (batch, channel, pixel) over the channels that share a plane, and keep the pixels apart."""
        return self._pooling @ profiles

    def brightest(self, pictures: Tensor) -> Tensor:
        """Give for each channel the brightest of those that share its plane, pixel by pixel."""
        channels = pictures.unbind(1)
        planes = [reduce(torch.maximum, [channels[number] for number in numbers]) for numbers in self.optics.planes]
        return torch.stack([planes[plane] for plane in self.optics.plane_of_channel], 1)

    def exposed(self, pictures: Tensor, targets: Tensor) -> Tensor:
        """Give the pictures with the one brightness gain for each plane that fits its targets best."""
        overlap = self.pooled(pictures * targets)
        return pictures * gains(overlap, self.pooled(pictures.square()), self.pooled(targets.square()))

    def _coupled(self, noise: float) -> Callable[[Tensor], Tensor]:
        lookups = []
        for wavelength, element in self.optics.sources:
            model = self.optics.coupling[wavelength]
            turn = cmath.exp(1j * cmath.phase(model.agreement_with(self.optics.library)))
            lookups.append(CoupledLookup(model, turn, element, noise, self.device))
        return lambda sizes: torch.cat([torch.view_as_real(lookup(sizes)) for lookup in lookups], -1)


def gains(overlap: Tensor, square: Tensor, target_square: Tensor) -> Tensor:
    """Give each channel's brightness gain, from the pooled means of picture × target, picture² and target².

    A lit plane has the gain of least squares. For a dark plane that would be zero, which hides its light, so it takes
    the gain of the brightest plane. If all are black, the incident intensity counts as white.
    """
    best = overlap / square.clamp(min=1e-30)
    peak, brightest = target_square.max(1, keepdim=True)
    shared = best.gather(1, brightest).where(peak > 0, 1)
    return best + darkness(target_square) * (shared - best).relu()


def darkness(target_square: Tensor) -> Tensor:
    """Give 1 for a channel whose plane is meant to be dark and 0 for a lit one, from the pooled mean of target²."""
    share = (target_square / target_square.amax(1, keepdim=True).clamp(min=1e-30)).sqrt()
    return ((LIT_SHARE - share) / (LIT_SHARE - DARK_SHARE)).clamp(0, 1)
