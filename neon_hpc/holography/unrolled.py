"""Our designer: a few steps of an iterative design, unrolled into a network that learns how to take them.

Each pillar has a state s, whose first two numbers give its sizes. Each stage of the network propagates the present
design, sends the error back, and lets a small perceptron move each pillar. With the propagation A and the targets T,

    U = A ⟨J⟩(s),    I = |U|² + haze         the field and the mean picture under fabrication noise
    m = √(T′ / I′) − 1                       by how much of itself each pixel's field should change
    e = A† (m U)                             how each pillar's field should change for that
    s ← s + perceptron(e, ⟨J⟩, the e before, dither, s; a summary of the whole picture)

where T′ and I′ are T and I at a common brightness, above a floor. With this m, the field (1 + m) U has the target's
amplitude and keeps its phase, and −e is the gradient of the squared error of the amplitudes. Each stage learns
corrections to m, which `_Feedback` lists. The first has no design to propagate, and takes e from `wanted_fields`.

If the optics have a model of the coupling, the last stages propagate its light, and the earlier ones the library's,
which is many times cheaper.

The perceptron sees one pillar at a time. Propagation does all the long-range work, so a network that was trained on
small pictures designs large ones. The bare numbers here scale and centre what the perceptron sees and learns. Trained
weights depend on them, so they cannot change.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from neon_hpc.holography.bench import Bench
from neon_hpc.holography.checks import check_between
from neon_hpc.holography.fields import power, weighted
from neon_hpc.holography.first_guess import wanted_fields
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.point_response import Shape
from neon_hpc.networks.precision import network_dtype
from neon_hpc.problems.checks import check_whole

# Turns for each pixel along x and y, and a start: three chequerboards, and waves that never repeat.
DITHER_WAVES = (
    (0.5, 0, 0),
    (0, 0.5, 0),
    (0.5, 0.5, 0),
    (0.7549, 0.5698, 0),
    (0.7549, 0.5698, 0.25),
    (0.4142, 0.382, 0),
)
FEATURES_A_SOURCE = 6  # the real and imaginary parts of the error, of the Jones element, and of the error before
SUMMARIES_A_PLANE = 3  # the efficiency, the share of the targets that is not yet explained, and the targets' contrast
WIDTH_UNIT = 8  # matrix units need the widths of layers to be multiples of this
LATENT_OFFSET = 0.3  # a state of zero is a pillar a little below the middle of the range
CPU_PILLARS = 16_384  # at a time, so that the hidden layers stay in the cache
RECOMPUTE_PIXELS = 1_000_000  # from here on, training keeps no stage's inner values
COUPLED_STAGES = 2
BLACK = 1e-4  # added to every target, so that a black one has a brightness to scale by


@dataclass(frozen=True, kw_only=True)
class UnrolledSettings:
    """The size of the unrolled network.

    Attributes:
        stages: How many times the pillars are moved. Each stage has weights of its own.
        width: The units in each hidden layer of a stage's perceptron.
        layers: The number of those layers.
        gather: From 0 to 1, how far the first guess lights the picture's bright parts from the whole aperture. It
            suits small, bright shapes.
    """

    kind: Literal["unrolled"] = "unrolled"
    stages: int = 8
    width: int = 64
    layers: int = 3
    gather: float = 0

    def __post_init__(self) -> None:
        check_whole(self, "stages", 1, 100)
        check_whole(self, "width", 1, 1024)
        check_whole(self, "layers", 1, 10)
        check_between(self, "gather", 0, 1)


class _Feedback(NamedTuple):
    """What a stage has learnt of how to weigh each plane's error. Each is over (channel, 1, 1), and starts at zero."""

    exposure: Tensor  # asks for a brighter picture than the one that fits best
    floor: Tensor  # lifts the picture and the target, so that a dark pixel's misfit stays finite
    linear: Tensor  # adds the difference of the intensities to the misfit of the amplitudes
    memory: Tensor  # adds the misfit of the stage before
    darkness: Tensor  # discounts the target's dark pixels
    weight: Tensor  # sets the plane against the others
    urgency: Tensor  # adds to that weight as the plane falls behind


@dataclass(frozen=True)
class _SharedByStages:
    """What no stage changes.

    Attributes:
        bench: The optics.
        targets: The targets, scaled to a mean of one in each plane.
        target_square: Their pooled mean square.
        dark: One where a target is black, falling to zero where it is bright.
        dither: Fine patterns over (pattern, batch, y, x), in the network's precision.
    """

    bench: Bench
    targets: Tensor
    target_square: Tensor
    dark: Tensor
    dither: Tensor


class _PictureError(NamedTuple):
    """What is wrong with a design's pictures."""

    at_pillars: Tensor  # e, complex over (batch, source, y, x)
    misfit: Tensor  # m, over (batch, channel, y, x)
    progress: list[Tensor]  # logarithms of the efficiency and of what is unexplained, each (batch, channel, 1, 1)


class _UnrolledStage(nn.Module):
    """One stage's weights: a perceptron that all pillars share, and the feedback."""

    def __init__(self, inputs: int, outputs: int, optics: Optics, settings: UnrolledSettings) -> None:
        super().__init__()
        widths = [inputs, *[settings.width] * settings.layers, outputs]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))
        summaries = len(optics.sources) + SUMMARIES_A_PLANE * len(optics.planes)
        self.summary = nn.Linear(summaries, settings.width, bias=False)
        self.feedback = nn.Parameter(torch.zeros(len(_Feedback._fields), len(optics.planes)))
        for weight in self.layers[-1].parameters():  # an untrained stage moves the pillars only a little
            weight.detach().mul_(0.1)

    def forward(self, features: list[Tensor], summary: Tensor) -> Tensor:
        """Give the change of the state, from features over (feature, batch, y, x) and a summary of each picture."""
        dtype = features[0].dtype
        batch, rows, columns = features[0].shape[1:]
        layers = [[weights.to(dtype) for weights in layer.parameters()] for layer in self.layers]
        (first_weight, first_bias), *middle_layers, (last_weight, last_bias) = layers
        # The summary is the same for all of a picture's pillars, so it enters as a bias of the first layer.
        biases = first_bias + self.summary(summary).to(dtype)
        at_once = batch * rows * columns if biases.is_cuda else CPU_PILLARS
        changes = []
        for parts in zip(*(feature.flatten(2).split(at_once, 2) for feature in features), strict=True):
            values = _first_layer(torch.cat(parts).flatten(1).T, first_weight, biases)
            for weight, bias in middle_layers:
                values = hidden_layer(values, weight, bias)
            changes.append((last_weight @ values.T + last_bias[:, None]).unflatten(1, (batch, -1)))
        change = torch.cat(changes, 2) if len(changes) > 1 else changes[0]
        return change.unflatten(2, (rows, columns))


def hidden_layer(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Give relu(values × weightᵀ + bias), for values over (pillar, feature)."""
    if values.is_cuda and not torch.is_grad_enabled():
        return torch._addmm_activation(bias, values, weight.T)  # one pass over memory for both; it has no gradient
    return torch.addmm(bias, values, weight.T).relu_()


def _first_layer(values: Tensor, weight: Tensor, biases: Tensor) -> Tensor:
    """Apply a hidden layer in which each picture of the batch has its own bias."""
    if len(biases) == 1:
        return hidden_layer(values, weight, biases[0])
    return ((values @ weight.T).unflatten(0, (len(biases), -1)) + biases[:, None]).relu_().flatten(0, 1)


class Unrolled(nn.Module):
    """The unrolled network for these optics, with random weights.

    Its arrays have the features first, so that joining them is one plain copy.

    Attributes:
        plane_of_channel: Each channel's plane.
        leaders: The first channel of each plane, which stands for it wherever its channels have the same value.
    """

    plane_of_channel: Tensor
    leaders: Tensor

    def __init__(self, optics: Optics, settings: UnrolledSettings) -> None:
        super().__init__()
        self._gather = settings.gather
        source_features = FEATURES_A_SOURCE * len(optics.sources)
        self._state_width = WIDTH_UNIT if len(optics.sources) <= 3 else 2 * WIDTH_UNIT
        blank_patterns = -(source_features + len(DITHER_WAVES)) % WIDTH_UNIT
        self._dither_width = len(DITHER_WAVES) + blank_patterns
        self.register_buffer("plane_of_channel", torch.tensor(optics.plane_of_channel))
        self.register_buffer("leaders", torch.tensor([numbers[0] for numbers in optics.planes]))
        inputs = source_features + self._dither_width + self._state_width
        self.stages = nn.ModuleList(
            _UnrolledStage(inputs, self._state_width, optics, settings) for _ in range(settings.stages)
        )
        self._coupled_stages = list(self.stages)[-COUPLED_STAGES:] if optics.coupling else []

    def forward(self, bench: Bench, targets: Tensor) -> Tensor:
        """Give sizes over (batch, y, x, 2) for targets over (batch, channel, y, x)."""
        targets = targets + BLACK
        targets = targets / bench.pooled(targets)
        shared = _SharedByStages(
            bench=bench,
            targets=targets,
            target_square=bench.pooled(targets.square()),
            dark=(-targets).exp(),
            dither=_dither(bench.shape, bench.device, self._dither_width).expand(-1, len(targets), -1, -1),
        )
        state = targets.new_zeros(self._state_width, len(targets), *bench.shape)
        error = None
        misfit = targets.new_zeros(())
        recompute = torch.is_grad_enabled() and targets[:, 0].numel() >= RECOMPUTE_PIXELS
        for stage in self.stages:
            assert isinstance(stage, _UnrolledStage)
            if recompute:
                state, error, misfit = checkpoint(self._step, stage, shared, state, error, misfit, use_reentrant=False)
            else:
                state, error, misfit = self._step(stage, shared, state, error, misfit)
        return _sizes(bench, state)

    def _step(
        self, stage: _UnrolledStage, shared: _SharedByStages, state: Tensor, earlier: Tensor | None, misfit: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Give the next state, with this stage's error and misfit. `earlier` is the error of the stage before."""
        bench = shared.bench
        dtype = shared.dither.dtype
        if earlier is None:
            error = wanted_fields(bench, shared.targets, self._gather)
            progress = [torch.zeros_like(shared.target_square)] * 2
            known = [shared.dither.new_zeros((FEATURES_A_SOURCE - 2) * error.shape[1], *state.shape[1:])]
        else:
            jones, variance = bench.moments(_sizes(bench, state), by_library=stage not in self._coupled_stages)
            feedback = _Feedback(*stage.feedback[:, self.plane_of_channel, None, None])
            error, misfit, progress = _picture_error(feedback, shared, jones, variance, misfit)
            known = [jones.movedim(-1, 0).to(dtype) * 2, earlier]
        error, error_size = _as_features(error, dtype)
        contrast = (shared.target_square - 0.98).log() / 2 + 0.5
        of_planes = [values.flatten(1)[:, self.leaders] for values in (*progress, contrast)]
        summary = torch.cat([error_size.log() + 1, *of_planes], 1)
        return state + stage([error, *known, shared.dither, state.to(dtype)], summary), error, misfit


def _picture_error(
    feedback: _Feedback, shared: _SharedByStages, jones: Tensor, variance: Tensor, earlier_misfit: Tensor
) -> _PictureError:
    """Propagate the pillars' moments, compare the pictures with the targets, and send the error back."""
    bench = shared.bench
    fields = bench.forth(jones)
    pictures = power(fields).addcmul(bench.reach, variance)
    efficiency = bench.pooled(pictures) + 1e-9
    pictures = pictures / efficiency
    square = bench.pooled(pictures.square()) + 1e-9
    overlap = bench.pooled(pictures * shared.targets) + 1e-9
    log_unexplained = ((1 - overlap.square() / (square * shared.target_square)).abs() + 1e-3).log()

    floor = 0.03 * (2 * feedback.floor).exp()
    wanted = floor.addcmul(shared.targets, square / overlap * (0.2 * feedback.exposure).exp())
    pictures = pictures + floor
    misfit = ((wanted / pictures).sqrt() - 1).addcmul(wanted - pictures, 0.1 * feedback.linear)
    misfit = misfit.addcmul(misfit * shared.dark, -(3 * feedback.darkness).sigmoid())
    misfit = misfit.addcmul(earlier_misfit, feedback.memory)

    plane_weight = efficiency.rsqrt() * (2 * feedback.weight + feedback.urgency * log_unexplained).exp()
    at_pillars = bench.back(weighted(fields, misfit * plane_weight))
    return _PictureError(at_pillars, misfit, [efficiency.log() + 1, log_unexplained / 2 + 1])


def _as_features(error: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Split a complex error into its form, over (2 × source, batch, y, x), and its RMS, over (batch, source)."""
    parts = torch.view_as_real(error)
    pillars = math.prod(error.shape[2:])
    size = (torch.linalg.vector_norm(parts.flatten(2), dim=2).square() / pillars + 1e-12).sqrt()
    form = (parts / size[..., None, None, None]).permute(1, 4, 0, 2, 3)
    return form.to(dtype, memory_format=torch.contiguous_format).flatten(0, 1), size


def _dither(shape: Shape, device: torch.device, count: int) -> Tensor:
    """Give fine patterns that let neighbours under one smooth picture differ, and so throw light out of it."""
    y, x = (torch.arange(side, dtype=torch.float64, device=device) for side in shape)
    patterns = torch.zeros(count, 1, *shape, dtype=network_dtype(device), device=device)
    for pattern, (along_x, along_y, offset) in zip(patterns, DITHER_WAVES, strict=False):
        turns = (along_x * x - offset).frac().float() + (along_y * y).frac().float()[:, None]
        pattern[0] = (2 * math.pi * turns).cos()
    return patterns


def _sizes(bench: Bench, state: Tensor) -> Tensor:
    return bench.optics.fabrication.from_latent(state[:2] - LATENT_OFFSET).movedim(0, -1)
