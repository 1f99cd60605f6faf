"""Designing one picture by iteration: a first choice of pillars, and gradient descent on their sizes."""

from collections.abc import Callable

import torch
from torch import Tensor

from neon_hpc.holography.first_guess import wanted_fields
from neon_hpc.holography.objectives import Objective
from neon_hpc.holography.optics import Bench, mean, power

CHOICES_A_SIDE = 21
PILLARS = {"cpu": 4096, "cuda": 500_000}  # that are matched at a time


def nearest_pillars(bench: Bench, fields: Tensor, choices: int = CHOICES_A_SIDE) -> Tensor:
    """At each site, the pillar that sends the most light into the wanted fields (batch, source, y, x)."""
    sides = torch.linspace(*bench.optics.fabrication.sizes, choices, device=bench.device)
    candidates = torch.cartesian_prod(sides, sides)
    jones, wanted = bench.mean_jones(candidates), torch.view_as_real(fields).permute(0, 2, 3, 1, 4).flatten(3)
    best = [(part @ jones.T).argmax(1) for part in wanted.flatten(0, 2).split(PILLARS[bench.device.type])]
    return candidates[torch.cat(best)].reshape(*wanted.shape[:3], 2)


def first_choice(bench: Bench, targets: Tensor, gather: float) -> Tensor:
    fields = wanted_fields(bench, targets, gather)
    return nearest_pillars(bench, fields * (mean(power(fields)) + 1e-30).rsqrt())


def descend(
    bench: Bench,
    objective: Objective,
    targets: Tensor,
    sizes: Tensor,
    steps: int,
    rate: float,
    seed: int = 0,
    watch: Callable[[int, Tensor], None] | None = None,
) -> Tensor:
    """Adam, with a rate that rises quickly and falls to nothing. A rate of one moves a size by half its range."""
    fabrication = bench.optics.fabrication
    latent = fabrication.to_latent(sizes.detach()).requires_grad_()
    # One pillar's share of the gradient is tiny, so Adam's usual epsilon would swamp it.
    adam = torch.optim.Adam([latent], betas=(0.9, 0.99), eps=1e-15, fused=True)
    with torch.enable_grad():
        for step in range(steps):
            adam.param_groups[0]["lr"] = rate * min((step + 1) / (1 + steps / 10), 1 - step / steps)
            seeds = [(seed * steps + step) * len(targets) + picture for picture in range(len(targets))]
            objective(bench, fabrication.from_latent(latent), targets, seeds).backward()
            adam.step()
            adam.zero_grad()
            if watch:
                watch(step + 1, fabrication.from_latent(latent.detach()))
    return fabrication.from_latent(latent.detach())
