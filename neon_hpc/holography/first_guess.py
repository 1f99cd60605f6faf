"""The field that the pillars should send out, before anything is known of what they can do."""

import torch
from torch import Tensor

from neon_hpc.holography.bench import Bench
from neon_hpc.holography.fields import weighted


def wanted_fields(bench: Bench, targets: Tensor, gather: float) -> Tensor:
    """Send the targets back to the metasurface with a smooth phase, as a rough one would leave dark vortices.

    Args:
        bench: The optics.
        targets: The wanted intensities, over (batch, channel, y, x).
        gather: With 0, each part of a picture is lit from straight behind. With 1, the light of the whole aperture is
            gathered on the picture's bright parts.

    Returns:
        Complex fields over (batch, source, y, x).
    """
    fields = weighted(bench.carrier, targets.sqrt())
    if gather:
        for axis, other_axis in ((-2, -1), (-1, -2)):
            phase = _gathering_phase(bench, targets.sum(other_axis), bench.shape[axis])
            fields = fields * torch.exp(1j * gather * bench.curvature * phase).unsqueeze(other_axis)
    return bench.back(fields)


def _gathering_phase(bench: Bench, profile: Tensor, side: int) -> Tensor:
    """Give the phase along one axis, in units of the bench's curvature, that lights a profile from the whole aperture.

    The profile has the centre c and the spread σ, and a uniform aperture has the spread a = side / √12. The ray that
    ends at the place x starts at (x − c) a / σ, where the aperture has the same rank as far as mean and spread can
    tell. The phase is the integral of how far the rays move sideways: c x + (1 − a / σ) (x − c)² / 2.
    """
    profile = bench.pooled_profiles(profile) + 1e-9
    profile = profile / profile.sum(-1, keepdim=True)
    place = torch.arange(side, device=bench.device) - (side - 1) / 2
    centre = (profile * place).sum(-1, keepdim=True)
    spread = (profile * (place - centre).square()).sum(-1, keepdim=True).sqrt().clamp(min=1)
    aperture_spread = side / 12**0.5
    return centre * place + (1 - aperture_spread / spread) * (place - centre).square() / 2
