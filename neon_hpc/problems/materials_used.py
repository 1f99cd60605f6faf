"""The materials of any problem, that of another package too."""

import dataclasses

from neon_hpc.problems.materials import Material, MaterialLike
from neon_hpc.text.resolver import MATERIAL_KEYS


def materials_of(part: object) -> list[MaterialLike]:
    """Give the materials that a problem names at any depth, under the keys `material`, `fill`, `below` and `above`."""
    if isinstance(part, tuple | list):
        return [material for item in part for material in materials_of(item)]
    if not dataclasses.is_dataclass(part):
        return []
    materials = []
    for field in dataclasses.fields(part):
        value = getattr(part, field.name)
        if field.name in MATERIAL_KEYS and isinstance(value, Material | str):
            materials.append(value)
        else:
            materials += materials_of(value)
    return materials
