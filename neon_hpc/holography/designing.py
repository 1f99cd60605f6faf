"""From a target to a design: a first set of sizes, and whatever iteration is asked for."""

import copy
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from neon_hpc.errors import InputError, SolveError
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.checks import check_between
from neon_hpc.holography.descent import FULL_RATE, descend, first_choice
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.objectives import HologramObjective, PaperObjective
from neon_hpc.holography.pdss import sizes_from_outputs
from neon_hpc.problems.checks import check_positive, check_whole

MAX_STEPS = 10**7
STEPS_FROM_SCRATCH = 200
# After a designer's pass, a few large steps would undo more than they mend. So the usual rate grows as this power of
# the number of steps, and is the full one from so many on.
RATE_EXPONENT = 0.7
STEPS_FOR_FULL_RATE = 400
FINE_TUNING_RATE = 5e-4
FINE_TUNING_WARM_UP_STEPS = 10


@dataclass(frozen=True, kw_only=True)
class Method:
    """How much work goes into one design.

    Attributes:
        fine_tune: The steps that first train a copy of the designer on the one target.
        refine: The steps of descent that then move the sizes. None is 0 with a designer, and 200 without.
        rate: The rate of that descent. None chooses one that suits the steps.
        gather: From 0 to 1, how far a first choice of pillars, made without a designer, lights the picture's bright
            parts from the whole aperture.
    """

    fine_tune: int = 0
    refine: int | None = None
    rate: float | None = None
    gather: float = 0

    def __post_init__(self) -> None:
        check_whole(self, "fine_tune", 0, MAX_STEPS)
        check_whole(self, "refine", 0, MAX_STEPS)
        check_positive(self, "rate")
        check_between(self, "gather", 0, 1)

    def spelt_out(self, *, has_designer: bool) -> "Method":
        """Give the same method, with the usual steps and rate in place of None. No steps need no rate."""
        usual_steps = 0 if has_designer else STEPS_FROM_SCRATCH
        steps = usual_steps if self.refine is None else self.refine
        if not steps:
            return replace(self, refine=steps, rate=None)
        gentleness = min(1, (steps / STEPS_FOR_FULL_RATE) ** RATE_EXPONENT) if has_designer else 1
        return replace(self, refine=steps, rate=self.rate or FULL_RATE * gentleness)


@torch.no_grad()
def design(
    bench: Bench,
    targets: Tensor,
    designer: Designer | None,
    objective: HologramObjective,
    method: Method,
    seed: int = 0,
    fuller: tuple[Bench, Tensor] | None = None,
) -> Tensor:
    """Find the sizes of pillars that show the targets.

    Args:
        bench: The optics.
        targets: The wanted pictures, over (batch, channel, y, x).
        designer: The network that gives the first sizes. Without one, they are chosen from the library.
        objective: What fine-tuning and descent minimise.
        method: How many steps each of them takes.
        seed: The seed of whatever is drawn at random.
        fuller: The bench and targets of the same design seen through more channels, for descent to go by.

    Returns:
        Sizes over (batch, y, x, 2), in µm. They lie within the fabrication's range, and not yet on its grid.

    Raises:
        InputError: If the designer was trained for other optics.
        SolveError: If the sizes stop being numbers.
    """
    sizes = _first_sizes(bench, targets, designer, objective, method, seed)
    method = method.spelt_out(has_designer=designer is not None)
    if method.refine and method.rate:
        bench, targets = fuller or (bench, targets)
        sizes = descend(bench, targets, objective, sizes, method.refine, method.rate, seed)
    if not sizes.isfinite().all():
        raise SolveError("The sizes stopped being numbers. Check the loss function, or lower the rate.")
    return sizes


def _first_sizes(
    bench: Bench, targets: Tensor, designer: Designer | None, objective: HologramObjective, method: Method, seed: int
) -> Tensor:
    if designer:
        if difference := designer.optics.difference_from(bench.optics):
            raise InputError(f"This designer was trained for other optics: {difference}.")
        if designer.optics.coupling and not bench.optics.coupling:
            raise InputError("This designer was trained with a model of the coupling, and the bench has none.")
        network = designer.network
        if method.fine_tune:
            network = _fine_tuned(network, bench, targets, objective, method.fine_tune, seed)
        return network(bench, targets)
    if isinstance(objective, PaperObjective):  # the paper's baseline has no first guess
        noise = torch.randn(len(targets), *bench.shape, 2, generator=torch.Generator().manual_seed(seed))
        return sizes_from_outputs(noise.to(bench.device), bench.optics.fabrication)
    return first_choice(bench, targets, method.gather)


@torch.enable_grad()
def _fine_tuned(
    network: nn.Module, bench: Bench, targets: Tensor, objective: HologramObjective, steps: int, seed: int
) -> nn.Module:
    """Train a copy of the network on these targets alone. The rate falls to nothing over the second half."""
    network = copy.deepcopy(network).requires_grad_()
    adam = torch.optim.Adam(network.parameters(), fused=True)
    for step in range(steps):
        pace = min((step + 1) / FINE_TUNING_WARM_UP_STEPS, 1, 2 - 2 * step / steps)
        adam.param_groups[0]["lr"] = FINE_TUNING_RATE * pace
        seeds = [seed * steps + step] * len(targets)
        objective(bench, network(bench, targets), targets, seeds).backward()
        adam.step()
        adam.zero_grad()
    return network
