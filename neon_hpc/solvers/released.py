"""What the checks of release 0.1.0's results share. Those that are still right are kept, with no `error_estimate`."""

from neon_hpc.problems.materials import Material
from neon_hpc.problems.materials_used import materials_of
from neon_hpc.problems.nk_table import read_material


def has_only_plain_tables(problem: object) -> bool:
    """Say whether all n,k tables of a problem are of the plain form, which alone that release read rightly."""
    files = [material.file for material in materials_of(problem) if isinstance(material, Material) and material.file]
    return all(read_material(file).is_plain for file in files)
