"""Which 2D problems release 0.1.0 solved well."""

import numpy as np

from neon_hpc.arrays import Array, Values
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.outlines import outline_of
from neon_hpc.solvers.corners import worst_metal_exponent
from neon_hpc.solvers.helmholtz.background import Layers
from neon_hpc.solvers.helmholtz.far_field import absorbs
from neon_hpc.solvers.helmholtz.region import MaterialRegion
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.released import has_only_plain_tables

# At a corner whose field is more singular than r to this power, two meshes could agree by chance.
_LEAST_EXPONENT = 0.15


def was_solved_well(problem: Helmholtz, stored: Values) -> bool:
    """Say whether the answer of release 0.1.0 to this problem can be kept, given the single numbers that it stored."""
    if not has_only_plain_tables(problem):
        return False
    scene = Scene(problem)
    lower, upper = problem.reference_planes or scene.faces
    if not np.allclose([stored.get("lower_plane", lower), stored.get("upper_plane", upper)], [lower, upper]):
        return False
    if problem.method == "rcwa":
        return _modes_were_right(scene)
    if _has_doubtful_corner(scene):
        return False
    if scene.absorber and (problem.tolerance or _has_continued_shape(scene)):
        return False
    return _periodic_mesh_was_right(scene) if scene.period else _open_mesh_was_right(scene)


def _modes_were_right(scene: Scene) -> bool:
    problem = scene.problem
    is_source_in_loss = not problem.has_plane_wave and absorbs(scene.permittivities[:2])
    return not (problem.tolerance or is_source_in_loss or _has_plasmons(scene, scene.permittivities))


def _periodic_mesh_was_right(scene: Scene) -> bool:
    is_patterned = not all(region.is_layer for region in scene.regions)
    if scene.problem.has_plane_wave and absorbs(scene.below) and is_patterned:
        return False  # what the lower half-space took from evanescent orders was counted nowhere
    # The loss of a shape in a half-space of its own material was counted as that half-space's.
    for region in scene.regions:
        bottom, top = region.shape.bounds()[1]
        for epsilon, is_reached in ((scene.below, bottom < 0), (scene.above, top > 0)):
            if epsilon.imag and is_reached and (region.epsilon == epsilon).any():
                return False
    return True


def _open_mesh_was_right(scene: Scene) -> bool:
    background = Layers(scene).permittivities
    reaching_the_absorber = scene.permittivities if scene.has_guide else background
    if scene.guided_axis is not None or _has_plasmons(scene, reaching_the_absorber):
        return False
    return scene.problem.has_plane_wave or not absorbs(background)


def _has_plasmons(scene: Scene, permittivities: Array) -> bool:
    return scene.problem.polarization == "Hz" and bool(permittivities.real.min() < 0)


def _has_doubtful_corner(scene: Scene) -> bool:
    has_corners = any(not region.is_layer and region.shape.kind != "circle" for region in scene.regions)
    if not has_corners or scene.problem.polarization != "Hz":
        return False
    return worst_metal_exponent(scene.permittivities) < _LEAST_EXPONENT


def _has_continued_shape(scene: Scene) -> bool:
    """Say whether a shape runs on through the absorber, as a further block or with another outline."""
    return any(
        all(region.shape is not shape for shape in scene.problem.shapes) or _goes_on(region) for region in scene.regions
    )


def _goes_on(region: MaterialRegion) -> bool:
    return region.outline is not None and not np.array_equal(region.outline.center, outline_of(region.shape).center)
