"""The points on which a sweep keeps its fields."""

import math
from collections.abc import Sequence

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError
from neon_hpc.problems.shapes import Span
from neon_hpc.solvers.base import FieldExtent
from neon_hpc.stages.sweep.problem import OutputLayout
from neon_hpc.stages.sweep.settings import Raster
from neon_hpc.store.group import Group
from neon_hpc.store.layout import LATTICE, Variable

FIELD = "field"
POINTS_PER_WAVELENGTH = 8
LEAST_POINTS_ACROSS = 16
MAX_POINTS = 30_000_000
_SLACK = 1e-6  # the share of a step by which rounding may put a point outside its span


def field_layout(extents: Sequence[FieldExtent], chosen: Raster, earlier: Group | None) -> OutputLayout:
    """Give the variable and the axes of a field that covers all these extents.

    Along each axis the points lie on a lattice, origin + step × n. That of an `earlier` run with the same `chosen`
    settings is kept, and at most extended, so that its fields stay usable.
    """
    covered = {axis: _union([extent.spans[axis] for extent in extents]) for axis in extents[0].spans}
    spans = {axis: getattr(chosen, axis) or span for axis, span in covered.items()}
    sampling = repr([chosen.step, *(getattr(chosen, axis) for axis in spans)])
    if earlier and FIELD in earlier.variables and earlier.variables[FIELD].sampling == sampling:
        lattices = earlier.attributes[LATTICE]
        held = earlier.coordinates
        spans = {axis: _union([span, (held[axis][0], held[axis][-1])]) for axis, span in spans.items()}
    else:
        lattices = _new_lattices(extents, covered, chosen)
    steps = {axis: _steps_within(span, *lattices[axis]) for axis, span in spans.items()}
    count = math.prod(map(len, steps.values()))
    if not 0 < count <= MAX_POINTS:
        raise InputError(
            f"The field would have {count:,} points; the limit is {MAX_POINTS:,}. Set 'raster: {{step: …}}'."
        )
    axes = {name: np.array(labels) for name, labels in extents[0].labels.items()}
    axes |= {axis: _points(steps[axis], *lattices[axis]) for axis in sorted(steps, reverse=True)}
    variable = Variable("complex128", tuple(axes), tuple(map(len, axes.values())), sampling=sampling)
    return OutputLayout({FIELD: variable}, axes, {LATTICE: lattices})


def _union(spans: Sequence[Span]) -> Span:
    return min(low for low, _ in spans), max(high for _, high in spans)


def _new_lattices(extents: Sequence[FieldExtent], covered: dict[str, Span], chosen: Raster) -> dict[str, list[float]]:
    """Give the origin and the step along each axis."""
    shortest = min(extent.shortest_wavelength for extent in extents)
    narrowest = min(high - low for low, high in covered.values())
    step = chosen.step or _round_step(min(shortest / POINTS_PER_WAVELENGTH, narrowest / LEAST_POINTS_ACROSS))
    lattices = {}
    for axis in covered:
        span = getattr(chosen, axis)
        lattices[axis] = [span[0] if span else 0.0, step]
    if not chosen.step:
        for extent in extents:
            for axis, (low, high) in extent.pixel_edges.items():
                lattices[axis] = [float(low + high) / 2, float(high - low)]
    return lattices


def _round_step(step: float) -> float:
    """Give the next of 1, 2, 2.5 or 5 times a power of ten that is no larger."""
    decade = 10.0 ** math.floor(math.log10(step) + 1e-9)
    return decade * max(factor for factor in (1, 2, 2.5, 5) if factor * decade <= step * (1 + 1e-9))


def _steps_within(span: Span, origin: float, step: float) -> range:
    first = math.ceil((span[0] - origin) / step - _SLACK)
    last = math.floor((span[1] - origin) / step + _SLACK)
    return range(first, last + 1)


def _points(steps: range, origin: float, step: float) -> Array:
    return round_significant((origin + step * np.arange(steps.start, steps.stop)).round(12))
