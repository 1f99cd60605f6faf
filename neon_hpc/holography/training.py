"""Training a designer. One loop serves one process, and each of several that torch.distributed has joined."""

from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, distributed

from neon_hpc.errors import InputError, SolveError
from neon_hpc.holography.designer import Designer, NetworkSettings, build_network
from neon_hpc.holography.objectives import Fidelity, Function, ObjectiveSettings, Paper, build_objective
from neon_hpc.holography.optics import Bench, Optics, mean
from neon_hpc.holography.propagation import Shape
from neon_hpc.holography.replay import Replay
from neon_hpc.holography.scores import fabricated, likeness
from neon_hpc.holography.targets import Targets, check_size
from neon_hpc.holography.unrolled import UnrolledSettings
from neon_hpc.networks.training import add_up, moments, prefixed, rank_and_workers, restore_moments, section
from neon_hpc.problems.checks import check_positive, check_whole

RATES = {"unrolled": 6e-3, "pdss": 1.5e-3}
WARM_UP_STEPS = 20
OTHER_SIZES_EVERY = 4  # steps
# A larger batch is worked through in parts. A CPU takes one picture at a time, as a worker of its own would.
PIXELS_A_PASS = {"cpu": 1, "cuda": 900_000}
CACHE_BYTES = {"cpu": 1e9, "cuda": 4e9}
VALIDATION_SCORES = ("psnr", "pcc", "efficiency")


@dataclass(frozen=True, kw_only=True)
class Training:
    """`size` is the designs' width and height. With `patch`, training uses pictures of that size, at depths that
    shrink alike: whole ones made smaller or, with `crop`, parts of them. `batch` counts over all workers.

    Every fourth step stands for a picture of one of the `other_sizes`, which are multiples of `size`.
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
        for key in ("size", "patch"):
            columns, rows = getattr(self, key) or self.size
            check_size(columns, rows, key)
        if self.patch and (self.patch[0] > self.size[0] or self.patch[1] > self.size[1]):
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
        columns, rows = self.patch or self.size
        return rows, columns

    @property
    def scale(self) -> float:
        return (self.shape[0] * self.shape[1] / (self.size[0] * self.size[1])) ** 0.5


def _optimisers(weights: list[torch.nn.Parameter]) -> list[torch.optim.Optimizer]:
    """Muon for the matrices of dense layers, which it trains faster, and Adam for the rest."""
    matrices = {weight: None for weight in weights if weight.ndim == 2 and min(weight.shape) >= 8}
    adam = torch.optim.Adam([weight for weight in weights if weight not in matrices], betas=(0.9, 0.98), fused=True)
    if not matrices:
        return [adam]
    return [adam, torch.optim.Muon(list(matrices), weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw")]


class DesignerTrainer:
    """What a step sees follows from the seed and the step's number alone, so neither a restart nor the number of
    workers changes it.
    """

    def __init__(self, optics: Optics, settings: Training, targets: Targets, device: torch.device) -> None:
        self.settings, self.steps_done, self._targets, self._device = settings, 0, targets, device
        self.rank, self._workers = rank_and_workers()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(settings.seed)
            network = build_network(optics, settings.network).to(device)
            self.objective = build_objective(settings.objective, optics, device)
        refines_by = Fidelity() if isinstance(settings.objective, Paper | Function) else settings.objective
        self.designer = Designer(optics, settings.network, network, refines_by)
        self._weights = list(self.designer.network.parameters())
        self._optimisers = _optimisers(self._weights)
        self._bench = cache(lambda multiple: Bench(optics, settings.shape, device, scale=settings.scale / multiple))
        self._replays: dict[tuple[Bench, int], Replay] = {}
        self._cache: dict[int, Tensor] = {}
        self._losses = torch.zeros(2, dtype=torch.float64, device=device)  # their sum and count, since last asked for

    def step(self) -> None:
        settings, step = self.settings, self.steps_done
        if step == 0:
            self.objective.prepare(settings.seed)
            for value in self.objective.state_dict().values() if self._workers > 1 else ():
                distributed.broadcast(value, 0)
        turn, phase = divmod(step + 1, OTHER_SIZES_EVERY)
        others = settings.other_sizes
        bench = self._bench(others[turn % len(others)] if others and not phase else 1)
        numbers = range(step * settings.batch + self.rank, (step + 1) * settings.batch, self._workers)
        pixels = bench.shape[0] * bench.shape[1]
        at_once = max(PIXELS_A_PASS[self._device.type] // pixels, 1)
        is_plain = settings.network.kind == "unrolled" and not isinstance(settings.objective, Paper | Function)
        is_launch_bound = is_plain and self._device.type == "cuda" and pixels < PIXELS_A_PASS["cuda"]
        total = torch.zeros(1, device=self._device)
        for first in range(0, len(numbers), at_once):
            part = numbers[first : first + at_once]
            targets, seeds = torch.stack(list(map(self._sample, part))), [(settings.seed << 32) + n for n in part]
            learn = partial(self._learn, bench, seeds)
            if is_launch_bound:
                learn = self._replays.setdefault((bench, len(part)), Replay(learn))  # type: ignore[assignment]
            total += learn(targets)
        add_up([total, *(weight.grad for weight in self._weights if weight.grad is not None)])
        torch.nn.utils.clip_grad_norm_(self._weights, 1.0)
        rate = settings.rate or RATES[settings.network.kind]
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = (
                rate * min(1, (step + 1) / WARM_UP_STEPS) * min(1, 2 - 2 * step / settings.steps)
            )
            optimiser.step()
            optimiser.zero_grad(set_to_none=False)  # a replay adds to the same tensors
        self._losses += torch.cat([total, torch.ones_like(total)])
        self.steps_done += 1

    def take_loss(self) -> float:
        """The mean since it was last taken."""
        self._check_finite()
        loss = float(self._losses[0] / self._losses[1])
        self._losses.zero_()
        return loss

    @torch.no_grad()
    def validate(self, targets: Targets) -> dict[str, float]:
        """Mean scores at the training's size, from the solver's table with sampled noise."""
        bench, total = self._bench(1), torch.zeros(len(VALIDATION_SCORES), dtype=torch.float64, device=self._device)
        for index in range(self.rank, targets.count, self._workers):
            target = self._cut(self._whole(targets, index), np.random.default_rng(index))[None]
            pictures = bench.pictures(fabricated(bench, self.designer.network(bench, target), index))
            found = likeness(bench, pictures, target) | {"efficiency": mean(pictures)}
            total += torch.stack([found[name].mean() for name in VALIDATION_SCORES])
        add_up([total])
        return dict(zip(VALIDATION_SCORES, (total / targets.count).tolist(), strict=True))

    def state(self) -> dict[str, Tensor]:
        """All that going on needs."""
        self._check_finite()
        return (
            {"steps_done": torch.tensor(self.steps_done), "losses": self._losses.cpu()}
            | prefixed(self.designer.network.state_dict(), "network.")
            | prefixed(self.objective.state_dict(), "objective.")
            | prefixed(moments(self._optimisers), "moments.")
        )

    def restore(self, state: dict[str, Tensor]) -> None:
        self.steps_done, self._losses = int(state["steps_done"]), state["losses"].to(self._device, copy=True)
        self.designer.network.load_state_dict(section(state, "network."))
        self.objective.load_state_dict(section(state, "objective."))
        restore_moments(self._optimisers, section(state, "moments."))

    def _learn(self, bench: Bench, seeds: list[int], targets: Tensor) -> Tensor:
        """Add these targets' share to the gradients. Gives their share of the loss."""
        loss = (
            self.objective(bench, self.designer.network(bench, targets), targets, seeds)
            * len(targets)
            / self.settings.batch
        )
        loss.backward()
        return loss.detach()

    def _check_finite(self) -> None:
        if not all(value.isfinite().all() for value in (self._losses, *self._weights)):
            raise SolveError(f"The loss stopped being a number before step {self.steps_done}. Lower the rate.")

    def _sample(self, number: int) -> Tensor:
        """Each pass over the targets is in a new order."""
        (epoch, place), seed = divmod(number, self._targets.count), self.settings.seed
        index = int(np.random.default_rng([seed, 0, epoch]).permutation(self._targets.count)[place])
        if (stored := self._cache.get(index)) is None:
            stored = self._whole(self._targets, index).half()
            if len(self._cache) * stored.nbytes < CACHE_BYTES[self._device.type]:
                self._cache[index] = stored
        random = np.random.default_rng([seed, 1, number])
        mirrored = [axis for axis in (1, 2) if self._targets.has_no_right_way_up and random.random() < 0.5]
        return self._cut(stored, random).flip(mirrored).float()

    def _whole(self, targets: Targets, index: int) -> Tensor:
        columns, rows = self.settings.size
        return targets.picture(index, (rows, columns) if self.settings.crop else self.settings.shape, self._device)

    def _cut(self, picture: Tensor, random: np.random.Generator) -> Tensor:
        for axis, side in enumerate(self.settings.shape, 1):
            picture = picture.narrow(axis, int(random.integers(picture.shape[axis] - side + 1)), side)
        return picture
