"""What training and descent minimise. An objective takes sizes and their targets, and gives one number."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from neon_hpc.errors import InputError, SolveError
from neon_hpc.holography import metrics
from neon_hpc.holography.atom_network import AtomNetwork
from neon_hpc.holography.optics import Bench, Light, Optics, darkness, mean, power
from neon_hpc.holography.perceptual import Perceptual
from neon_hpc.problems.checks import check_positive

# The paper's weights of its PSNR and perceptual terms, and the PSNR at which the first is zero.
PSNR_WEIGHT, PERCEPTUAL_WEIGHT, FULL_PSNR = 0.1, 0.05, 50
# At 0 a lens would seek efficiency alone, and at 1 the Strehl ratio alone.
STRAY_LIGHT_WEIGHT = 0.4
# A picture may correlate with another's target by this much more than its own target does, at no cost.
TOLERATED_CROSSTALK, CROSSTALK_WEIGHT = 0.08, 0.5


class HologramObjective(nn.Module):
    """Called with the bench, sizes, targets, and a seed for each picture's noise."""

    def prepare(self, seed: int) -> None:
        """Learn whatever is frozen afterwards."""


class ClosedForm(HologramObjective, ABC):
    """One that averages over the noise exactly, and so depends on the pillars through their moments alone."""

    def forward(self, bench: Bench, sizes: Tensor, targets: Tensor, seeds: list[int]) -> Tensor:
        return self.loss(bench, bench.expected(*bench.moments(sizes)), targets)

    @abstractmethod
    def loss(self, bench: Bench, light: Light, targets: Tensor) -> Tensor: ...


@dataclass(frozen=True, kw_only=True)
class Fidelity:
    """The logarithm of each channel's squared error, averaged over the noise in closed form.

    `brightness` weighs the logarithm of the efficiency against it.
    """

    kind: Literal["fidelity"] = "fidelity"
    brightness: float = 0.2

    def __post_init__(self) -> None:
        if not 0 <= self.brightness <= 100:
            raise InputError(f"brightness must lie between 0 and 100; got {self.brightness:g}.", ("brightness",))


class FidelityObjective(ClosedForm):
    def __init__(self, settings: Fidelity) -> None:
        super().__init__()
        self._brightness = settings.brightness

    def loss(self, bench: Bench, light: Light, targets: Tensor) -> Tensor:
        pictures = light.mean
        overlap, square = mean(pictures * targets), mean(pictures.square() + light.variance)
        wanted = bench.pooled(targets.square())
        overlap, square = bench.pooled(overlap), bench.pooled(square)
        gain = bench.gains(overlap, square, wanted)
        error = wanted - 2 * gain * overlap + gain.square() * square
        brightness = (1 - darkness(wanted)) * (bench.pooled(pictures) + 1e-9).log()
        # The floor keeps a channel that is nearly right from drawing all the attention.
        return ((error.clamp(min=0) + 1e-4).log() - self._brightness * brightness).mean()


@dataclass(frozen=True, kw_only=True)
class Correlation:
    """The root mean square of 1 − PCC under noise, in closed form. It lets no channel fall far behind, nor
    show the ghost of another.

    `darkness` weighs the light that leaks into a channel where another of its wavelength and plane is bright.
    """

    kind: Literal["correlation"]
    darkness: float = 0

    def __post_init__(self) -> None:
        if not 0 <= self.darkness <= 100:
            raise InputError(f"darkness must lie between 0 and 100; got {self.darkness:g}.", ("darkness",))


class CorrelationObjective(ClosedForm):
    def __init__(self, settings: Correlation) -> None:
        super().__init__()
        self._darkness = settings.darkness

    def loss(self, bench: Bench, light: Light, targets: Tensor) -> Tensor:
        pictures, wanted = light.mean, targets - mean(targets)
        spread = (mean(pictures.square() + light.variance) - mean(pictures).square()).clamp(min=0)
        pcc = bench.pooled(pictures * wanted) * (bench.pooled(spread) * bench.pooled(wanted.square()) + 1e-20).rsqrt()
        units = metrics.standardised(targets).flatten(2)
        crosstalk = pictures.flatten(2) @ units.mT * (spread[..., 0] + 1e-20).rsqrt() - units @ units.mT
        ghosts = (crosstalk / units.shape[2] - TOLERATED_CROSSTALK).relu().square().sum(2)[..., None, None]
        shortfall = (1 - pcc).square() + CROSSTALK_WEIGHT * ghosts
        # A dark plane has nothing to correlate with. Its light is set against that of the brightest plane instead.
        target_square, square = bench.pooled(targets.square()), bench.pooled(pictures.square())
        glow = square / (square.gather(1, target_square.argmax(1, keepdim=True)) + 1e-20)
        shortfall = shortfall + darkness(target_square) * (glow - shortfall)
        if self._darkness:
            crossed = (bench.brightest(targets) - targets).square().square()
            signal = bench.pooled(pictures * targets) / (bench.pooled(targets.square()) + 1e-20) + 1e-9
            leak = mean(pictures.square() * crossed) / (mean(crossed) + 1e-6) / signal.square()
            shortfall = shortfall + self._darkness * leak
        return (shortfall.mean((1, 2, 3)) + 1e-8).log().mean() / 2


@dataclass(frozen=True, kw_only=True)
class Focus:
    """As much light as can be on the targets' bright pixels, shared out as their brightness says."""

    kind: Literal["focus"]


class FocusObjective(ClosedForm):
    def loss(self, bench: Bench, light: Light, targets: Tensor) -> Tensor:
        focused = mean(targets * (light.coherent + 1e-6).log()) / (mean(targets) + 1e-20)
        return (STRAY_LIGHT_WEIGHT * (mean(light.mean) + 1e-9).log() - focused).mean()


@dataclass(frozen=True, kw_only=True)
class Paper:
    """PDSS-Net's loss, through its DNN, with sampled noise. `alpha` weighs PCC, and the rest of one MS-SSIM."""

    kind: Literal["paper"]
    perceptual: str
    alpha: float = 0.8
    dnn_steps: int = 4000

    def __post_init__(self) -> None:
        check_positive(self, "dnn_steps")
        if not 0 <= self.alpha <= 1:
            raise InputError(f"alpha must lie between 0 and 1; got {self.alpha:g}.", ("alpha",))


class PaperObjective(HologramObjective):
    """`settings.perceptual` is a file of weights here, or 'none'."""

    def __init__(self, settings: Paper, optics: Optics, device: torch.device) -> None:
        super().__init__()
        self._settings, self.atoms = settings, AtomNetwork(optics).to(device)
        self._perceptual = None if settings.perceptual == "none" else Perceptual(settings.perceptual, device)

    def prepare(self, seed: int) -> None:
        self.atoms.fit(self._settings.dnn_steps, seed)

    def forward(self, bench: Bench, sizes: Tensor, targets: Tensor, seeds: list[int]) -> Tensor:
        generators = [torch.Generator(bench.device).manual_seed(seed) for seed in seeds]
        noise = torch.stack([torch.randn(sizes.shape[1:], generator=one, device=bench.device) for one in generators])
        pictures = power(bench.forth(self.atoms(sizes + bench.optics.fabrication.noise * noise)))
        pictures, alpha = bench.exposed(pictures, targets), self._settings.alpha
        loss = (
            alpha * (1 - metrics.pcc(pictures, targets))
            + (1 - alpha) * (1 - metrics.ms_ssim(pictures, targets))
            + PSNR_WEIGHT * (1 - metrics.psnr(pictures, targets) / FULL_PSNR)
        ).mean()
        return loss + PERCEPTUAL_WEIGHT * self._perceptual(pictures, targets) if self._perceptual else loss


@dataclass(frozen=True, kw_only=True)
class Function:
    """A user's `module:name`, called with the mean pictures under noise and the targets."""

    kind: Literal["function"]
    function: str


class FunctionObjective(ClosedForm):
    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self._function = function

    def loss(self, bench: Bench, light: Light, targets: Tensor) -> Tensor:
        loss = self._function(light.mean, targets)
        is_number = isinstance(loss, Tensor) and loss.numel() == 1 and loss.is_floating_point()
        if not is_number or loss.requires_grad != light.coherent.requires_grad:
            raise SolveError(
                f"The loss function must return one real number that torch computed from its pictures; "
                f"it returned {repr(loss)[:80]}."
            )
        return loss.reshape(())


ObjectiveSettings = Fidelity | Correlation | Focus | Paper | Function


def build_objective(settings: ObjectiveSettings, optics: Optics, device: torch.device) -> HologramObjective:
    if isinstance(settings, Function):
        return FunctionObjective(pkgutil.resolve_name(settings.function))
    if isinstance(settings, Paper):
        return PaperObjective(settings, optics, device)
    if isinstance(settings, Correlation):
        return CorrelationObjective(settings)
    return FocusObjective() if isinstance(settings, Focus) else FidelityObjective(settings)
