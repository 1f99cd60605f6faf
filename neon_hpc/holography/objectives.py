"""What training and descent minimise. An objective takes sizes and their targets, and gives one number.

Each has a dataclass of settings, which a campaign file names by its `kind`, and a class that computes it. In their
equations I is a pixel's mean intensity under fabrication noise, V its variance and T its target (see `bench`). A
pooled mean ⟨⟩ runs over all pixels of the channels that share a wavelength and depth.
"""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, assert_never

import torch
from torch import Tensor, nn
from typing_extensions import override

from neon_hpc.errors import SolveError
from neon_hpc.holography import metrics
from neon_hpc.holography.atom_network import AtomNetwork
from neon_hpc.holography.bench import Bench, Light, darkness, gains
from neon_hpc.holography.checks import check_between
from neon_hpc.holography.fields import pixel_mean, power
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.perceptual import Perceptual
from neon_hpc.problems.checks import check_positive

ERROR_FLOOR = 1e-4  # keeps a channel that is nearly right from drawing all the attention
# A picture may correlate with another's target by this much more than its own target does, at no cost.
TOLERATED_CROSSTALK = 0.08
CROSSTALK_WEIGHT = 0.5
# At 0 a lens would seek efficiency alone, and at 1 the Strehl ratio alone.
STRAY_LIGHT_WEIGHT = 0.4
# The paper's weights γ and η of its PSNR and perceptual terms, and the PSNR in dB at which the first is zero.
PSNR_WEIGHT = 0.1
PERCEPTUAL_WEIGHT = 0.05
FULL_PSNR = 50


class HologramObjective(nn.Module, ABC):
    """A loss of the pillars' sizes, through which gradients pass."""

    def prepare(self, seed: int) -> None:
        """Learn whatever is frozen afterwards. Most objectives have nothing to learn."""

    @abstractmethod
    def forward(self, bench: Bench, sizes: Tensor, targets: Tensor, seeds: list[int]) -> Tensor:
        """Give the mean loss of a batch. An objective that samples the noise draws each picture's from its seed."""


class ClosedForm(HologramObjective):
    """An objective that averages over the noise exactly, and so depends on the pillars through their moments alone."""

    @override
    def forward(self, bench: Bench, sizes: Tensor, targets: Tensor, seeds: list[int]) -> Tensor:
        return self.loss(bench, bench.expected(*bench.moments(sizes)), targets)

    @abstractmethod
    def loss(self, bench: Bench, light: Light, targets: Tensor) -> Tensor:
        """Give the mean loss of a batch, from the light that it shows under noise."""


@dataclass(frozen=True, kw_only=True)
class Fidelity:
    """The logarithm of each channel's squared error, averaged over the noise in closed form.

    Attributes:
        brightness: The weight of the efficiency's logarithm against it.
    """

    kind: Literal["fidelity"] = "fidelity"
    brightness: float = 0.2

    def __post_init__(self) -> None:
        check_between(self, "brightness", 0, 100)


class FidelityObjective(ClosedForm):
    """The mean over the channels of log(E + floor) − brightness × log⟨I⟩.

    With the gain g that fits a plane best, its squared error averaged over the noise is

        E = ⟨T²⟩ − 2 g ⟨I T⟩ + g² ⟨I² + V⟩.

    A plane that is meant to be dark earns nothing for its brightness.
    """

    def __init__(self, settings: Fidelity) -> None:
        super().__init__()
        self._brightness = settings.brightness

    @override
    def loss(self, bench: Bench, light: Light, targets: Tensor) -> Tensor:
        pictures = light.mean
        overlap = bench.pooled(pixel_mean(pictures * targets))
        square = bench.pooled(pixel_mean(pictures.square() + light.variance))
        target_square = bench.pooled(targets.square())
        gain = gains(overlap, square, target_square)
        error = target_square - 2 * gain * overlap + gain.square() * square
        brightness = (1 - darkness(target_square)) * (bench.pooled(pictures) + 1e-9).log()
        return ((error.clamp(min=0) + ERROR_FLOOR).log() - self._brightness * brightness).mean()


@dataclass(frozen=True, kw_only=True)
class Correlation:
    """The root mean square of 1 − PCC under noise, in closed form.

    It lets no channel fall far behind, nor show the ghost of another.

    Attributes:
        darkness: The weight of the light that leaks into a channel where another of its plane is bright.
    """

    kind: Literal["correlation"]
    darkness: float = 0

    def __post_init__(self) -> None:
        check_between(self, "darkness", 0, 100)


class CorrelationObjective(ClosedForm):
    """Half the logarithm of the channels' mean shortfall, (1 − PCC)² + weight × ghosts + darkness × leak.

    A bar is the mean over one channel's pixels. Speckle adds to a picture's spread, so that

        PCC = ⟨I (T − T̄)⟩ / √(⟨S⟩ ⟨(T − T̄)²⟩),    S = mean(I² + V) − Ī².

    A plane that is meant to be dark has nothing to correlate with. In place of the first two terms, its shortfall is
    its ⟨I²⟩ over that of the brightest plane.
    """

    def __init__(self, settings: Correlation) -> None:
        super().__init__()
        self._darkness = settings.darkness

    @override
    def loss(self, bench: Bench, light: Light, targets: Tensor) -> Tensor:
        pictures = light.mean
        pattern = targets - pixel_mean(targets)
        spread = (pixel_mean(pictures.square() + light.variance) - pixel_mean(pictures).square()).clamp(min=0)
        covariance = bench.pooled(pictures * pattern)
        pcc = covariance * (bench.pooled(spread) * bench.pooled(pattern.square()) + 1e-20).rsqrt()
        ghosts = _ghosts(pictures, spread, targets)
        shortfall = (1 - pcc).square() + CROSSTALK_WEIGHT * ghosts

        target_square = bench.pooled(targets.square())
        square = bench.pooled(pictures.square())
        glow = square / (square.gather(1, target_square.argmax(1, keepdim=True)) + 1e-20)
        shortfall = shortfall + darkness(target_square) * (glow - shortfall)
        if self._darkness:
            shortfall = shortfall + self._darkness * _leak(bench, pictures, targets)
        return (shortfall.mean((1, 2, 3)) + 1e-8).log().mean() / 2


def _ghosts(pictures: Tensor, spread: Tensor, targets: Tensor) -> Tensor:
    """Sum the squares of what each picture correlates with the targets, beyond its own target and the tolerance."""
    patterns = metrics.standardised(targets).flatten(2)
    pixels = patterns.shape[2]
    excess = pictures.flatten(2) @ patterns.mT * (spread[..., 0] + 1e-20).rsqrt() - patterns @ patterns.mT
    return (excess / pixels - TOLERATED_CROSSTALK).relu().square().sum(2)[..., None, None]


def _leak(bench: Bench, pictures: Tensor, targets: Tensor) -> Tensor:
    """Give each channel's mean I² where another of its plane is far brighter, over the square of the plane's signal."""
    outshone = (bench.brightest(targets) - targets).square().square()
    signal = bench.pooled(pictures * targets) / (bench.pooled(targets.square()) + 1e-20) + 1e-9
    return pixel_mean(pictures.square() * outshone) / (pixel_mean(outshone) + 1e-6) / signal.square()


@dataclass(frozen=True, kw_only=True)
class Focus:
    """As much light as can be on the targets' bright pixels, shared out as their brightness says."""

    kind: Literal["focus"]


class FocusObjective(ClosedForm):
    """The mean over the channels of weight × log mean(I) − Σ T log C / Σ T, where C is the coherent picture.

    For a given sum of C over the foci, Σ T log C is greatest where C is in proportion to T.
    """

    @override
    def loss(self, bench: Bench, light: Light, targets: Tensor) -> Tensor:
        focused = pixel_mean(targets * (light.coherent + 1e-6).log()) / (pixel_mean(targets) + 1e-20)
        return (STRAY_LIGHT_WEIGHT * (pixel_mean(light.mean) + 1e-9).log() - focused).mean()


@dataclass(frozen=True, kw_only=True)
class Paper:
    """PDSS-Net's loss, through its network of the pillars, with sampled noise.

    Attributes:
        perceptual: The classifier of the perceptual term: 'vgg16', 'resnet18', a file of weights, or 'none'.
        alpha: The weight of PCC. The rest of one weighs MS-SSIM.
        dnn_steps: The steps in which the network of the pillars learns the library.
    """

    kind: Literal["paper"]
    perceptual: str
    alpha: float = 0.8
    dnn_steps: int = 4000

    def __post_init__(self) -> None:
        check_positive(self, "dnn_steps")
        check_between(self, "alpha", 0, 1)


class PaperObjective(HologramObjective):
    """Equation 4 of the paper that `pdss` cites, on pictures with their best brightness gains.

        α (1 − PCC) + (1 − α) (1 − MS-SSIM) + γ (1 − PSNR / 50 dB) + η × perceptual loss

    By now `settings.perceptual` must be a file of weights, or 'none'.
    """

    def __init__(self, settings: Paper, optics: Optics, device: torch.device) -> None:
        super().__init__()
        self._settings = settings
        self.atoms = AtomNetwork(optics).to(device)
        self._perceptual = None if settings.perceptual == "none" else Perceptual(settings.perceptual, device)

    @override
    def prepare(self, seed: int) -> None:
        self.atoms.fit(self._settings.dnn_steps, seed)

    @override
    def forward(self, bench: Bench, sizes: Tensor, targets: Tensor, seeds: list[int]) -> Tensor:
        generators = [torch.Generator(bench.device).manual_seed(seed) for seed in seeds]
        errors = [torch.randn(sizes.shape[1:], generator=generator, device=bench.device) for generator in generators]
        made = sizes + bench.optics.fabrication.noise * torch.stack(errors)
        pictures = bench.exposed(power(bench.forth(self.atoms(made))), targets)
        alpha = self._settings.alpha
        loss = (
            alpha * (1 - metrics.pcc(pictures, targets))
            + (1 - alpha) * (1 - metrics.ms_ssim(pictures, targets))
            + PSNR_WEIGHT * (1 - metrics.psnr(pictures, targets) / FULL_PSNR)
        ).mean()
        if self._perceptual is None:
            return loss
        return loss + PERCEPTUAL_WEIGHT * self._perceptual(pictures, targets)


@dataclass(frozen=True, kw_only=True)
class Function:
    """A loss that a user has written in torch.

    Attributes:
        function: Its `module:name`. It is called with the mean pictures under noise and the targets, both over
            (batch, channel, y, x), and returns one number.
    """

    kind: Literal["function"]
    function: str


class FunctionObjective(ClosedForm):
    """A user's function of the mean pictures and the targets, whose result is checked."""

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self._function = function

    @override
    def loss(self, bench: Bench, light: Light, targets: Tensor) -> Tensor:
        loss = self._function(light.mean, targets)
        is_number = isinstance(loss, Tensor) and loss.numel() == 1 and loss.is_floating_point()
        if not is_number or loss.requires_grad != light.coherent.requires_grad:
            raise SolveError(
                f"The loss function must return one real number that torch computed from its pictures; "
                f"it returned {repr(loss)[:80]}."
            )
        return loss.reshape(())


# These need nothing but their settings, so a designer's file can hold them.
PlainObjectiveSettings = Fidelity | Correlation | Focus
ObjectiveSettings = Fidelity | Correlation | Focus | Paper | Function


def build_objective(settings: ObjectiveSettings, optics: Optics, device: torch.device) -> HologramObjective:
    """Make the objective that the settings describe. Call its `prepare` before it is minimised."""
    match settings:
        case Fidelity():
            return FidelityObjective(settings)
        case Correlation():
            return CorrelationObjective(settings)
        case Focus():
            return FocusObjective()
        case Paper():
            return PaperObjective(settings, optics, device)
        case Function():
            return FunctionObjective(pkgutil.resolve_name(settings.function))
        case _:
            assert_never(settings)
