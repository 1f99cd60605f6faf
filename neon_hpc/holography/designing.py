"""From a target to sizes: a designer's one pass or a first choice of pillars, and then what iteration is asked for."""

import copy
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from neon_hpc.errors import InputError, SolveError
from neon_hpc.holography.descent import FULL_RATE, descend, first_choice
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.objectives import HologramObjective, PaperObjective
from neon_hpc.holography.optics import Bench
from neon_hpc.problems.checks import check_positive, check_whole

STEPS_FROM_SCRATCH = 200
RATE_OF_FINE_TUNING = 5e-4


@dataclass(frozen=True, kw_only=True)
class Method:
    """`fine_tune` steps train a copy of the designer on the one target. Then `refine` steps move the sizes."""

    fine_tune: int = 0
    refine: int | None = None
    rate: float | None = None
    gather: float = 0

    def __post_init__(self) -> None:
        check_whole(self, "fine_tune", 0, 10**7)
        check_whole(self, "refine", 0, 10**7)
        check_positive(self, "rate")
        if not 0 <= self.gather <= 1:
            raise InputError(f"gather must lie between 0 and 1; got {self.gather:g}.", ("gather",))

    def spelt_out(self, *, has_designer: bool) -> "Method":
        """Give the same method, with the usual steps and rate in place of None. No steps need no rate."""
        usual_steps = 0 if has_designer else STEPS_FROM_SCRATCH
        steps = usual_steps if self.refine is None else self.refine
        # After a designer's pass, a few large steps would undo more than they mend.
        usual_rate = FULL_RATE * min(1, (steps / 400) ** 0.7) if has_designer else FULL_RATE
        return replace(self, refine=steps, rate=(self.rate or usual_rate) if steps else None)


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
    """`fuller` is the same design seen through more channels, for descent to go by."""
    if designer:
        if difference := designer.optics.difference_from(bench.optics):
            raise InputError(f"This designer was trained for other optics: {difference}.")
        network = (
            _fine_tuned(designer, bench, targets, objective, method.fine_tune, seed)
            if method.fine_tune
            else designer.network
        )
        sizes = network(bench, targets)
    elif isinstance(objective, PaperObjective):  # the paper's baseline has no first guess
        latent = torch.randn(len(targets), *bench.shape, 2, generator=torch.Generator().manual_seed(seed))
        sizes = bench.optics.fabrication.from_latent(0.3 * latent.to(bench.device) - 0.3)
    else:
        sizes = first_choice(bench, targets, method.gather)
    method = method.spelt_out(has_designer=designer is not None)
    if method.refine and method.rate:
        sizes = descend(*fuller or (bench, targets), objective, sizes, method.refine, method.rate, seed)
    if not sizes.isfinite().all():
        raise SolveError("The sizes stopped being numbers. Check the loss function, or lower the rate.")
    return sizes


@torch.enable_grad()
def _fine_tuned(
    designer: Designer, bench: Bench, targets: Tensor, objective: HologramObjective, steps: int, seed: int
) -> torch.nn.Module:
    network = copy.deepcopy(designer.network).requires_grad_()
    adam = torch.optim.Adam(network.parameters(), fused=True)
    for step in range(steps):
        adam.param_groups[0]["lr"] = RATE_OF_FINE_TUNING * min((step + 1) / 10, 1, 2 - 2 * step / steps)
        objective(bench, network(bench, targets), targets, [seed * steps + step] * len(targets)).backward()
        adam.step()
        adam.zero_grad()
    return network
