"""Training a designer. One loop serves one process, and each of several that torch.distributed has joined."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, distributed

from neon_hpc.errors import InputError, SolveError
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.designer import Designer, NetworkSettings, build_network
from neon_hpc.holography.fields import pixel_mean
from neon_hpc.holography.leaving import by_library, with_coupling
from neon_hpc.holography.objectives import Fidelity, ObjectiveSettings, PlainObjectiveSettings, build_objective
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.point_response import Shape
from neon_hpc.holography.replay import Replay
from neon_hpc.holography.scores import fabricated, likeness, pictures_of
from neon_hpc.holography.targets import Targets, check_size
from neon_hpc.holography.unrolled import UnrolledSettings
from neon_hpc.networks.seeding import seeded
from neon_hpc.networks.training import add_up, moments, prefixed, rank_and_workers, restore_moments, section
from neon_hpc.problems.checks import check_positive, check_whole

RATES = {"unrolled": 6e-3, "pdss": 1.5e-3}
WARM_UP_STEPS = 20
MAX_GRADIENT_NORM = 1.0
NARROWEST_MUON_MATRIX = 8
OTHER_SIZES_EVERY = 4  # steps
# A larger batch is worked through in parts. A CPU takes one picture at a time, as a worker of its own would.
PIXELS_A_PASS = {"cpu": 1, "cuda": 900_000}
CACHE_BYTES = {"cpu": 1e9, "cuda": 4e9}
VALIDATION_SCORES = ("psnr", "pcc", "efficiency")
# One seed gives a random stream for the order of each pass over the targets, and one for how each sample is cut.
ORDER_STREAM = 0
CUT_STREAM = 1


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a designer is trained.

    Attributes:
        network: The kind and size of its network.
        objective: What training minimises.
        size: The width and height of the designs that it is for, in pillars.
        patch: The width and height of smaller pictures to train on, at depths that shrink alike.
        crop: Whether a patch is a part of a picture, and not the whole picture made smaller.
        other_sizes: Multiples of `size` that it is to serve too. Every fourth step stands for a picture of one of them.
        steps: The number of steps.
        batch: The pictures in one step, counted over all workers.
        rate: The greatest learning rate. None is the usual one for the kind of network.
        seed: The seed of the first weights, of the order of the pictures, and of any sampled noise.
    """

    network: NetworkSettings = UnrolledSettings()
    objective: ObjectiveSettings = Fidelity()
    size: tuple[int, int]
    patch: tuple[int, int] | None = None
    crop: bool = False
    other_sizes: list[float] = field(default_factory=list)
    steps: int = 2000
    batch: int = 2
    rate: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_positive(self, "rate")
        check_whole(self, "steps", 1, 10**9)
        check_whole(self, "batch", 1, 65_536)
        check_whole(self, "seed", 0, 2**31)
        check_size(*self.size)
        if self.patch:
            check_size(*self.patch, key="patch")
            if self.patch[0] > self.size[0] or self.patch[1] > self.size[1]:
                raise InputError("A patch cannot be larger than the size.", ("patch",))
        if not all(1e-3 < multiple < 1e3 for multiple in self.other_sizes):
            raise InputError("Each is a multiple of the size, such as 0.5 or 2.", ("other_sizes",))

    def without_usual_values(self) -> "Training":
        """Give the same training, with None for a rate or a patch that is written out as what None stands for."""
        patch = None if self.patch == self.size else self.patch
        rate = None if self.rate == RATES[self.network.kind] else self.rate
        return replace(self, rate=rate, patch=patch, crop=self.crop and patch is not None)

    @property
    def shape(self) -> Shape:
        """The rows and columns of the pictures that are trained on."""
        columns, rows = self.patch or self.size
        return rows, columns

    @property
    def scale(self) -> float:
        """The factor by which those pictures, and so their depths, are smaller than the designs."""
        return (self.shape[0] * self.shape[1] / (self.size[0] * self.size[1])) ** 0.5

    def rate_at(self, step: int) -> float:
        """Give the learning rate, which warms up, holds until halfway, and then falls to nothing."""
        rate = self.rate or RATES[self.network.kind]
        return rate * min(1, (step + 1) / WARM_UP_STEPS) * min(1, 2 - 2 * step / self.steps)

    def size_multiple_at(self, step: int) -> float:
        """Give the multiple of `size` that a step stands for. The `other_sizes` take their turns."""
        turn, steps_since = divmod(step + 1, OTHER_SIZES_EVERY)
        if steps_since or not self.other_sizes:
            return 1
        return self.other_sizes[turn % len(self.other_sizes)]


class _TrainingPictures:
    """Targets at the training's size. What a sample is follows from the seed and its number alone."""

    def __init__(self, targets: Targets, settings: Training, device: torch.device) -> None:
        self._targets = targets
        self._settings = settings
        self._device = device
        self._cache: dict[int, Tensor] = {}

    def sample(self, number: int) -> Tensor:
        """Give the picture that training sees as the one with this number. Each pass has a new order."""
        seed = self._settings.seed
        epoch, place = divmod(number, self._targets.count)
        order = np.random.default_rng([seed, ORDER_STREAM, epoch]).permutation(self._targets.count)
        random = np.random.default_rng([seed, CUT_STREAM, number])
        mirrored = [axis for axis in (1, 2) if self._targets.has_no_right_way_up and random.random() < 0.5]
        return self._cut(self._cached(int(order[place])), random).flip(mirrored).float()

    def fixed(self, index: int) -> Tensor:
        """Give one of the targets as it always is in a validation."""
        return self._cut(self._whole(index), np.random.default_rng(index))

    def _cached(self, index: int) -> Tensor:
        """Give a whole picture in half precision, whether or not there is room to keep it."""
        if index in self._cache:
            return self._cache[index]
        picture = self._whole(index).half()
        if len(self._cache) * picture.nbytes < CACHE_BYTES[self._device.type]:
            self._cache[index] = picture
        return picture

    def _whole(self, index: int) -> Tensor:
        columns, rows = self._settings.size
        shape = (rows, columns) if self._settings.crop else self._settings.shape
        return self._targets.picture(index, shape, self._device)

    def _cut(self, picture: Tensor, random: np.random.Generator) -> Tensor:
        for axis, side in enumerate(self._settings.shape, 1):
            picture = picture.narrow(axis, int(random.integers(picture.shape[axis] - side + 1)), side)
        return picture


def _optimisers(weights: list[torch.nn.Parameter]) -> list[torch.optim.Optimizer]:
    """Make Adam, and Muon for the matrices of dense layers, which it trains faster."""
    matrices = []
    others = []
    for weight in weights:
        if weight.ndim == 2 and min(weight.shape) >= NARROWEST_MUON_MATRIX:
            matrices.append(weight)
        else:
            others.append(weight)
    adam = torch.optim.Adam(others, betas=(0.9, 0.98), fused=True)
    if not matrices:
        return [adam]
    return [adam, torch.optim.Muon(matrices, weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw")]


class DesignerTrainer:
    """One worker's part in the training of a designer.

    What a step sees follows from the seed and the step's number alone, so neither a restart nor the number of workers
    changes it. All workers must call `step` and `validate` together.

    Args:
        optics: The pillars and channels to train for.
        settings: How to train.
        targets: The pictures to train on.
        device: Where to compute.
        start: A designer with the same kind of network, whose weights to start from. By default they are random.

    Attributes:
        designer: The designer, as far as it is trained.
        objective: What is minimised.
        steps_done: The steps so far, with those of a restored state.
        rank: This worker's number, from 0.
    """

    def __init__(
        self, optics: Optics, settings: Training, targets: Targets, device: torch.device, start: Designer | None = None
    ) -> None:
        self.settings = settings
        self.steps_done = 0
        self.rank, self._workers = rank_and_workers()
        self._device = device
        self._pictures = _TrainingPictures(targets, settings, device)
        with seeded(settings.seed):
            network = build_network(optics, settings.network).to(device)
            self.objective = build_objective(settings.objective, optics, device)
        if start:
            network.load_state_dict(start.network.state_dict())
        refines_by = settings.objective if isinstance(settings.objective, PlainObjectiveSettings) else Fidelity()
        self.designer = Designer(optics, settings.network, network, refines_by)
        self._weights = list(network.parameters())
        self._optimisers = _optimisers(self._weights)
        self._benches: dict[float, Bench] = {}
        self._replays: dict[tuple[Bench, int], Replay] = {}
        self._losses = torch.zeros(2, dtype=torch.float64, device=device)  # their sum and count, since last asked for

    def step(self) -> None:
        """Take one step, on this worker's share of the batch and the gradients of all."""
        if self.steps_done == 0:
            self._prepare_objective()
        loss = self._add_gradients()
        add_up([loss, *(weight.grad for weight in self._weights if weight.grad is not None)])
        torch.nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = self.settings.rate_at(self.steps_done)
            optimiser.step()
            optimiser.zero_grad(set_to_none=False)  # a replay adds to the same tensors
        self._losses += torch.cat([loss, torch.ones_like(loss)])
        self.steps_done += 1

    def take_loss(self) -> float:
        """Give the mean loss of the steps since it was last taken, or raise a SolveError if training has diverged."""
        self._check_finite()
        total, count = self._losses
        loss = float(total / count)
        self._losses.zero_()
        return loss

    @torch.no_grad()
    def validate(self, targets: Targets) -> dict[str, float]:
        """Give the mean `VALIDATION_SCORES` at the training's size, with sampled noise and any coupling's model."""
        bench = self._bench(1)
        validation = _TrainingPictures(targets, self.settings, self._device)
        total = torch.zeros(len(VALIDATION_SCORES), dtype=torch.float64, device=self._device)
        for index in range(self.rank, targets.count, self._workers):
            target = validation.fixed(index)[None]
            made = fabricated(bench, self.designer.network(bench, target), index)
            maps = with_coupling(bench, made, 0, index)(made) if bench.optics.coupling else by_library(bench, made)
            pictures = pictures_of(bench, maps)
            scores = likeness(bench, pictures, target) | {"efficiency": pixel_mean(pictures)}
            total += torch.stack([scores[name].mean() for name in VALIDATION_SCORES])
        add_up([total])
        return dict(zip(VALIDATION_SCORES, (total / targets.count).tolist(), strict=True))

    def state(self) -> dict[str, Tensor]:
        """Give all that going on needs, as safetensors takes it, or raise a SolveError if training has diverged."""
        self._check_finite()
        return (
            {"steps_done": torch.tensor(self.steps_done), "losses": self._losses.cpu()}
            | prefixed(self.designer.network.state_dict(), "network.")
            | prefixed(self.objective.state_dict(), "objective.")
            | prefixed(moments(self._optimisers), "moments.")
        )

    def restore(self, state: dict[str, Tensor]) -> None:
        """Go on from a `state` of a trainer with the same settings."""
        self.steps_done = int(state["steps_done"])
        self._losses = state["losses"].to(self._device, copy=True)
        self.designer.network.load_state_dict(section(state, "network."))
        self.objective.load_state_dict(section(state, "objective."))
        restore_moments(self._optimisers, section(state, "moments."))

    def _prepare_objective(self) -> None:
        """Let the objective learn what it needs, and give every worker the first one's result."""
        self.objective.prepare(self.settings.seed)
        if self._workers > 1:
            for value in self.objective.state_dict().values():
                distributed.broadcast(value, 0)

    def _bench(self, size_multiple: float) -> Bench:
        """Give the bench on which a training picture stands for a design of this multiple of the size."""
        if size_multiple not in self._benches:
            scale = self.settings.scale / size_multiple
            self._benches[size_multiple] = Bench(self.designer.optics, self.settings.shape, self._device, scale=scale)
        return self._benches[size_multiple]

    def _add_gradients(self) -> Tensor:
        """Work through this worker's share of the step's batch, and give its share of the loss."""
        settings = self.settings
        bench = self._bench(settings.size_multiple_at(self.steps_done))
        batch_start = self.steps_done * settings.batch
        numbers = range(batch_start + self.rank, batch_start + settings.batch, self._workers)
        pixels = bench.shape[0] * bench.shape[1]
        at_once = max(PIXELS_A_PASS[self._device.type] // pixels, 1)
        loss = torch.zeros(1, device=self._device)
        for first in range(0, len(numbers), at_once):
            part = numbers[first : first + at_once]
            targets = torch.stack([self._pictures.sample(number) for number in part])
            seeds = [(settings.seed << 32) + number for number in part]
            learn: Callable[[Tensor], Tensor] = partial(self._learn, bench, seeds)
            if self._gains_by_replay(pixels):
                learn = self._replays.setdefault((bench, len(part)), Replay(learn))
            loss += learn(targets)
        return loss

    def _gains_by_replay(self, pixels: int) -> bool:
        """Say whether a pass is many small GPU kernels that are the same every time, and use no seeds."""
        is_plain = self.settings.network.kind == "unrolled" and isinstance(
            self.settings.objective, PlainObjectiveSettings
        )
        is_plain = is_plain and not self.designer.optics.coupling  # whose tables have never been tried in a graph
        return is_plain and self._device.type == "cuda" and pixels < PIXELS_A_PASS["cuda"]

    def _learn(self, bench: Bench, seeds: list[int], targets: Tensor) -> Tensor:
        """Add these targets' share to the gradients, and give their share of the loss."""
        sizes = self.designer.network(bench, targets)
        loss = self.objective(bench, sizes, targets, seeds) * len(targets) / self.settings.batch
        loss.backward()
        return loss.detach()

    def _check_finite(self) -> None:
        if not all(value.isfinite().all() for value in (self._losses, *self._weights)):
            raise SolveError(f"The loss stopped being a number before step {self.steps_done}. Lower the rate.")
