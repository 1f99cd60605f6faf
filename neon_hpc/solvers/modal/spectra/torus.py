"""Which boxes overlap in a periodic plane, whose coordinates count lattice vectors."""

from typing import NamedTuple

import numpy as np
import shapely

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError

MAX_OVERLAPS = 4_000_000
_OVERLAPS_PER_MEMBER = 2000  # that a batch may have beyond those
_FEW = 64  # boxes, with which all others are compared directly
_COMPARISONS_AT_ONCE = 10_000_000


class Boxes(NamedTuple):
    """The member that each box belongs to, and its lowest and highest corners as [box, 2]."""

    member: Array
    low: Array
    high: Array


def overlapping(boxes: Boxes, others: Boxes) -> tuple[Array, Array, Array]:
    """Give each overlap within a member: the box, the other box, and the steps [overlap, 2] that shift the other."""
    limit = MAX_OVERLAPS + _OVERLAPS_PER_MEMBER * int(boxes.member.max(initial=0))
    which, cells, corners = _in_cells(boxes, limit)
    other_which, other_cells, other_corners = _in_cells(others, limit)
    first, second = _pairs(corners, other_corners, limit)
    box = which[first]
    other = other_which[second]
    # Two boxes may meet in several cells. Only that one counts in which one of them begins, along each axis.
    begins = (cells[first] == np.floor(boxes.low[box])) | (other_cells[second] == np.floor(others.low[other]))
    counts = begins.all(axis=1)
    return box[counts], other[counts], (cells[first] - other_cells[second])[counts]


def counted(counts: Array) -> tuple[Array, Array]:
    """Count from 0 up to each of the counts in turn. Give the place of the count, and the number."""
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) - (np.cumsum(counts) - counts)[which]


def _in_cells(boxes: Boxes, limit: int) -> tuple[Array, Array, Array]:
    """Cut boxes at the cells' walls. Give each part's box, its cell, and its corners in a cell of its member's."""
    first = np.floor(boxes.low)
    spans = np.floor(boxes.high) - first + 1
    if spans.prod(axis=1).sum() > limit + len(spans):
        raise GeometryError("The shapes of a layer reach over too many cells. Are their sizes in µm?")
    which, numbers = counted(spans.prod(axis=1).astype(int))
    cells = first[which] + np.stack(np.divmod(numbers, spans[which, 1]), axis=1)
    corners = np.concatenate([boxes.low[which] - cells, boxes.high[which] - cells], axis=1).clip(0, 1)
    corners[:, ::2] += 2 * boxes.member[which, None]
    return which, cells, corners


def _pairs(corners: Array, others: Array, limit: int) -> tuple[Array, Array]:
    tree = shapely.STRtree(shapely.box(*others.T)) if len(others) > _FEW else None
    step = max(1, _COMPARISONS_AT_ONCE // max(len(others), 1))
    pairs = [np.empty((2, 0), int)]
    total = 0
    for start in range(0, len(corners), step):
        some = corners[start : start + step]
        if tree is None:
            is_met = (some[:, None, :2] <= others[:, 2:]) & (some[:, None, 2:] >= others[:, :2])
            met = np.array(np.nonzero(is_met[..., 0] & is_met[..., 1]))
        else:
            met = tree.query(shapely.box(*some.T))
        pairs.append(met + np.array([[start], [0]]))
        total += met.shape[1]
        if total > limit + len(corners):
            raise GeometryError(f"The outlines of a layer overlap in more than {MAX_OVERLAPS:,} places.")
    first, second = np.concatenate(pairs, axis=1)
    return first, second
