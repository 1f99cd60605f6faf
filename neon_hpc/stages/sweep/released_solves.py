"""Which results of release 0.1.0's solvers are still right, and so are kept. They have no `error_estimate`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.materials import Material
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.nk_table import read_material
from neon_hpc.solvers.corners import worst_metal_exponent
from neon_hpc.solvers.helmholtz.background import Layers
from neon_hpc.solvers.helmholtz.far_field import absorbs
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.unit_cell.resolution import Cell

RELEASED_VERSIONS = {
    ("helmholtz", "fem"): 2,
    ("helmholtz", "rcwa"): 1,
    ("meta_atom", "fem"): 1,
    ("meta_atom", "rcwa"): 1,
}

# Within these, its default orders kept a rectangle or a cross within 0.01, away from sharp resonances.
_MOST_WAVELENGTHS_HIGH = 3.5  # measured in the pillar
_LEAST_GAP = 0.1  # of the period
_HIGHEST_INDEX = 3.0
# With fewer Fourier orders, its answers are far from those that the same `orders` give now.
_DEFAULT_ORDERS, _FINE_ORDERS = 9, 14


def is_still_right(problem: Helmholtz | MetaAtom, stored: Mapping[str, Any]) -> bool:
    """Whether that release answered this problem well, given the single-valued outputs that it stored."""
    parts = problem.shapes if isinstance(problem, Helmholtz) else (problem,)
    materials = [problem.below, problem.above, *(getattr(part, "material", None) for part in parts)]
    files = [material.file for material in materials if isinstance(material, Material) and material.file]
    if not all(read_material(file).is_plain for file in files):
        return False
    if isinstance(problem, MetaAtom):
        return _pillar_is_right(Cell.of(problem))
    scene = Scene(problem)
    planes = problem.reference_planes or scene.faces
    if not np.allclose([stored.get("lower_plane", planes[0]), stored.get("upper_plane", planes[1])], planes):
        return False
    if problem.method == "rcwa":
        is_source_in_loss = not problem.has_plane_wave and absorbs(scene.permittivities[:2])
        return not (problem.tolerance or is_source_in_loss or _has_plasmons(scene, scene.permittivities))
    return _mesh_is_right(scene)


def _has_plasmons(scene: Scene, permittivities: Any) -> bool:
    return scene.problem.polarization == "Hz" and bool(permittivities.real.min() < 0)


def _pillar_is_right(cell: Cell) -> bool:
    problem = cell.problem
    has_metal = min(cell.pillar.real, cell.above.real) < 0
    if problem.method == "fem":
        return problem.order is not None or not has_metal
    if problem.shape.kind == "ellipse" or has_metal:
        return False
    index = max(np.sqrt([cell.pillar, cell.above]).real)
    gap = 1 - max(problem.shape.length, problem.shape.width) / problem.period
    is_low = index * problem.height / problem.wavelength <= _MOST_WAVELENGTHS_HIGH
    is_ordinary = is_low and gap >= _LEAST_GAP - 1e-9 and index <= _HIGHEST_INDEX
    return (problem.orders or _DEFAULT_ORDERS) >= (_DEFAULT_ORDERS if is_ordinary else _FINE_ORDERS)


def _mesh_is_right(scene: Scene) -> bool:
    problem = scene.problem
    has_corners = any(not region.is_layer and region.shape.kind != "circle" for region in scene.regions)
    if has_corners and problem.polarization == "Hz" and worst_metal_exponent(scene.permittivities) < 0.15:
        return False  # at so singular a corner, two meshes could agree by chance
    if scene.absorber and (problem.tolerance or _has_continued_shape(scene)):
        return False
    if scene.period:
        if problem.has_plane_wave and absorbs(scene.below) and not all(region.is_layer for region in scene.regions):
            return False  # what it took from evanescent orders was counted nowhere
        # The loss of a shape in a half-space of its own material was counted as that half-space's.
        return not any(
            epsilon.imag and is_in_it and (region.epsilon == epsilon).any()
            for region in scene.regions
            for epsilon, is_in_it in zip((scene.below, scene.above), _sides_reached(region.shape), strict=True)
        )
    background = Layers(scene).permittivities
    if scene.guided_axis is not None or _has_plasmons(scene, scene.permittivities if scene.has_guide else background):
        return False
    return problem.has_plane_wave or not absorbs(background)


def _has_continued_shape(scene: Scene) -> bool:
    return any(all(region.shape is not shape for shape in scene.problem.shapes) for region in scene.regions)


def _sides_reached(shape: Any) -> tuple[bool, bool]:
    bottom, top = shape.bounds()[1]
    return bottom < 0, top > 0
