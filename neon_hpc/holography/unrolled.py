"""Our designer. Each stage propagates, sends the error back, and lets a small network move each pillar.

Propagation does all the long-range work, so a network that was trained on small pictures designs large ones.
"""

import itertools
import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from neon_hpc.errors import InputError
from neon_hpc.holography.first_guess import wanted_fields
from neon_hpc.holography.optics import Bench, Optics, power, weighted
from neon_hpc.holography.propagation import Shape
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
CPU_PILLARS = 16_384  # at a time, so that the hidden layers stay in the cache
RECOMPUTE_PIXELS = 1_000_000  # from here on, training keeps no stage's inner values
BLACK = 1e-4  # added to every target, so that a black one has a brightness to scale by


@dataclass(frozen=True, kw_only=True)
class UnrolledSettings:
    """`gather` suits small, bright shapes: see `wanted_fields`."""

    kind: Literal["unrolled"] = "unrolled"
    stages: int = 8
    width: int = 64
    layers: int = 3
    gather: float = 0

    def __post_init__(self) -> None:
        check_whole(self, "stages", 1, 100)
        check_whole(self, "width", 1, 1024)
        check_whole(self, "layers", 1, 10)
        if not 0 <= self.gather <= 1:
            raise InputError(f"gather must lie between 0 and 1; got {self.gather:g}.", ("gather",))


def _dither(shape: Shape, device: torch.device, count: int) -> Tensor:
    """Fine patterns that let neighbours under one smooth picture differ, and so throw light out of it."""
    y, x = (torch.arange(side, dtype=torch.float64, device=device) for side in shape)
    patterns = torch.zeros(count, 1, *shape, dtype=network_dtype(device), device=device)
    for pattern, (along_x, along_y, offset) in zip(patterns, DITHER_WAVES, strict=False):
        turns = (along_x * x - offset).frac().float() + (along_y * y).frac().float()[:, None]
        pattern[0] = (2 * math.pi * turns).cos()
    return patterns


def _hidden(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if values.is_cuda and not torch.is_grad_enabled():
        return torch._addmm_activation(bias, values, weight.T)  # one pass over memory for both; it has no gradient
    return torch.addmm(bias, values, weight.T).relu_()


@dataclass(frozen=True)
class _Given:
    """What all stages share. The targets have a mean of one, and `square` is their mean square."""

    bench: Bench
    targets: Tensor
    square: Tensor
    dark: Tensor
    dither: Tensor


class _UnrolledStep(nn.Module):
    def __init__(self, inputs: int, outputs: int, optics: Optics, settings: UnrolledSettings) -> None:
        super().__init__()
        widths = [inputs, *[settings.width] * settings.layers, outputs]
        self.layers: Any = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))
        self.summary = nn.Linear(len(optics.sources) + 3 * len(optics.planes), settings.width, bias=False)
        self.feedback = nn.Parameter(torch.zeros(7, len(optics.planes)))
        for weight in self.layers[-1].parameters():
            weight.detach().mul_(0.1)

    def forward(self, features: list[Tensor], summary: Tensor) -> Tensor:
        """From features (…, batch, y, x), and a few numbers about each whole picture, to the change of the state."""
        dtype, shape = features[0].dtype, features[0].shape[1:]
        (first, own), *middle, last = [(layer.weight.to(dtype), layer.bias.to(dtype)) for layer in self.layers]
        biases, changes = own + self.summary(summary).to(dtype), []
        at_once = shape.numel() if own.is_cuda else CPU_PILLARS
        for parts in zip(*(part.flatten(2).split(at_once, 2) for part in features), strict=True):
            values = torch.cat(parts).flatten(1).T
            if len(biases) == 1:
                values = _hidden(values, first, biases[0])
            else:
                values = ((values @ first.T).unflatten(0, (len(biases), -1)) + biases[:, None]).relu_().flatten(0, 1)
            for weight, bias in middle:
                values = _hidden(values, weight, bias)
            changes.append((last[0] @ values.T + last[1][:, None]).unflatten(1, (len(biases), -1)))
        return (torch.cat(changes, 2) if len(changes) > 1 else changes[0]).unflatten(2, shape[1:])


class Unrolled(nn.Module):
    """Its arrays have the features first, so that joining them is one plain copy."""

    plane_of_channel: Tensor
    leaders: Tensor

    def __init__(self, optics: Optics, settings: UnrolledSettings) -> None:
        super().__init__()
        sources = len(optics.sources)
        # Widths are multiples of eight, which matrix units need.
        self._gather, self._state = settings.gather, 8 if sources <= 3 else 16
        self._dithers = len(DITHER_WAVES) + -(6 * sources + len(DITHER_WAVES)) % 8
        self.register_buffer("plane_of_channel", torch.tensor(optics.plane_of_channel))
        self.register_buffer("leaders", torch.tensor([members[0] for members in optics.planes]))
        inputs = 6 * sources + self._dithers + self._state
        self.stages: Any = nn.ModuleList(
            _UnrolledStep(inputs, self._state, optics, settings) for _ in range(settings.stages)
        )

    def forward(self, bench: Bench, targets: Tensor) -> Tensor:
        targets = targets + BLACK
        targets = targets / bench.pooled(targets)
        given = _Given(
            bench,
            targets,
            bench.pooled(targets.square()),
            (-targets).exp(),
            _dither(bench.shape, bench.device, self._dithers).expand(-1, len(targets), -1, -1),
        )
        state = targets.new_zeros(self._state, len(targets), *bench.shape)
        carried: tuple[Tensor, Tensor | None, Tensor] = (state, None, targets.new_zeros(()))
        recompute = torch.is_grad_enabled() and targets[:, 0].numel() >= RECOMPUTE_PIXELS
        step = partial(checkpoint, self._step, use_reentrant=False) if recompute else self._step
        for stage in self.stages:
            carried = step(stage, given, *carried)
        return _sizes(bench, carried[0])

    def _step(
        self, stage: _UnrolledStep, given: _Given, state: Tensor, earlier: Tensor | None, misfit: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        bench, dtype = given.bench, given.dither.dtype
        if earlier is None:
            error, progress = wanted_fields(bench, given.targets, self._gather), [0 * given.square] * 2
            known = [given.dither.new_zeros(4 * error.shape[1], *state.shape[1:])]
        else:
            jones, variance = bench.moments(_sizes(bench, state))
            error, misfit, progress = self._error(stage, given, jones, variance, misfit)
            known = [jones.movedim(-1, 0).to(dtype) * 2, earlier]
        parts = torch.view_as_real(error)
        size = (torch.linalg.vector_norm(parts.flatten(2), dim=2).square() / math.prod(bench.shape) + 1e-12).sqrt()
        error = (parts / size[..., None, None, None]).permute(1, 4, 0, 2, 3)
        error = error.to(dtype, memory_format=torch.contiguous_format).flatten(0, 1)
        wholes = [*progress, (given.square - 0.98).log() / 2 + 0.5]
        summary = torch.cat([size.log() + 1, *(part.flatten(1)[:, self.leaders] for part in wholes)], 1)
        return state + stage([error, *known, given.dither, state.to(dtype)], summary), error, misfit

    def _error(
        self, stage: _UnrolledStep, given: _Given, jones: Tensor, variance: Tensor, earlier: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """How the pillars' fields should change; by how much of itself each pixel's field should; and how far it is."""
        bench, targets = given.bench, given.targets
        exposure, floor, linear, memory, darkness, weight, urgency = stage.feedback[
            :, self.plane_of_channel, None, None
        ]
        fields = bench.forth(jones)
        pictures = power(fields).addcmul(bench.reach, variance)
        light = bench.pooled(pictures) + 1e-9
        pictures = pictures / light
        square, overlap = bench.pooled(pictures.square()) + 1e-9, bench.pooled(pictures * targets) + 1e-9
        unexplained = ((1 - overlap.square() / (square * given.square)).abs() + 1e-3).log()
        floor = 0.03 * (2 * floor).exp()
        wanted, pictures = floor.addcmul(targets, square / overlap * (0.2 * exposure).exp()), pictures + floor
        misfit = ((wanted / pictures).sqrt() - 1).addcmul(wanted - pictures, 0.1 * linear)
        misfit = misfit.addcmul(misfit * given.dark, -(3 * darkness).sigmoid()).addcmul(earlier, memory)
        error = bench.back(weighted(fields, misfit * (light.rsqrt() * (2 * weight + urgency * unexplained).exp())))
        return error, misfit, [light.log() + 1, unexplained / 2 + 1]


def _sizes(bench: Bench, state: Tensor) -> Tensor:
    return bench.optics.fabrication.from_latent(state[:2] - 0.3).movedim(0, -1)
