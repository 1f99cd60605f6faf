"""The kinds of site. All that tells one from another is in its class."""

from typing import Any

from neon_hpc.campaign.backends.base import Backend
from neon_hpc.campaign.backends.local import LocalBackend
from neon_hpc.campaign.backends.ray_jobs import RayBackend
from neon_hpc.campaign.backends.slurm import SlurmBackend
from neon_hpc.runtime.site import SiteKind

BACKENDS: dict[SiteKind, type[Backend[Any]]] = {"local": LocalBackend, "slurm": SlurmBackend, "ray": RayBackend}
