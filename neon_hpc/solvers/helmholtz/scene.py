"""A problem with its materials looked up and its extents worked out."""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.materials import MaterialLike, permittivity
from neon_hpc.problems.shapes import WHOLE_AXIS, Circle, Pixels, Polygon, Rectangle, Shape, Span
from neon_hpc.problems.sources import Line, LineSource, PointProbe, PointSource
from neon_hpc.solvers.helmholtz.absorber import AbsorbingLayer

MARGIN_WAVELENGTHS = 0.5
MAX_PERIODS_SPANNED = 100


@dataclass(frozen=True)
class Region:
    """A shape and its permittivity: one value, or a map as [y, x]."""

    shape: Shape
    epsilon: Array

    @property
    def is_layer(self) -> bool:
        return isinstance(self.shape, Rectangle) and self.shape.x is None

    def straight_faces(self, axis: int) -> Array:
        """Where along x (0) or y (1) its faces lie, counting every pixel's."""
        low, high = self.shape.bounds()[axis]
        if isinstance(self.shape, Pixels):
            return np.linspace(low, high, self.epsilon.shape[1 - axis] + 1)
        return np.array([low, high] if math.isfinite(low) else [])

    def paint(self, canvas: Array, x: Array, y: Array) -> None:
        """`x` and `y` broadcast to the canvas."""
        (left, right), (bottom, top) = self.shape.bounds()
        covered, epsilon = ((left <= x) & (x < right)) & ((bottom <= y) & (y < top)), self.epsilon
        match self.shape:
            case Circle(center=(x0, y0), radius=radius):
                covered = (x - x0) ** 2 + (y - y0) ** 2 < radius**2
            case Polygon(vertices=vertices):
                import shapely

                covered = shapely.contains_xy(shapely.Polygon(vertices), x, y)
            case Pixels():
                height, width = epsilon.shape
                row = np.clip((y - bottom) * (height / (top - bottom)), 0, height - 1).astype(int)
                epsilon = epsilon[row, np.clip((x - left) * (width / (right - left)), 0, width - 1).astype(int)]
        np.copyto(canvas, epsilon, where=covered)


class Scene:
    def __init__(self, problem: Helmholtz) -> None:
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
        if not heights or problem.below != problem.above:
            heights.append(0.0)
        self.faces = (min(heights), max(heights))
        self.has_ports = self.period is not None and problem.absorber is None
        self.absorber = None if self.has_ports else AbsorbingLayer.around(problem, self.below, self.above)
        self.x, self.y = self._domain(0), self._domain(1)
        self._check_fits()

    def paint(self, x: Array, y: Array) -> Array:
        """The permittivity at points."""
        canvas = self._half_spaces(x, y)
        for region in self.regions:
            for shift in self.copies(region, float(np.min(x)), float(np.max(x))):
                region.paint(canvas, x - shift, y)
        return canvas

    def paint_background(self, x: Array, y: Array) -> Array:
        """The permittivity that the plane wave's closed form knows: half-spaces, and layers in an open problem."""
        canvas = self._half_spaces(x, y)
        for layer in self.background_layers:
            layer.paint(canvas, x, y)
        return canvas

    @cached_property
    def background_layers(self) -> list[Region]:
        return [] if self.period else [region for region in self.regions if region.is_layer]

    @cached_property
    def permittivities(self) -> Array:
        return np.concatenate([[self.below, self.above], *(region.epsilon.ravel() for region in self.regions)])

    @cached_property
    def is_rectilinear(self) -> bool:
        lines = [source.ends((0, 1), (0, 1)) for source in self.problem.sources if isinstance(source, LineSource)]
        slanted = any(start[0] != end[0] and start[1] != end[1] for start, end in lines)
        return not slanted and all(isinstance(region.shape, Rectangle | Pixels) for region in self.regions)

    def copies(self, region: Region, left: float, right: float) -> list[float]:
        """The shifts along x of those periodic copies of a region that reach between `left` and `right`."""
        if self.period is None or region.is_layer:
            return [0.0]
        low, high = region.shape.bounds()[0]
        first, last = math.ceil((left - high) / self.period), math.floor((right - low) / self.period)
        return [count * self.period for count in range(first, last + 1)]

    def absorbs_along(self, axis: int) -> bool:
        return self.absorber is not None and (axis == 1 or self.period is None)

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

    def _half_spaces(self, x: Array, y: Array) -> Array:
        canvas = np.empty(np.broadcast_shapes(np.shape(x), np.shape(y)), complex)
        canvas[...] = np.where(y < 0, self.below, self.above)
        return canvas

    def _epsilon(self, material: MaterialLike, *path: str | int) -> complex:
        try:
            return permittivity(material, self.wavelength) + 0j  # adding zero keeps -0.0 off the branch cut
        except InputError as error:
            raise error.under(*path) from None

    def _region(self, shape: Shape, index: int) -> Region:
        low, high = shape.bounds()[0]
        if self.period and MAX_PERIODS_SPANNED * self.period < high - low < math.inf:
            raise GeometryError(f"The shape is {(high - low) / self.period:.0f} periods wide.", ("shapes", index))
        if not isinstance(shape, Pixels):
            return Region(shape, np.asarray(self._epsilon(shape.material, "shapes", index, "material")))
        try:
            return Region(shape, shape.permittivities() + 0j)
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
