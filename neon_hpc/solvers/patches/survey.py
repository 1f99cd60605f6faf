"""Whether a cell is to be cut into patches, and what symmetry it has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.materials_used import materials_of
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.patches.figures import MOST_CORNERS, FigureReader, Figures, could_be_figures
from neon_hpc.solvers.patches.frame import best_steps, frame_of, is_aligned, squareness, steps_turning_left
from neon_hpc.solvers.patches.grid import AxisSamples, Grid, GridSymmetry, paintings_of, shapes_of
from neon_hpc.solvers.patches.lines import THINNEST, FoldedFaces, Lines, RankedFaces
from neon_hpc.solvers.patches.nudging import EQUAL, NudgedNumbers
from neon_hpc.solvers.patches.sizes import GridSizing

# Plane waves do not converge on metals, so these are fitted with sheared patches and with many of them too.
LEAST_SINE_FOR_METALS = 0.02
MOST_LINES_FOR_METALS = 8
LEAST_SINE = 0.1
MOST_LINES = 4
MOST_FILMS = 2  # each of which costs as much as a patterned layer here, and nothing in plane waves
_ROUNDING = 1e-8  # the share by which an ellipse that touches its neighbours may pass the period


class GridChoices(NamedTuple):
    """What is chosen once for a batch. Members with equal choices get the same functions together as alone.

    Attributes:
        sizing: What their numbers depend on.
        facts: All the rest.
    """

    sizing: GridSizing
    facts: tuple[int, ...]


class _Facts(NamedTuple):
    """What holds of each member in both versions. The symmetries are those of the cell without its light."""

    is_laid_out: Array
    is_separable: Array
    has_half_turn: Array
    has_mirror_u: Array
    has_mirror_v: Array
    has_diagonal: Array
    is_lit_across_u: Array
    is_lit_across_v: Array
    is_straight: Array

    @property
    def is_quartered(self) -> Array:
        """Whether the cell and its light share both mirrors."""
        return np.asarray(self.has_mirror_u & self.has_mirror_v & self.is_lit_across_u & self.is_lit_across_v)


def grid_of(cell: UnitCell) -> Grid | None:
    """Give the grid of one cell of plain numbers, or None if it is better solved in plane waves."""
    materials = materials_of([layer for layer in cell.layers if layer.shapes])
    has_metal = any(permittivity(material, cell.wavelength).real < 0 for material in materials)
    survey = survey_of(cell, np.array([has_metal]))
    return survey.grid() if survey else None


def survey_of(cell: UnitCell, has_metal: Array) -> "GridSurvey | None":
    """Survey a cell, or give None if shapes of its kinds cannot be cut into patches.

    Args:
        cell: Its tensors must have at most one axis, for the members.
        has_metal: Whether a layer with shapes holds a metal, as [member].
    """
    shapes = shapes_of(cell)
    if not could_be_figures(shapes):
        return None
    numbers = NudgedNumbers(cell)
    reader = FigureReader(numbers.arithmetic, numbers.lattice)
    if (has_metal == has_metal[0]).all():
        has_metal = has_metal[:1]
    figures = reader.figures(shapes, numbers.is_moving & ~has_metal)
    if not 0 < figures.corners.shape[-1] <= MOST_CORNERS:
        return None
    return GridSurvey(cell, numbers, figures, reader.vectors, has_metal)


class GridSurvey:
    """What is known of each member before any is solved. `survey_of` makes one."""

    def __init__(
        self,
        cell: UnitCell,
        numbers: NudgedNumbers,
        figures: Figures[Array],
        lattice: tuple[Array, Array],
        has_metal: Array,
    ) -> None:
        self._cell = cell
        self._is_moving = numbers.is_moving
        self._has_metal = has_metal
        parts = (figures.corners[..., 0], figures.origin, *figures.axes, *lattice, figures.rounding, has_metal)
        zeros = np.zeros(np.broadcast(*parts, [[0]]).shape)  # [version, member]
        figures = replace(figures, corners=figures.corners + zeros[..., None], rounding=figures.rounding + zeros)
        lattice = (lattice[0] + zeros, lattice[1] + zeros)
        self._figures = figures
        self._everyone = zeros[0] == 0

        self._steps = steps_turning_left(lattice[0][0], lattice[1][0])
        self._frame = frame_of(figures, lattice, self._steps, numbers.arithmetic)
        aligned = is_aligned(self._frame)
        if not aligned[0].all():
            self._steps = best_steps(figures, lattice, numbers.arithmetic)
            self._frame = frame_of(figures, lattice, self._steps, numbers.arithmetic)
            aligned = is_aligned(self._frame)
        first, second = self._frame.spans
        self._thinnest = THINNEST * np.maximum(abs(first), abs(second))[0]
        # A frame that is of no use may have no period. Its lines are never drawn.
        self._periods = (np.maximum(first.real, self._thinnest), np.maximum(second.imag, self._thinnest))
        self._faces = (figures.corners.real, figures.corners.imag)
        self._centred = [FoldedFaces(*axis, self._everyone) for axis in zip(self._faces, self._periods, strict=True)]

        tilt = numbers.arithmetic.real(cell.angle) * numbers.arithmetic.turn(cell.azimuth) + zeros
        self._facts = self._facts_of(aligned.all(axis=0), tilt)

    def choices(self, members: int) -> list[GridChoices | None]:
        """Give, for each member, what `grid` would choose for it alone, or None if it would give none."""
        ranked = self._ranked(self._facts)
        counts = [axis.line_count(np.maximum(axis.count, 1)) for axis in ranked]
        is_taken = self._are_taken(self._facts, ranked, np.maximum(*counts))
        sizings = (np.maximum(*counts), self._has_metal, ~self._facts.is_straight, self._facts.is_quartered)
        table = np.stack(np.broadcast_arrays(*sizings, is_taken, *counts, *self._facts), axis=1)
        rows = [GridChoices(GridSizing(*row[:4]), tuple(row)) if row[4] else None for row in table.tolist()]
        return rows * (members // len(rows))

    def grid(self) -> Grid | None:
        """Give the grid of the batch as a whole, or None if it is better solved in plane waves."""
        facts = _Facts(*(np.asarray(fact.all()) for fact in self._facts))
        ranked = self._ranked(facts)
        counts = [max(int(axis.count.max()), 1) for axis in ranked]
        most_lines = np.maximum(*(axis.line_count(count) for axis, count in zip(ranked, counts, strict=True)))[0]
        if not self._are_taken(facts, ranked, most_lines).all():
            return None
        if not facts.is_straight:  # a line's bulge is reckoned from the line of the same number across it
            counts = [max(counts)] * 2
        along_u, along_v = (axis.lines(n, self._facts.is_separable) for axis, n in zip(ranked, counts, strict=True))
        samples = map(_within_stretches, (along_u, along_v), self._periods)
        is_normal = bool(facts.is_lit_across_u and facts.is_lit_across_v)
        has_metal = bool(self._has_metal.any())
        return Grid(
            symmetry=_symmetry(facts, has_like_axes=counts[0] == counts[1]),
            is_normal=is_normal,
            has_real_overlaps=is_normal or bool(facts.has_half_turn),
            is_separable=bool(facts.is_separable),
            sizing=GridSizing(int(most_lines), has_metal, not facts.is_straight, bool(facts.is_quartered)),
            is_moving=self._is_moving,
            may_grow=self._is_moving & ~self._has_metal,
            figures=self._figures,
            steps=self._steps,
            frame=self._frame,
            lines=(along_u, along_v),
            paintings=paintings_of(self._cell, self._figures, *samples),
        )

    def _facts_of(self, is_aligned: Array, tilt: Array) -> _Facts:
        half_turn, mirror_u, mirror_v, diagonal = self._painted_symmetries()
        first, second = self._frame.spans
        axis_u, axis_v = self._frame.axes
        marks_u, marks_v = (np.sort(axis.marks) for axis in self._centred)
        unlikeness = abs(first - 1j * second.conj()) + abs(abs(axis_u) - abs(axis_v)) + abs(marks_u - marks_v).max(-1)
        is_straight = self._figures.rounding[0] == 0
        is_separable = is_aligned & is_straight
        is_true = np.broadcast_to(self._figures.is_true, first.shape).all(axis=0)
        is_well_shaped = is_separable if is_separable.all() else is_separable | self._are_well_shaped(is_aligned)
        return _Facts(
            is_laid_out=is_true & is_well_shaped,
            is_separable=is_separable,
            is_straight=is_straight,
            has_half_turn=half_turn,
            has_mirror_u=mirror_u & is_aligned,
            has_mirror_v=mirror_v & is_aligned,
            has_diagonal=diagonal & (unlikeness < EQUAL).all(axis=0),
            is_lit_across_u=(abs((tilt * axis_u.conj()).real) < EQUAL).all(axis=0),
            is_lit_across_v=(abs((tilt * axis_v.conj()).real) < EQUAL).all(axis=0),
        )

    def _are_well_shaped(self, is_aligned: Array) -> Array:
        is_upright = np.zeros((), bool)
        if self._figures.is_elliptic:  # it may touch its neighbours
            diameter = np.sqrt(8) * self._faces[0][0].max(axis=-1)
            is_upright = is_aligned & (diameter <= np.minimum(*self._periods)[0] * (1 + _ROUNDING))
        if is_upright.all():
            return is_upright
        least = np.where(self._has_metal, LEAST_SINE_FOR_METALS, LEAST_SINE)
        return np.asarray(is_upright | (squareness(self._figures, self._frame)[0] >= least))

    def _painted_symmetries(self) -> list[Array]:
        """Say whether the materials are kept by a half turn, by turning u or v round, and by swapping them."""
        if self._figures.is_elliptic or self._figures.loops == [(4,)]:
            return [self._everyone] * 4
        samples = []
        is_wide = []
        for axis in self._centred:
            marks = np.sort(axis.marks)
            ends = np.concatenate([-marks[..., :0:-1], marks], axis=-1)
            middles = axis.origin + (ends[..., 1:] + ends[..., :-1]) / 2
            samples.append(AxisSamples(middles, axis.faces, axis.period[..., 0]))
            is_wide.append(np.diff(ends) > EQUAL)
        shown = np.array([painting.shown for painting in paintings_of(self._cell, self._figures, *samples)])
        is_seen = is_wide[0][..., None] & is_wide[1][..., None, :]
        images = (shown[..., ::-1, ::-1], shown[..., ::-1, :], shown[..., ::-1], shown.mT)
        half_turn, *others = (~(is_seen & (image != shown)).any(axis=(0, 1, 3, 4)) for image in images)
        # A centred axis has no line on its middle or its wall. Only a mirror ensures that no face there is real.
        is_clear = self._centred[0].is_clear_of_ends(self._thinnest) & self._centred[1].is_clear_of_ends(self._thinnest)
        return [half_turn & (others[0] | is_clear), *others]

    def _ranked(self, facts: _Facts) -> list[RankedFaces]:
        ranked = []
        for folded, has_mirror in zip(self._centred, (facts.has_mirror_u, facts.has_mirror_v), strict=True):
            is_centred = self._everyone & (facts.has_half_turn | has_mirror)
            refolded = folded if is_centred.all() else FoldedFaces(folded.faces, folded.period[..., 0], is_centred)
            ranked.append(RankedFaces(refolded, self._thinnest, self._has_metal))
        return ranked

    def _are_taken(self, facts: _Facts, ranked: Sequence[RankedFaces], lines: Array) -> Array:
        films = sum(not layer.shapes for layer in self._cell.layers)
        is_quicker = facts.has_half_turn & (lines <= MOST_LINES) & (films <= MOST_FILMS)
        is_needed = self._has_metal & (lines <= MOST_LINES_FOR_METALS)
        is_possible = facts.is_laid_out & ranked[0].has_gradients & ranked[1].has_gradients
        return np.asarray(is_possible & (is_quicker | is_needed))


def _within_stretches(lines: Lines, period: Array) -> AxisSamples:
    """Give a point in each stretch. It is off the middle, where something too thin to count may lie."""
    ends = np.concatenate([lines.places[:, 1:], lines.places[:, :1] + period[0, :, None]], axis=1)
    return AxisSamples((2 * lines.places + ends) / 3, lines.faces, period[0])


def _symmetry(facts: _Facts, *, has_like_axes: bool) -> GridSymmetry:
    if facts.is_quartered and not has_like_axes:
        return GridSymmetry.UNLIKE_MIRRORS
    if facts.is_quartered:
        return GridSymmetry.SQUARE if facts.has_diagonal else GridSymmetry.MIRRORS
    if has_like_axes and facts.has_half_turn and facts.is_lit_across_u and facts.is_lit_across_v:
        return GridSymmetry.DIAGONAL if facts.has_diagonal else GridSymmetry.HALF_TURN
    if facts.has_mirror_u and facts.is_lit_across_u:
        return GridSymmetry.MIRROR_U
    return GridSymmetry.MIRROR_V if facts.has_mirror_v and facts.is_lit_across_v else GridSymmetry.NONE
