"""Designing one picture by iteration: a first choice of pillars, and gradient descent on their sizes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from neon_hpc.holography.bench import Bench
from neon_hpc.holography.fields import pixel_mean, power
from neon_hpc.holography.first_guess import wanted_fields
from neon_hpc.holography.objectives import ClosedForm, HologramObjective

CHOICES_A_SIDE = 21
HOP_CHOICES_A_SIDE = 12
HOPPING_SHARE = 0.03  # of the pillars in one step, at the full rate
PULL_MEMORY = 0.96  # the share of a pull that is kept from one step to the next
FULL_RATE = 0.3  # a gentler descent has fewer hops too
HOP_FLOOR = 0.5  # added to a hop's squared distance, since short ways are descent's to go
HOP_SAMPLE = 40_000  # from so many pillars on, a sample of them sets the promise that a hop needs
SETTLING_STEPS = 20  # at the end, without hops
PILLARS_AT_ONCE = {"cpu": 4096, "cuda": 500_000}  # that are matched against all choices


def first_choice(bench: Bench, targets: Tensor, gather: float) -> Tensor:
    """Choose at each site the pillar that sends the most light into the `wanted_fields` of the targets."""
    fields = wanted_fields(bench, targets, gather)
    fields = fields * (pixel_mean(power(fields)) + 1e-30).rsqrt()
    wanted = torch.view_as_real(fields).permute(0, 2, 3, 1, 4).flatten(3)
    choices = bench.size_choices(CHOICES_A_SIDE)
    jones = bench.mean_jones(choices)
    parts = wanted.flatten(0, 2).split(PILLARS_AT_ONCE[bench.device.type])
    best = torch.cat([(part @ jones.T).argmax(1) for part in parts])
    return choices[best].reshape(*wanted.shape[:3], 2)


class _Hops:
    """Lets pillars leave their valley for a far one, which descent alone never would.

    The loss depends on a pillar through its mean Jones elements J and its variance v. Their pulls g and q are the
    loss's gradients, added up over the last few dozen steps. To first order, a hop to the choice c then promises

        [g · (J − J_c) + q · (v − v_c)] / (|J − J_c|² + floor),

    which is the fall of the loss for the disturbance. The pillars whose best hops promise the most take them.
    """

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._choices = bench.size_choices(HOP_CHOICES_A_SIDE)
        self._choice_jones = bench.mean_jones(self._choices)
        self._choice_variance = bench.variance(self._choices)
        self._jones_pull = torch.zeros((), device=bench.device)
        self._variance_pull = torch.zeros((), device=bench.device)

    def choose(self, sizes: Tensor, slopes: Sequence[Tensor], share: float) -> tuple[Tensor, Tensor]:
        """Say which pillars hop, at most this `share` of them, and give the sizes that each would hop to.

        `slopes` are the gradients of the loss with respect to the two `Bench.moments`.
        """
        jones_slope, variance_slope = slopes
        pillars = sizes[0, ..., 0].numel()
        self._jones_pull = jones_slope.flatten(0, 2).add(self._jones_pull, alpha=PULL_MEMORY)
        self._variance_pull = variance_slope.mean((0, 2, 3)) / pillars + PULL_MEMORY * self._variance_pull

        promise, best = self._best_hops(sizes)
        sample = promise[:: 1 + 2 * (len(promise) // HOP_SAMPLE)]
        least_promise = sample.topk(int(share * len(sample)) + 1).values[-1].clamp(min=0)
        does_hop = promise > least_promise
        self._jones_pull.mul_(~does_hop[:, None])
        return does_hop.reshape(*sizes.shape[:-1], 1), self._choices[best].reshape(sizes.shape)

    def _best_hops(self, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """Give the promise of each pillar's best hop, and the number of its choice."""
        jones = self._bench.mean_jones(sizes)
        variance_costs = self._bench.variance(sizes).flatten(0, 2) @ self._variance_pull
        choice_costs = self._choice_variance @ self._variance_pull
        choice_squares = self._choice_jones.square().sum(1) + HOP_FLOOR
        at_once = PILLARS_AT_ONCE[sizes.device.type]
        parts = (values.split(at_once) for values in (jones.flatten(0, 2), self._jones_pull, variance_costs))
        best = []
        for present, pull, variance_cost in zip(*parts, strict=True):
            present_cost = (pull * present).sum(1) + variance_cost
            fall = torch.addmm(-choice_costs, -pull, self._choice_jones.T).add_(present_cost[:, None])
            distance = torch.addmm(choice_squares, -2 * present, self._choice_jones.T)
            distance.add_(present.square().sum(1, keepdim=True))
            best.append(fall.div_(distance).max(1))
        return torch.cat([part.values for part in best]), torch.cat([part.indices for part in best])


@torch.no_grad()
def descend(
    bench: Bench, targets: Tensor, objective: HologramObjective, sizes: Tensor, steps: int, rate: float, seed: int = 0
) -> Tensor:
    """Improve the sizes by Adam, with a rate that rises quickly and falls to nothing.

    Under an objective in closed form, some pillars also hop to quite other sizes at each step.

    Args:
        bench: The optics.
        targets: The wanted pictures, over (batch, channel, y, x).
        objective: What is minimised.
        sizes: The sizes to start from, over (batch, y, x, 2).
        steps: How many steps are taken.
        rate: The greatest rate. A rate of one moves a size by half its range in a step.
        seed: The seed of the noise, for an objective that samples it.

    Returns:
        The new sizes, or the first ones if descent ends worse than it began.
    """
    fabrication = bench.optics.fabrication
    latent = fabrication.to_latent(sizes).contiguous().requires_grad_()
    # One pillar's share of the gradient is tiny, so Adam's usual epsilon would swamp it.
    adam = torch.optim.Adam([latent], betas=(0.9, 0.99), eps=1e-15, fused=True)
    hops = _Hops(bench)
    for step in range(steps):
        pace = min((step + 1) / (1 + steps / 10), 1 - step / steps)
        with torch.enable_grad():
            present = fabrication.from_latent(latent)
            if isinstance(objective, ClosedForm):
                jones, variance = bench.moments(present)
                loss = objective.loss(bench, bench.expected(jones, variance), targets)
                gradient, *slopes = torch.autograd.grad(loss, [latent, jones, variance], materialize_grads=True)
                latent.grad = gradient.contiguous()
            else:
                first_seed = (seed + step) * len(targets)
                objective(bench, present, targets, list(range(first_seed, first_seed + len(targets)))).backward()
        adam.param_groups[0]["lr"] = rate * pace
        adam.step()
        adam.zero_grad()
        if isinstance(objective, ClosedForm) and step < steps - SETTLING_STEPS:
            share = HOPPING_SHARE * pace * min(rate / FULL_RATE, 1) ** 2
            does_hop, landings = hops.choose(present, slopes, share)
            latent.copy_(fabrication.to_latent(landings).where(does_hop, latent))
            adam.state[latent]["exp_avg"].mul_(~does_hop)  # its momentum belongs to the valley that it left
    descended = fabrication.from_latent(latent.detach())
    seeds = [seed] * len(targets)
    is_worse = objective(bench, descended, targets, seeds) > objective(bench, sizes, targets, seeds)
    return sizes if is_worse else descended
