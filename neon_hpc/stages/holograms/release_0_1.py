"""The identities that designers had in release 0.1.0, and which of them are still right.

That release propagated light by a band-limited spectrum, which fails where the aperture spans few Fresnel zones. It
took the medium above the pillars for vacuum, and it did not count the light in a channel that should be dark.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.holography.bench import darkness
from neon_hpc.holography.channels import label
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.point_response import Shape
from neon_hpc.holography.training import Training
from neon_hpc.stages.holograms.setup import BoundObjective
from neon_hpc.stages.holograms.sources import PATH_KEYS, Source
from neon_hpc.stages.holograms.target_settings import FromPolarised, FromStage
from neon_hpc.store.group import Group
from neon_hpc.store.migration import EarlierIdentity

LEAST_FRESNEL_NUMBER = 10  # aperture² / (λ × depth), from which that release's pictures are right to 0.3 dB


@dataclass(frozen=True, kw_only=True)
class _Judged(EarlierIdentity):
    """An earlier identity whose `verdicts` say, for each of the given cases of a group, whether it is still right."""

    verdicts: Callable[[Group, Array], list[bool]]

    @property
    @override
    def keeps_all(self) -> bool:
        return False

    @override
    def kept(self, group: Group, numbers: Array) -> Array:
        return np.array(self.verdicts(group, numbers), bool)


def earlier_designers(
    training: Training,
    validate_every: int,
    optics: Optics,
    objective: BoundObjective,
    sources: Mapping[str, tuple[Source, str | int]],
    validation_targets: Callable[[], Iterable[torch.Tensor]],
) -> list[EarlierIdentity]:
    """Give the identity that this training had, unless that release propagated its light wrongly.

    Args:
        training: How the designer is trained.
        validate_every: The steps between two validations.
        optics: What it is trained for.
        objective: What it minimises.
        sources: The targets and the validation, each with the digest of its pictures or else its count.
        validation_targets: Gives those that might have a dark plane. If one does, the stored curves are wrong.
    """
    if not _propagated_rightly(optics, training.shape, training.scale):
        return []
    identity = asdict(training) | {
        "designers' version": 1,
        "optics": _optics_digest(optics),
        "objective": _objective_identity(objective),
        "validate_every": validate_every,
        **{key: [_source_identity(source), content] for key, (source, content) in sources.items()},
    }

    def verdicts(group: Group, numbers: Array) -> list[bool]:
        is_right = not any(_has_dark_plane(optics, target) for target in validation_targets())
        return [is_right for _ in numbers]

    return [_Judged(identity, verdicts=verdicts)]


def _propagated_rightly(optics: Optics, shape: Shape, scale: float) -> bool:
    """Say whether that release got the pictures right, at every plane."""
    aperture = min(shape) * optics.library.period
    zone = max(channel.wavelength * channel.depth * scale for channel in optics.channels)
    return optics.library.index_above is None and aperture**2 / zone >= LEAST_FRESNEL_NUMBER


def _has_dark_plane(optics: Optics, target: torch.Tensor) -> bool:
    """Say whether a plane of the target is meant to be dark."""
    squares = target.square().mean((1, 2))
    planes = torch.stack([squares[numbers].mean() for numbers in optics.planes])
    return bool(darkness(planes[None]).any())


def _optics_digest(optics: Optics) -> str:
    library = optics.library
    made = optics.fabrication
    channels = [
        (float(channel.wavelength), float(channel.depth), label(channel.input), label(channel.output))
        for channel in optics.channels
    ]
    fabrication = [float(value) for value in (*made.sizes, made.noise, made.min_gap, made.grid)]
    total = hashlib.sha256(repr((channels, (library.period, library.shape, library.arm), fabrication)).encode())
    for values in (library.length, library.width, optics.jones):
        total.update(values.tobytes())
    return total.hexdigest()[:24]


def _objective_identity(objective: BoundObjective) -> dict[str, object]:
    files: dict[str, object] = {"perceptual": None, "files": [*objective.digests.values()]} if objective.files else {}
    return asdict(objective.settings) | files


def _source_identity(source: Source) -> dict[str, object]:
    if isinstance(source, FromStage):
        return {"kind": source.kind, "srgb": source.srgb}
    settings = {key: value for key, value in asdict(source).items() if key not in ("count", *PATH_KEYS)}
    if isinstance(source, FromPolarised):
        settings["pictures"] = [picture | {"file": ""} for picture in settings["pictures"]]
    return source.identity() | settings
