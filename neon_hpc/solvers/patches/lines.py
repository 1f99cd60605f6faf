"""The lines of the grid along one axis, which pass through the faces of all figures and cut a period into stretches.

::

       lines      ╷         ╷      ╷      ╷         ╷                  ╷
                  ├─────────┼──────┴──────┼─────────┼──────────────────┤ the first line, one period on
       stretch         0           1           2       3, the gap

An axis is *centred* if the lines are symmetric about their middle. They are then found from that middle to the wall,
half a period away, and mirrored. Otherwise they are found from the first face to the same face of the next cell.
"""

from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.patches.nudging import EQUAL

# A thinner stretch, as a share of the period, is taken as none. Its functions would be so steep that rounding spoils
# the others.
THINNEST = 2e-5
_PARTING = 2.5  # times the thinnest, between equal faces that need gradients of their own
_ROUNDING = 1e-8  # the share of the period by which a face may pass the wall, and still be on it


class Lines(NamedTuple):
    """The lines along one axis, for each member.

    Attributes:
        origin: The coordinate that the rest is counted from, as [member].
        places: Those of the lines in rising order, as [member, line].
        faces: Those of the faces, which may have been moved a little, as [member, face].
        motion: The derivatives of the origin and then of the places, by the faces and then by the period. None if no
            gradient is needed.
    """

    origin: Array
    places: Array
    faces: Array
    motion: Array | None


class FoldedFaces:
    """The faces along one axis, moved by whole periods and mirrored into the range in which lines are found.

    Args:
        faces: Their coordinates, as [version, member, face].
        period: As [version, member].
        is_centred: As [member].

    Attributes:
        middle: The origin's share of the way from the first face to the last, as [member, 1].
        wraps: By how many periods each face has been moved back, as [member, face].
        signs: −1 for those that have been mirrored, and otherwise 1.
        origin: The middle of a centred axis, or else the first face, as [version, member, 1].
        marks: The range's start, the folded faces and its end, as [version, member, mark].
    """

    def __init__(self, faces: Array, period: Array, is_centred: Array) -> None:
        self.faces = faces
        self.period = period[..., None]
        self.is_centred = is_centred
        self.middle = 0.5 * is_centred[:, None]
        lowest = faces.min(axis=-1, keepdims=True)
        self.origin = lowest + self.middle * (faces.max(axis=-1, keepdims=True) - lowest)
        from_origin = faces - self.origin
        self.wraps = np.floor(from_origin[0] / self.period[0] * (1 - _ROUNDING) + self.middle)
        wrapped = from_origin - self.wraps * self.period
        self.signs = np.where(wrapped[0] < 0, -1, 1)
        end = self.period * (1 - self.middle)
        self.marks = np.concatenate([0 * end, self.signs * wrapped, end], axis=-1)

    def is_clear_of_ends(self, thinnest: Array) -> Array:
        """Say of each member whether all faces are further than this from both ends of the range."""
        faces = self.marks[0, :, 1:-1]
        return np.asarray(np.minimum(faces, self.marks[0, :, -1:] - faces).min(axis=-1) > thinnest)


class RankedFaces:
    """Folded faces, each with the number of the line that it lies on. The range's start is number 0.

    Args:
        folded: The faces.
        thinnest: The distance below which faces share a line, as [member].
        has_metal: For each member. A thin gap between metals is no small change, so none is opened for a gradient.

    Attributes:
        count: The number of lines between the range's ends, as [member].
        has_gradients: Whether all faces that share a line move together, or lie on a bound, as [member].
    """

    def __init__(self, folded: FoldedFaces, thinnest: Array, has_metal: Array) -> None:
        self._folded = folded
        self._thinnest = thinnest[:, None]
        marks = folded.marks
        end = marks[-1, :, -1:]
        self._members = np.arange(marks.shape[1])[:, None]
        self._order = (end - abs(end - abs(marks[-1]))).argsort(axis=-1, kind="stable")
        self._sorted = marks[:, self._members, self._order]
        gaps = self._sorted[..., 1:] - self._sorted[..., :-1]
        is_new = gaps[0] > self._thinnest
        self.has_gradients = np.ones(len(is_new), bool)
        if len(marks) > 1:
            parts = ~is_new & (abs(gaps[1] - gaps[0]) > EQUAL)
            ranks = is_new.cumsum(axis=-1)
            is_on_bound = (ranks == 0) | (ranks == ranks[:, -1:])
            self.has_gradients = folded.is_centred | ~parts.any(axis=-1)
            is_new |= parts & ~(is_on_bound & has_metal[:, None])
        self._ranks = np.concatenate([0 * is_new[:, :1], is_new], axis=-1).cumsum(axis=-1)
        self.count = self._ranks[:, -1] - 1

    def line_count(self, count: Array | int) -> Array:
        """Give the number of lines in a whole period, for so many between the range's ends."""
        return np.where(self._folded.is_centred, 2 * count, count + 1)

    def lines(self, count: int, may_cut_gap: Array) -> Lines:
        """Give so many lines between the range's ends, and their mirror images or the line at its start.

        A member with too few faces has its longest stretch cut in half. That is the gap only if it `may_cut_gap`.
        """
        folded = self._folded
        is_moving = len(self._sorted) > 1
        marks = self._parted() if is_moving else self._sorted[0]
        faces = np.empty_like(marks)
        faces[self._members, self._order] = marks
        faces = folded.signs * faces[:, 1:-1] + folded.wraps * folded.period[0]

        # Each line is named by one of the marks on it. The start stands in for a line without any.
        sources = np.zeros((len(marks), count + 2), int)
        sources[self._members, np.where(self._ranks > self.count[:, None], -1, self._ranks)] = self._order
        places = np.full(sources.shape, np.inf)
        places[self._members, np.where(self._ranks > self.count[:, None], 0, self._ranks)] = marks
        places[:, 0] = 0
        for _ in range(count - self.count.min()):
            places, sources = self._with_a_cut(places, sources, may_cut_gap)

        motion = self._motion(sources[:, 1:-1]) if is_moving else None
        return Lines(folded.origin[0, :, 0], self._unfolded(places[:, 1:-1]), faces, motion)

    def _parted(self) -> Array:
        """Give the sorted marks with some room between those on different lines."""
        room = self._ranks * _PARTING * self._thinnest
        crowded = np.maximum.accumulate(self._sorted[0] - room, axis=-1)
        return np.asarray(np.minimum(crowded, self._sorted[0, :, -1:] - room[:, -1:]) + room)

    def _with_a_cut(self, places: Array, sources: Array, may_cut_gap: Array) -> tuple[Array, Array]:
        """Give one more line to the members that lack one. Those that are lacking lie at infinity, as does the end."""
        is_lacking = np.isinf(places)
        lengths = np.diff(np.minimum(places, self._sorted[0, :, -1:]))
        is_closed = is_lacking[:, 1:] & ~(may_cut_gap[:, None] | is_lacking[:, 1:2])
        longest = np.where(is_closed, 0, lengths).argmax(axis=-1)[:, None]
        halfway = (places[self._members, longest] + lengths[self._members, longest] / 2)[:, 0]
        places[:, -2] = np.where(is_lacking[:, -2], halfway, places[:, -2])
        order = places.argsort(axis=-1, kind="stable")
        return places[self._members, order], sources[self._members, order]

    def _unfolded(self, lines: Array) -> Array:
        others = -lines[:, ::-1] if self._folded.is_centred.all() else 0 * lines[:, :1]
        return np.concatenate([others, lines], axis=1)

    def _motion(self, sources: Array) -> Array:
        folded = self._folded
        faces = np.eye(folded.faces.shape[-1] + 1)
        period = faces[-1]
        lowest = faces[folded.faces[-1].argmin(axis=-1)]
        origin = (lowest + folded.middle * (faces[folded.faces[-1].argmax(axis=-1)] - lowest))[:, None]
        of_faces = folded.signs[..., None] * (faces[:-1] - origin - folded.wraps[..., None] * period)
        of_marks = np.concatenate([0 * origin, of_faces], axis=1)
        return np.concatenate([origin, self._unfolded(of_marks[self._members, sources])], axis=1)
