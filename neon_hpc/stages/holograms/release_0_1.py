"""The identities that designers and designs had in release 0.1.0, and which of their results are still right.

That release propagated light by a band-limited spectrum, which fails where the aperture spans few Fresnel zones. It
took the medium above the pillars for vacuum, and it did not count the light in a channel that should be dark.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from neon_hpc.arrays import Array
from neon_hpc.holography.channels import label
from neon_hpc.holography.designing import Method
from neon_hpc.holography.optics import Optics, darkness
from neon_hpc.holography.propagation import Shape
from neon_hpc.holography.scores import TOLERANCES
from neon_hpc.holography.training import Training
from neon_hpc.stages.holograms.setup import BoundObjective
from neon_hpc.stages.holograms.target_settings import PATH_KEYS, FromFoci, FromPolarised, FromStage, Size, Source
from neon_hpc.store.group import Group
from neon_hpc.store.migration import EarlierIdentity

# The least aperture² / (λ × depth) at which that release's pictures are right to 0.3 dB, and its spots to 1%.
LEAST_FRESNEL_NUMBER = {"pictures": 10, "spots": 20}
# With less room around the design range, in µm, its tolerance curves took the library's edge for larger pillars.
LEAST_ROOM = 0.03
MASKS = (None, "oas", "gds", "npz")


@dataclass(frozen=True, kw_only=True)
class _Judged(EarlierIdentity):
    """`verdicts` says for each of the given cases of an earlier group whether it is still right."""

    verdicts: Callable[[Group, Array], list[bool]]

    @property
    def keeps_all(self) -> bool:
        return False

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
    """`sources` holds the targets and the validation, each with the digest of its pictures or else its count."""
    if not _propagated_rightly(optics, training.shape, training.scale, 0, "pictures"):
        return []
    identity = asdict(training) | {
        "designers' version": 1,
        "optics": _optics_digest(optics, optics.library.shape),
        "objective": _objective_identity(objective),
        "validate_every": validate_every,
        **{key: [_source_identity(source), content] for key, (source, content) in sources.items()},
    }

    def verdicts(group: Group, numbers: Array) -> list[bool]:
        return [not any(_has_dark_plane(optics, target) for target in validation_targets())] * len(numbers)

    return [_Judged(identity, verdicts=verdicts)]


def earlier_designs(
    method: Method,
    optics: Optics,
    objective: BoundObjective | None,
    source: Source,
    inputs: Mapping[str, Group],
    *,
    model_digest: str | None,
    size: Size,
    seed: int,
    tolerance: bool,
) -> list[EarlierIdentity]:
    defocus = TOLERANCES["defocus"].max() if tolerance else 0
    if not _propagated_rightly(optics, size, 1, defocus, "spots" if isinstance(source, FromFoci) else "pictures"):
        return []
    if tolerance and _room_in_library(optics) < LEAST_ROOM:
        return []
    # That release recorded a library's footprint as it was typed, even as "${form}".
    typed = inputs["library"].attributes["problem"]["shape"].get("kind") if "library" in inputs else None
    identity = asdict(method) | {
        "designs' version": 1,
        "optics": _optics_digest(optics, typed or optics.library.shape),
        "designer": model_digest,
        "targets": [_source_identity(source), inputs["targets"].family if "targets" in inputs else None],
        "objective": objective and _objective_identity(objective),
        "size": size,
        "seed": seed,
    }

    def verdicts(group: Group, numbers: Array) -> list[bool]:
        targets = (group.arrays["target"].read(np.array([number]))[0] for number in numbers)
        return [not _has_dark_plane(optics, torch.tensor(target)) for target in targets]

    return [_Judged(identity | {"mask": mask}, verdicts=verdicts) for mask in MASKS]


def _propagated_rightly(optics: Optics, shape: Shape, scale: float, defocus: float, shown: str) -> bool:
    aperture = min(shape) * optics.library.period
    zone = max(channel.wavelength * (channel.depth * scale + defocus) for channel in optics.channels)
    return optics.library.index_above is None and aperture**2 / zone >= LEAST_FRESNEL_NUMBER[shown]


def _room_in_library(optics: Optics) -> float:
    low, high = optics.fabrication.sizes
    return min(min(low - axis[0], axis[-1] - high) for axis in (optics.library.length, optics.library.width))


def _has_dark_plane(optics: Optics, target: torch.Tensor) -> bool:
    """The channels of the target that a design did not use hold NaN."""
    squares = target.square().mean((1, 2))
    planes = torch.stack([squares[members].nanmean() for members in optics.planes])
    return bool(darkness(planes[planes.isfinite()][None]).any())


def _optics_digest(optics: Optics, footprint: str) -> str:
    library, made = optics.library, optics.fabrication
    channels = [(float(c.wavelength), float(c.depth), label(c.input), label(c.output)) for c in optics.channels]
    fabrication = [float(value) for value in (*made.sizes, made.noise, made.min_gap, made.grid)]
    total = hashlib.sha256(repr((channels, (library.period, footprint, library.arm), fabrication)).encode())
    for values in (library.length, library.width, optics.jones):
        total.update(values.tobytes())
    return total.hexdigest()[:24]


def _objective_identity(objective: BoundObjective) -> dict[str, Any]:
    files = {"perceptual": None, "files": [*objective.digests.values()]} if objective.files else {}
    return asdict(objective.settings) | files


def _source_identity(source: Source) -> dict[str, Any]:
    if isinstance(source, FromStage):
        return {"kind": source.kind, "srgb": source.srgb}
    settings = {key: value for key, value in asdict(source).items() if key not in ("count", *PATH_KEYS)}
    if isinstance(source, FromPolarised):
        settings["pictures"] = [picture | {"file": ""} for picture in settings["pictures"]]
    return source.identity() | settings
