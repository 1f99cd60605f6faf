"""Designing one picture by iteration: a first choice of pillars, and gradient descent on their sizes."""

import torch
from torch import Tensor

from neon_hpc.holography.first_guess import wanted_fields
from neon_hpc.holography.objectives import ClosedForm, HologramObjective
from neon_hpc.holography.optics import Bench, mean, power

CHOICES_A_SIDE, HOP_CHOICES_A_SIDE = 21, 12
HOPPING_SHARE, PULL_MEMORY = 0.03, 0.96
FULL_RATE = 0.3  # a gentler descent has fewer hops too
HOP_FLOOR = 0.5  # added to a hop's squared distance, since short ways are descent's to go
SETTLING_STEPS = 20  # at the end, without hops
PILLARS = {"cpu": 4096, "cuda": 500_000}  # that are matched at a time


def _candidates(bench: Bench, a_side: int) -> Tensor:
    sides = torch.linspace(*bench.optics.fabrication.sizes, a_side, device=bench.device)
    return torch.cartesian_prod(sides, sides)


def nearest_pillars(bench: Bench, fields: Tensor) -> Tensor:
    """At each site, the pillar that sends the most light into the wanted fields (batch, source, y, x)."""
    candidates = _candidates(bench, CHOICES_A_SIDE)
    jones, wanted = bench.mean_jones(candidates), torch.view_as_real(fields).permute(0, 2, 3, 1, 4).flatten(3)
    best = [(part @ jones.T).argmax(1) for part in wanted.flatten(0, 2).split(PILLARS[bench.device.type])]
    return candidates[torch.cat(best)].reshape(*wanted.shape[:3], 2)


def first_choice(bench: Bench, targets: Tensor, gather: float) -> Tensor:
    fields = wanted_fields(bench, targets, gather)
    return nearest_pillars(bench, fields * (mean(power(fields)) + 1e-30).rsqrt())


class _Hops:
    """Lets pillars leave their valley for a far one, which descent alone never would.

    A pillar's pull is its gradient over the last few dozen steps. Those hop for which that promises the most for the
    disturbance.
    """

    def __init__(self, bench: Bench) -> None:
        self._bench, self._candidates = bench, _candidates(bench, HOP_CHOICES_A_SIDE)
        self._jones, self._variance = bench.mean_jones(self._candidates), bench.variance(self._candidates)
        self._pull = self._variance_pull = torch.zeros((), device=bench.device)

    def choose(self, sizes: Tensor, jones: Tensor, slopes: list[Tensor], share: float) -> tuple[Tensor, Tensor]:
        """Which pillars hop, and the sizes that each would hop to. `slopes` are the moments' gradients."""
        self._pull = slopes[0].flatten(0, 2).add(self._pull, alpha=PULL_MEMORY)
        self._variance_pull = slopes[1].mean((0, 2, 3)) / sizes[0, ..., 0].numel() + PULL_MEMORY * self._variance_pull
        own_costs = self._bench.variance(sizes).flatten(0, 2) @ self._variance_pull
        costs, lengths, best = self._variance @ self._variance_pull, self._jones.square().sum(1) + HOP_FLOOR, []
        parts = (values.split(PILLARS[sizes.device.type]) for values in (jones.flatten(0, 2), self._pull, own_costs))
        for own, pull, cost in zip(*parts, strict=True):
            gain = torch.addmm(-costs, -pull, self._jones.T).add_(((pull * own).sum(1) + cost)[:, None])
            distance = torch.addmm(lengths, -2 * own, self._jones.T).add_(own.square().sum(1, keepdim=True))
            best.append(gain.div_(distance).max(1))
        promise, choice = (torch.cat(column) for column in zip(*best, strict=True))
        sample = promise[:: 1 + 2 * (len(promise) // 40_000)]
        hops = promise > sample.topk(int(share * len(sample)) + 1).values[-1].clamp(min=0)
        self._pull.mul_(~hops[:, None])
        return hops.reshape(*sizes.shape[:-1], 1), self._candidates[choice].reshape(sizes.shape)


@torch.no_grad()
def descend(
    bench: Bench, targets: Tensor, objective: HologramObjective, sizes: Tensor, steps: int, rate: float, seed: int = 0
) -> Tensor:
    """Adam, with a rate that rises quickly and falls to nothing. A rate of one moves a size by half its range.

    If that ends worse than it began, the first sizes stand.
    """
    fabrication = bench.optics.fabrication
    latent = fabrication.to_latent(sizes).contiguous().requires_grad_()
    # One pillar's share of the gradient is tiny, so Adam's usual epsilon would swamp it.
    adam, hopping = torch.optim.Adam([latent], betas=(0.9, 0.99), eps=1e-15, fused=True), _Hops(bench)
    for step in range(steps):
        pace = min((step + 1) / (1 + steps / 10), 1 - step / steps)
        with torch.enable_grad():
            now = fabrication.from_latent(latent)
            if isinstance(objective, ClosedForm):
                jones, variance = bench.moments(now)
                loss = objective.loss(bench, bench.expected(jones, variance), targets)
                gradient, *slopes = torch.autograd.grad(loss, [latent, jones, variance], materialize_grads=True)
                latent.grad = gradient.contiguous()
            else:
                objective(
                    bench, now, targets, [(seed + step) * len(targets) + n for n in range(len(targets))]
                ).backward()
        adam.param_groups[0]["lr"] = rate * pace
        adam.step()
        adam.zero_grad()
        if isinstance(objective, ClosedForm) and step < steps - SETTLING_STEPS:
            hops, landings = hopping.choose(now, jones, slopes, HOPPING_SHARE * pace * min(rate / FULL_RATE, 1) ** 2)
            latent.copy_(fabrication.to_latent(landings).where(hops, latent))
            adam.state[latent]["exp_avg"].mul_(~hops)
    found, seeds = fabrication.from_latent(latent.detach()), [seed] * len(targets)
    return sizes if objective(bench, found, targets, seeds) > objective(bench, sizes, targets, seeds) else found
