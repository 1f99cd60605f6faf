"""A problem with its materials looked up and its extents worked out."""

import cmath
import math
from functools import cached_property

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.materials import MaterialLike, permittivity
from neon_hpc.problems.shapes import WHOLE_AXIS, Pixels, Rectangle, Shape, Span
from neon_hpc.problems.sources import Line, LineSource, PointProbe, PointSource
from neon_hpc.solvers.faces import structure_faces
from neon_hpc.solvers.helmholtz.absorber import AbsorbingLayer
from neon_hpc.solvers.helmholtz.guides import continued, leaves_aslant
from neon_hpc.solvers.helmholtz.region import MaterialRegion

MARGIN_WAVELENGTHS = 0.5
MAX_PERIODS_SPANNED = 100
# A PML is not matched to a guide that enters it aslant. It then reflects as the square of how abruptly it sets in.
GROWTH_FOR_SLANTED_GUIDES = 3.0


class Scene:
    """`absorber_growth` makes the absorber so many times thicker and stronger, to see how much it matters.

    `guided_axis` is the axis of an open problem along which a metal's surface leaves the domain, if any. Its two ends
    are exact, and have no absorber.
    """

    def __init__(self, problem: Helmholtz, absorber_growth: float = 1.0) -> None:
        self.problem = problem
        self.wavelength, self.period = problem.wavelength, problem.period
        self.k = 2 * math.pi / problem.wavelength
        self.snap = 1e-9 * problem.wavelength  # closer places than this are one place
        self.below, self.above = self._epsilon(problem.below, "below"), self._epsilon(problem.above, "above")
        self.kx = self.k * cmath.sqrt(self.below).real * math.sin(math.radians(problem.angle))
        self.bloch = cmath.exp(1j * self.kx * self.period) if self.period else 1 + 0j
        regions = [self._region(shape, index) for index, shape in enumerate(problem.shapes)]
        self.regions = [r for r in regions if all(high - low > self.snap for low, high in r.shape.bounds())]
        heights = [y for region in regions for y in region.shape.bounds()[1]]
        lowest, highest = structure_faces(heights or [0.0], self.below, self.above)
        self.faces = (float(lowest), float(highest))
        self.has_ports = self.period is not None and problem.absorber is None
        self.absorber = (
            None if self.has_ports else AbsorbingLayer.around(problem, self.below, self.above, absorber_growth)
        )
        self.x, self.y = self._domain(0), self._domain(1)
        self._check_fits()
        self.guided_axis: int | None = None
        self.has_guide = False  # a shape that is no layer, and runs out of the domain
        self.has_slanted_guide = False
        if self.absorber:
            self._continue_guides(GROWTH_FOR_SLANTED_GUIDES * self.absorber.thickness + self.wavelength)
            if self.has_slanted_guide and not (problem.absorber and problem.absorber.thickness):
                growth = GROWTH_FOR_SLANTED_GUIDES * absorber_growth
                self.absorber = AbsorbingLayer.around(problem, self.below, self.above, growth)
            self.guided_axis = next(filter(self._needs_exact_ends, (0, 1)), None)

    def paint(self, x: Array, y: Array) -> Array:
        """The permittivity at points."""
        canvas = self._half_spaces(x, y)
        self._paint_regions(canvas, x, y)
        return canvas

    def paint_background(self, x: Array, y: Array) -> Array:
        """The permittivity that the plane wave's closed form knows: half-spaces, and layers in an open problem."""
        canvas = self._half_spaces(x, y)
        for layer in self.background_layers:
            layer.paint(canvas, x, y)
        return canvas

    def paint_across(self, axis: int, at: float, places: Array) -> Array:
        """The permittivity at `places` on the line across an axis, where that axis's coordinate is `at`."""
        return self.paint(places, np.array([at])) if axis else self.paint(np.array([at]), places)

    def covers(self, x: Array, y: Array) -> Array:
        """Which points lie in a shape, whatever its material."""
        canvas = np.zeros(np.broadcast_shapes(np.shape(x), np.shape(y)), complex)
        self._paint_regions(canvas, x, y)
        return np.asarray(canvas != 0)

    def just_inside(self, axis: int) -> Span:
        """A place beside each end of the domain."""
        low, high = (self.x, self.y)[axis]
        return low + 2 * self.snap, high - 2 * self.snap

    @cached_property
    def background_layers(self) -> list[MaterialRegion]:
        return [] if self.period else [region for region in self.regions if region.is_layer]

    @cached_property
    def permittivities(self) -> Array:
        return np.concatenate([[self.below, self.above], *(region.epsilon.ravel() for region in self.regions)])

    @cached_property
    def is_rectilinear(self) -> bool:
        lines = [source.ends((0, 1), (0, 1)) for source in self.problem.sources if isinstance(source, LineSource)]
        slanted = any(start[0] != end[0] and start[1] != end[1] for start, end in lines)
        return not slanted and all(isinstance(region.shape, Rectangle | Pixels) for region in self.regions)

    def copies(self, region: MaterialRegion, left: float, right: float) -> list[float]:
        """The shifts along x of those periodic copies of a region that reach between `left` and `right`."""
        if self.period is None or region.is_layer:
            return [0.0]
        low, high = region.shape.bounds()[0]
        first, last = math.ceil((left - high) / self.period), math.floor((right - low) / self.period)
        return [count * self.period for count in range(first, last + 1)]

    def absorbs_along(self, axis: int) -> bool:
        return self.absorber is not None and (axis == 1 or self.period is None) and axis != self.guided_axis

    def extent(self, axis: int) -> Span:
        """The domain with its absorbers."""
        low, high = (self.x, self.y)[axis]
        thickness = self.absorber.thickness if self.absorber and self.absorbs_along(axis) else 0.0
        return low - thickness, high + thickness

    def places(self, axis: int, items: tuple[object, ...]) -> list[float]:
        """The coordinates that sources or probes name."""
        found: list[float] = []
        for item in items:
            if isinstance(item, PointSource | PointProbe):
                found.append(item.position[axis])
            elif isinstance(item, Line):
                found += [end[axis] for end in item.ends(WHOLE_AXIS, WHOLE_AXIS) if math.isfinite(end[axis])]
        return found

    def stiffness(self, epsilon: Array | complex) -> Array:
        """The coefficient a of the equation."""
        return np.ones_like(epsilon) if self.problem.polarization == "Ez" else 1 / np.asarray(epsilon)

    def _paint_regions(self, canvas: Array, x: Array, y: Array) -> None:
        for region in self.regions:
            for shift in self.copies(region, float(np.min(x)), float(np.max(x))):
                region.paint(canvas, x - shift, y)

    def _continue_guides(self, reach: float) -> None:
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
            for (low, high), domain in zip(region.shape.bounds(), (self.x, self.y), strict=True)
        )

    def _needs_exact_ends(self, axis: int) -> bool:
        """A PML amplifies backward plasmons, and does not damp a mode between metals that is near its cut-off.

        An absorber that the user chose, and the five-point scheme's, stay as they are.
        """
        problem = self.problem
        if self.period or self.has_slanted_guide or problem.absorber or problem.order == 1:
            return False
        faces = [0.0, *self.extent(1 - axis)]
        for region in self.regions:
            faces += region.straight_faces(1 - axis).tolist()
            faces += [vertex[1 - axis] for vertex in getattr(region.shape, "vertices", ())]
        edges = np.unique(np.clip(faces, *self.extent(1 - axis)))
        sections = (self.paint_across(axis, end, (edges[:-1] + edges[1:]) / 2).real for end in self.just_inside(axis))
        metal_faces = max(int(np.diff(section < 0).sum()) for section in sections)
        return metal_faces >= (1 if problem.polarization == "Hz" else 2)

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
        low, high = shape.bounds()[0]
        if self.period and MAX_PERIODS_SPANNED * self.period < high - low < math.inf:
            raise GeometryError(f"The shape is {(high - low) / self.period:.0f} periods wide.", ("shapes", index))
        if not isinstance(shape, Pixels):
            return MaterialRegion(shape, np.asarray(self._epsilon(shape.material, "shapes", index, "material")))
        try:
            return MaterialRegion(shape, shape.permittivities() + 0j)
        except InputError as error:
            raise error.under("shapes", index) from None

    def _structure(self, axis: int) -> list[float]:
        return list(self.faces) if axis else [x for r in self.regions if not r.is_layer for x in r.shape.bounds()[0]]

    def _domain(self, axis: int) -> Span:
        if self.period and axis == 0:
            return -self.period / 2, self.period / 2
        if chosen := (self.problem.domain.x, self.problem.domain.y)[axis]:
            return chosen
        places = self._structure(axis) + self.places(axis, self.problem.sources + self.problem.probes) or [0.0]
        margin = MARGIN_WAVELENGTHS * self.wavelength
        return min(places) - margin, max(places) + margin

    def _check_fits(self) -> None:
        problem = self.problem
        if problem.has_plane_wave:
            check_lets_light_in(self.below)
        for axis, (low, high) in enumerate((self.x, self.y)):
            if self.period and axis == 0:
                continue
            # A guide may run on through an absorber, but a plane wave would light it in there.
            structure = self._structure(axis) if self.has_ports or problem.has_plane_wave else []
            for what, places in (
                ("structure", structure),
                ("sources", self.places(axis, problem.sources)),
                ("probes", self.places(axis, problem.probes)),
            ):
                if places and not low + self.snap < min(places) <= max(places) < high - self.snap:
                    raise GeometryError(
                        f"The domain, {low:g} to {high:g}, must reach past the {what}, "
                        f"{min(places):g} to {max(places):g}.",
                        ("domain", "xy"[axis]),
                    )
