"""The field that the pillars should send out, before anything is known of what they can do."""

import torch
from torch import Tensor

from neon_hpc.holography.optics import Bench, weighted


def wanted_fields(bench: Bench, targets: Tensor, gather: float) -> Tensor:
    """The targets, sent back to the metasurface with a smooth phase: a rough one would leave dark vortices.

    With `gather` 0 each part of a picture is lit from straight behind. With 1, from the whole aperture.
    """
    fields = weighted(bench.carrier, targets.sqrt())
    for axis in (-2, -1) if gather else ():
        profile = bench.pooled_profiles(targets.sum(-3 - axis)) + 1e-9
        profile = profile / profile.sum(-1, keepdim=True)
        side = bench.shape[axis]
        place = torch.arange(side, device=bench.device) - (side - 1) / 2
        centre = (profile * place).sum(-1, keepdim=True)
        spread = (profile * (place - centre).square()).sum(-1, keepdim=True).sqrt().clamp(min=1)
        # A ray to `place` starts where a uniform aperture has the same rank, as far as mean and spread can tell.
        phase = centre * place + (1 - side / 12**0.5 / spread) * (place - centre).square() / 2
        fields = fields * torch.exp(1j * gather * bench.curvature * phase).unsqueeze(-3 - axis)
    return bench.back(fields)
