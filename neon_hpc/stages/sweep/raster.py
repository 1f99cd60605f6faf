"""The points on which a stage keeps its fields."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.sweep.problem import OutputLayout
from neon_hpc.stages.sweep.settings import Raster
from neon_hpc.store.group import Group
from neon_hpc.store.layout import LATTICE, Variable

POINTS_PER_WAVELENGTH = 8
LEAST_POINTS_ACROSS = 16
MAX_POINTS = 30_000_000


@dataclass
class Coverage:
    """What the cases of a stage span, and the shortest wavelength in any of their materials."""

    spans: dict[str, Span] = field(default_factory=dict)
    shortest: float = math.inf
    pixels: dict[str, Array] = field(default_factory=dict)  # the first one's edges, where nodes sit on pixels

    def include(self, spans: Mapping[str, Span], wavelength: float) -> None:
        self.shortest = min(self.shortest, wavelength)
        for axis, (low, high) in spans.items():
            held = self.spans.get(axis, (low, high))
            self.spans[axis] = (min(low, held[0]), max(high, held[1]))

    def add_field(
        self, outputs: OutputLayout, chosen: Raster, earlier: Group | None, labels: Mapping[str, list[str]]
    ) -> None:
        """The lattice of an earlier run is kept, and at most extended, so that its fields stay usable."""
        spans = {axis: getattr(chosen, axis) or span for axis, span in self.spans.items()}
        narrowest = min(high - low for low, high in self.spans.values())
        step = chosen.step or _round_step(min(self.shortest / POINTS_PER_WAVELENGTH, narrowest / LEAST_POINTS_ACROSS))
        lattices = {axis: [(getattr(chosen, axis) or (0.0,))[0], step] for axis in spans}
        if not chosen.step:
            lattices |= {axis: [float(a + b) / 2, float(b - a)] for axis, (a, b) in self.pixels.items()}
        sampling = repr([chosen.step, *(getattr(chosen, axis) for axis in spans)])
        if earlier and "field" in earlier.variables and earlier.variables["field"].sampling == sampling:
            lattices, held = earlier.attributes[LATTICE], earlier.coordinates
            spans = {axis: (min(low, held[axis][0]), max(high, held[axis][-1])) for axis, (low, high) in spans.items()}
        counts = {axis: _steps_within(span, *lattices[axis]) for axis, span in spans.items()}
        if not 0 < (count := math.prod(map(len, counts.values()))) <= MAX_POINTS:
            raise InputError(
                f"The field would have {count:,} points; the limit is {MAX_POINTS:,}. Set 'raster: {{step: …}}'."
            )
        axes = {name: np.array(values) for name, values in labels.items()}
        for axis, steps in reversed(counts.items()):
            origin, step = lattices[axis]
            axes[axis] = round_significant((origin + step * np.arange(steps.start, steps.stop)).round(12))
        outputs.coordinates.update(axes)
        outputs.attributes[LATTICE] = lattices
        outputs.variables["field"] = Variable(
            "complex128", tuple(axes), tuple(map(len, axes.values())), sampling=sampling
        )


def _round_step(step: float) -> float:
    """The next of 1, 2, 2.5 or 5 times a power of ten that is no larger."""
    decade = 10.0 ** math.floor(math.log10(step) + 1e-9)
    return decade * max(factor for factor in (1, 2, 2.5, 5) if factor * decade <= step * (1 + 1e-9))


def _steps_within(span: Span, origin: float, step: float) -> range:
    return range(math.ceil((span[0] - origin) / step - 1e-6), math.floor((span[1] - origin) / step + 1e-6) + 1)
