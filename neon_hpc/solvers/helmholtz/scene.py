"""A 2D problem with its materials looked up and its extents worked out.

Lengths are in µm, and an `axis` is 0 for x and 1 for y.
"""

import cmath
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.materials import MaterialLike, permittivity
from neon_hpc.problems.shapes import WHOLE_AXIS, Pixels, Shape, Span
from neon_hpc.problems.sources import Line, LineSource, PointProbe, PointSource, Probe, Source
from neon_hpc.solvers.faces import structure_faces
from neon_hpc.solvers.helmholtz.absorber import AbsorbingLayer
from neon_hpc.solvers.helmholtz.guides import continued, leaves_aslant
from neon_hpc.solvers.helmholtz.region import MaterialRegion

MARGIN_WAVELENGTHS = 0.5  # around everything, where the user has not chosen the domain
SNAP_WAVELENGTHS = 1e-9
MAX_PERIODS_SPANNED = 100
# A PML is not matched to a guide that enters it aslant. It then reflects as the square of how abruptly it sets in.
GROWTH_FOR_SLANTED_GUIDES = 3.0


class Scene:
    """What the meshes and the elements need to know of a problem.

    Args:
        problem: A problem of plain numbers.
        absorber_growth: Makes the absorber so many times thicker and stronger, to see how much it matters.

    Attributes:
        k: The vacuum wavenumber in 1/µm.
        snap: Places that are closer than this are one place.
        below: The permittivity of the lower half-space.
        above: The permittivity of the upper half-space.
        kx: The incident wave's wavenumber along x, in 1/µm.
        bloch: The factor exp(i kx period) from one period to the next, or 1 in an open problem.
        regions: The shapes that have any area, each covering those before it. Guides go on through the absorber.
        faces: The heights of the structure's lowest and highest face.
        has_ports: Whether it is periodic and ends in exact ports, and so has no `absorber`.
        x: The domain along x, without absorbers.
        y: The domain along y, likewise.
        has_guide: Whether a shape that is no layer runs out of the domain.
        has_slanted_guide: Whether one does so aslant.
        guided_axis: The axis of an open problem along which a metal's surface leaves the domain, if any. Its two ends
            are exact, and have no absorber.

    Raises:
        InputError: A material is not known at the wavelength, or light would come from within a metal.
        GeometryError: The domain does not hold all that it must, or a shape is very many periods wide.
    """

    def __init__(self, problem: Helmholtz, absorber_growth: float = 1.0) -> None:
        self.problem = problem
        self.wavelength = problem.wavelength
        self.period = problem.period
        self.k = 2 * math.pi / problem.wavelength
        self.snap = SNAP_WAVELENGTHS * problem.wavelength
        self.below = self._epsilon(problem.below, "below")
        self.above = self._epsilon(problem.above, "above")
        self.kx = self.k * cmath.sqrt(self.below).real * math.sin(math.radians(problem.angle))
        self.bloch = cmath.exp(1j * self.kx * self.period) if self.period else 1 + 0j

        regions = [self._region(shape, index) for index, shape in enumerate(problem.shapes)]
        self.regions = [region for region in regions if self._has_area(region)]
        self.faces = self._faces()

        self.has_ports = self.period is not None and problem.absorber is None
        self.absorber = None if self.has_ports else self._absorber(absorber_growth)
        self.x = self._domain(0)
        self.y = self._domain(1)
        self._check_fits()

        self.guided_axis: int | None = None
        self.has_guide = False
        self.has_slanted_guide = False
        if self.absorber:
            self._continue_guides(GROWTH_FOR_SLANTED_GUIDES * self.absorber.thickness + self.wavelength)
            is_thickness_chosen = problem.absorber and problem.absorber.thickness
            if self.has_slanted_guide and not is_thickness_chosen:
                self.absorber = self._absorber(GROWTH_FOR_SLANTED_GUIDES * absorber_growth)
            self.guided_axis = next(filter(self._needs_exact_ends, (0, 1)), None)

    def paint(self, x: Array, y: Array) -> Array:
        """Give the permittivity at points, whose coordinates broadcast together."""
        canvas = self._half_spaces(x, y)
        self._paint_regions(canvas, x, y)
        return canvas

    def paint_background(self, x: Array, y: Array) -> Array:
        """Give the permittivity that the plane wave's closed form knows: the half-spaces and `background_layers`."""
        canvas = self._half_spaces(x, y)
        for layer in self.background_layers:
            layer.paint(canvas, x, y)
        return canvas

    def paint_across(self, axis: int, at: float, places: Array) -> Array:
        """Give the permittivity at `places` on the line across an axis, where that axis's coordinate is `at`."""
        return self.paint(places, np.array([at])) if axis else self.paint(np.array([at]), places)

    def covers(self, x: Array, y: Array) -> Array:
        """Tell which points lie in a shape, whatever its material."""
        canvas = np.zeros(np.broadcast_shapes(np.shape(x), np.shape(y)), complex)
        self._paint_regions(canvas, x, y)
        return np.asarray(canvas != 0)

    def just_inside(self, axis: int) -> Span:
        """Give a place beside each end of the domain, on the inner side."""
        low, high = (self.x, self.y)[axis]
        return low + 2 * self.snap, high - 2 * self.snap

    @cached_property
    def background_layers(self) -> list[MaterialRegion]:
        """The layers of an open problem, which belong to the background and do not scatter."""
        return [] if self.period else [region for region in self.regions if region.is_layer]

    @property
    def permittivities(self) -> Array:
        """The permittivities of the half-spaces, of every shape and of every pixel, in a flat array."""
        return np.concatenate([[self.below, self.above], *(region.epsilon.ravel() for region in self.regions)])

    @cached_property
    def largest_permittivity(self) -> float:
        """The largest |ε| of any material or pixel."""
        parts = chain([np.array([self.below, self.above])], *(region.epsilon_in_parts() for region in self.regions))
        return float(max(abs(part).max() for part in parts))

    @cached_property
    def is_rectilinear(self) -> bool:
        """Whether every face and line source runs along an axis, so that a mesh of rectangles can follow them."""
        lines = [source.ends((0, 1), (0, 1)) for source in self.problem.sources if isinstance(source, LineSource)]
        slanted = any(start[0] != end[0] and start[1] != end[1] for start, end in lines)
        return not slanted and all(region.is_block for region in self.regions)

    def copies(self, region: MaterialRegion, left: float, right: float) -> list[float]:
        """Give the shifts along x of those periodic copies of a region that reach between `left` and `right`."""
        if self.period is None or region.is_layer:
            return [0.0]
        low, high = region.bounds[0]
        first = math.ceil((left - high) / self.period)
        last = math.floor((right - low) / self.period)
        return [count * self.period for count in range(first, last + 1)]

    def absorbs_along(self, axis: int) -> bool:
        """Tell whether an axis ends in absorbers, and not in ports, exact ends or the next period."""
        return self.absorber is not None and (axis == 1 or self.period is None) and axis != self.guided_axis

    def extent(self, axis: int) -> Span:
        """Give the domain along an axis, with its absorbers."""
        low, high = (self.x, self.y)[axis]
        thickness = self.absorber.thickness if self.absorber and self.absorbs_along(axis) else 0.0
        return low - thickness, high + thickness

    def places(self, axis: int, items: Sequence[Source | Probe]) -> list[float]:
        """Give the coordinates along an axis of some sources or probes. A line gives its ends, if it has any."""
        places: list[float] = []
        for item in items:
            if isinstance(item, PointSource | PointProbe):
                places.append(item.position[axis])
            elif isinstance(item, Line):
                places += [end[axis] for end in item.ends(WHOLE_AXIS, WHOLE_AXIS) if math.isfinite(end[axis])]
        return places

    def stiffness(self, epsilon: Array | complex) -> Array:
        """Give the coefficient a of the equation's term div(a grad u), which is 1 for Ez and 1/ε for Hz."""
        return np.ones_like(epsilon) if self.problem.polarization == "Ez" else 1 / np.asarray(epsilon)

    def _has_area(self, region: MaterialRegion) -> bool:
        return all(high - low > self.snap for low, high in region.bounds)

    def _faces(self) -> Span:
        heights = [y for shape in self.problem.shapes for y in shape.bounds()[1]]
        lowest, highest = structure_faces(heights or [0.0], self.below, self.above)
        return float(lowest), float(highest)

    def _absorber(self, growth: float) -> AbsorbingLayer:
        return AbsorbingLayer.around(self.problem, self.below, self.above, growth)

    def _paint_regions(self, canvas: Array, x: Array, y: Array) -> None:
        if not canvas.size:
            return
        left, right, bottom, top = (float(extreme(places)) for places in (x, y) for extreme in (np.min, np.max))
        for region in self.regions:
            (low_x, high_x), (low_y, high_y) = region.bounds
            for shift in self.copies(region, left, right):
                if low_x <= right - shift and left - shift <= high_x and low_y <= top and bottom <= high_y:
                    region.paint(canvas, x - shift, y)

    def _continue_guides(self, reach: float) -> None:
        """Carry the shapes that touch an end of the domain on through the absorber, by `reach`."""
        for axis in filter(self.absorbs_along, (0, 1)):
            domain = (self.x, self.y)[axis]
            self.regions = [
                part for region in self.regions for part in continued(region, axis, domain, reach, self.snap)
            ]
            self.has_slanted_guide |= any(leaves_aslant(region, axis, domain, self.snap) for region in self.regions)
        self.has_guide = any(
            low < domain[0] or high > domain[1]
            for region in self.regions
            if not region.is_layer
            for (low, high), domain in zip(region.bounds, (self.x, self.y), strict=True)
        )

    def _needs_exact_ends(self, axis: int) -> bool:
        """Tell whether the metal that leaves the domain along an axis guides waves that a PML cannot absorb.

        A PML amplifies backward plasmons, and does not damp a mode between metals that is near its cut-off. An absorber
        that the user chose, and the five-point scheme's, stay as they are.
        """
        problem = self.problem
        if self.period or self.has_slanted_guide or problem.absorber or problem.order == 1:
            return False
        # In Hz a single face carries a plasmon. In Ez it takes two to guide a wave.
        guiding_faces = 1 if problem.polarization == "Hz" else 2
        return self._metal_faces_leaving(axis) >= guiding_faces

    def _metal_faces_leaving(self, axis: int) -> int:
        """Count the faces of metal at the end of an axis that has more of them."""
        across = 1 - axis
        faces = [0.0, *self.extent(across)]
        for region in self.regions:
            faces += region.landmarks(across).tolist()
        edges = np.unique(np.clip(faces, *self.extent(across)))
        middles = (edges[:-1] + edges[1:]) / 2
        is_metal = [self.paint_across(axis, end, middles).real < 0 for end in self.just_inside(axis)]
        return int(np.diff(is_metal).sum(axis=1).max())

    def _half_spaces(self, x: Array, y: Array) -> Array:
        canvas = np.empty(np.broadcast_shapes(np.shape(x), np.shape(y)), complex)
        canvas[...] = np.where(y < 0, self.below, self.above)
        return canvas

    def _epsilon(self, material: MaterialLike, *path: str | int) -> complex:
        try:
            return permittivity(material, self.wavelength) + 0j  # adding zero keeps -0.0 off the branch cut
        except InputError as error:
            raise error.under(*path) from None

    def _region(self, shape: Shape, index: int) -> MaterialRegion:
        try:
            if isinstance(shape, Pixels):
                region = MaterialRegion.of_map(shape)
            else:
                region = MaterialRegion.of_material(shape, self._epsilon(shape.material, "material"))
        except InputError as error:
            raise error.under("shapes", index) from None
        low, high = region.bounds[0]
        if self.period and MAX_PERIODS_SPANNED * self.period < high - low < math.inf:
            raise GeometryError(f"The shape is {(high - low) / self.period:.0f} periods wide.", ("shapes", index))
        return region

    def _structure(self, axis: int) -> list[float]:
        """Give places along an axis among which are the structure's two ends. A layer has none along x."""
        if axis == 1:
            return list(self.faces)
        return [x for region in self.regions if not region.is_layer for x in region.bounds[0]]

    def _domain(self, axis: int) -> Span:
        if self.period and axis == 0:
            return -self.period / 2, self.period / 2
        if chosen := (self.problem.domain.x, self.problem.domain.y)[axis]:
            return chosen
        places = self._structure(axis) + self.places(axis, self.problem.sources + self.problem.probes)
        margin = MARGIN_WAVELENGTHS * self.wavelength
        return min(places, default=0.0) - margin, max(places, default=0.0) + margin

    def _check_fits(self) -> None:
        problem = self.problem
        if problem.has_plane_wave:
            check_lets_light_in(self.below)
        axes_with_ends = (1,) if self.period else (0, 1)
        for axis in axes_with_ends:
            # A guide may run on through an absorber, but a plane wave would light it in there.
            if self.has_ports or problem.has_plane_wave:
                self._check_inside(axis, "structure", self._structure(axis))
            self._check_inside(axis, "sources", self.places(axis, problem.sources))
            self._check_inside(axis, "probes", self.places(axis, problem.probes))

    def _check_inside(self, axis: int, what: str, places: list[float]) -> None:
        low, high = (self.x, self.y)[axis]
        if places and not low + self.snap < min(places) <= max(places) < high - self.snap:
            raise GeometryError(
                f"The domain, {low:g} to {high:g}, must reach past the {what}, {min(places):g} to {max(places):g}.",
                ("domain", "xy"[axis]),
            )
