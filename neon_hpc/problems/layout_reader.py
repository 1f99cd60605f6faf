"""The program that reads a GDS or OASIS file for `layout_file.py`, within limits of time and memory.

It takes the path, format, cell and layer as JSON on its input, and writes the rings as an .npz file on its output.
Lengths are in steps of the file's own grid until they are written, so that polygons which abut do so exactly.
"""

import graphlib
import io
import json
import resource
import sys
import warnings
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion

if TYPE_CHECKING:
    import gdstk
    import shapely

MAX_VERTICES = 100_000
MAX_SECONDS = 20
MAX_BYTES = 2_000_000_000
REFUSED = 3  # the exit status with which the output is JSON instead: the key at fault, and the reason

_MICROMETRE = 1e-6
_KLAYOUTS_NOTES = "$$$CONTEXT_INFO$$$"  # a cell in which KLayout keeps the parameters of others
_SEAM = 1e-4  # in steps of the grid: a narrower gap comes from rounding, as in a turned reference
_SUBSTEPS = 1000  # vertices are rounded to this many places in each step of the grid
_CURVE_TOLERANCE = 0.1  # in steps of the grid, for circles and the round ends of paths

_Layer = tuple[int, int]  # its number and its datatype


def main() -> None:
    """Answer one request."""
    path, file_format, cell, layer = json.load(sys.stdin)
    _limit_this_process()
    try:
        rings = _read(path, file_format, cell, tuple(layer))
    except InputError as error:
        json.dump([error.path[0], str(error)], sys.stdout)
        sys.exit(REFUSED)
    arrays = io.BytesIO()
    np.savez(arrays, vertices=np.concatenate(rings), ends=np.cumsum([len(ring) for ring in rings]))
    sys.stdout.buffer.write(arrays.getvalue())


def _limit_this_process() -> None:
    import psutil

    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_CPU: MAX_SECONDS,
        resource.RLIMIT_AS: psutil.Process().memory_info().vms + MAX_BYTES,
    }
    for name, limit in limits.items():
        with suppress(ValueError, OSError):  # the site's own limit is lower, or macOS takes none on memory
            resource.setrlimit(name, (limit, resource.getrlimit(name)[1]))


def _read(path: str, file_format: str, name: str | None, layer: tuple[int, ...]) -> list[Array]:
    """Give the rings in µm."""
    library = _library(path, file_format)
    top = _chosen_cell(library, name)
    cells = _from_the_bottom_up(top)
    for cell in cells:
        _replace_paths(cell)
    _keep_only(_chosen_layers(cells, layer), cells)
    islands = _merged(top.get_polygons())
    if not len(islands):
        raise InputError(f"the shapes of cell '{top.name}' on this layer have no area.", ("layer",))
    steps_per_micrometre = float(f"{_MICROMETRE / library.unit:.12g}")
    return [ring / steps_per_micrometre for ring in _rings(islands)]


def _library(path: str, file_format: str) -> "gdstk.Library":
    """Read the file, with the step of its grid as the unit."""
    import gdstk

    try:
        with warnings.catch_warnings():
            # Other warnings are of records that hold no shapes, and of missing cells, which matter only if used.
            warnings.filterwarnings("error", "Overflow")
            step = gdstk.gds_units(path)[1] if file_format == "GDS" else gdstk.oas_precision(path)
            if not 1e-15 <= step <= 1e-3:
                raise InputError(f"the file is damaged: it gives its grid a step of {step:g} m.", ("file",))
            read = gdstk.read_gds if file_format == "GDS" else gdstk.read_oas
            return read(path, unit=step, tolerance=_CURVE_TOLERANCE)
    except (OSError, RuntimeError, RuntimeWarning):
        raise InputError(f"the {file_format} file is damaged or cut short.", ("file",)) from None


def _chosen_cell(library: "gdstk.Library", name: str | None) -> "gdstk.Cell":
    import gdstk

    cells = [cell for cell in library.cells if isinstance(cell, gdstk.Cell) and cell.name != _KLAYOUTS_NOTES]
    if not cells:
        raise InputError("the file has no cells.", ("file",))
    if name is None:
        return _only_top_cell(cells)
    by_name = {cell.name: cell for cell in cells}
    if name not in by_name:
        raise InputError(f"it has no cell '{name}'.{suggestion(name, by_name)}", ("cell",))
    return by_name[name]


def _only_top_cell(cells: "list[gdstk.Cell]") -> "gdstk.Cell":
    used = {reference.cell_name for cell in cells for reference in cell.references}
    tops = [cell for cell in cells if cell.name not in used]
    if len(tops) > 1:
        listed = suggestion("", sorted(cell.name for cell in tops))
        raise InputError(f"it has {len(tops):,} top cells, so give cell.{listed}", ("cell",))
    return (tops or cells)[0]  # with no top cell, references go round in a circle, which is told of later


def _from_the_bottom_up(top: "gdstk.Cell") -> "list[gdstk.Cell]":
    """Give a cell and all that it refers to, each after those that it needs."""
    import gdstk

    cells = {top.name: top}
    needs: dict[str, set[str]] = {}
    unseen = [top]
    while unseen:
        cell = unseen.pop()
        needs[cell.name] = {reference.cell_name for reference in cell.references}
        for reference in cell.references:
            if not isinstance(reference.cell, gdstk.Cell):
                raise InputError(f"cell '{cell.name}' refers to '{reference.cell_name}', which it lacks.", ("file",))
            if reference.cell_name not in cells:
                cells[reference.cell_name] = reference.cell
                unseen.append(reference.cell)
    try:
        return [cells[name] for name in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        circle = " → ".join(reversed(error.args[1]))
        raise InputError(f"its references go round in a circle: {circle[:200]}.", ("file",)) from None


def _replace_paths(cell: "gdstk.Cell") -> None:
    """Put polygons in the place of a cell's paths, each with its repetition."""
    for path in cell.paths:
        cell.add(*path.to_polygons())
    cell.filter([], remove=False, polygons=False, paths=True, labels=True)


def _chosen_layers(cells: "list[gdstk.Cell]", wanted: tuple[int, ...]) -> list[_Layer]:
    """Give those of the cells' layers that start with the numbers `wanted`."""
    present = sorted({(polygon.layer, polygon.datatype) for cell in cells for polygon in cell.polygons})
    chosen = [layer for layer in present if layer[: len(wanted)] == wanted]
    top = f"cell '{cells[-1].name}'"
    listed = suggestion("", [f"{number}/{datatype}" for number, datatype in present])
    if not present:
        raise InputError(f"{top} has no shapes.", ("cell",))
    if not chosen:
        raise InputError(f"{top} has nothing on layer {'/'.join(map(str, wanted))}.{listed}", ("layer",))
    if not wanted and len(chosen) > 1:
        raise InputError(f"{top} has shapes on {len(chosen):,} layers, so give layer.{listed}", ("layer",))
    return chosen


def _keep_only(layers: list[_Layer], cells: "list[gdstk.Cell]") -> None:
    """Drop other layers, and references to what is then empty. Refuse cells that would be too much to write out."""
    vertices: Counter[str] = Counter()
    for cell in cells:
        cell.filter(layers, remove=False)
        cell.remove(*(reference for reference in cell.references if not vertices[reference.cell_name]))
        for polygon in cell.polygons:
            vertices[cell.name] += polygon.size * max(polygon.repetition.size, 1)
        for reference in cell.references:
            vertices[cell.name] += vertices[reference.cell_name] * max(reference.repetition.size, 1)
        if vertices[cell.name] > MAX_VERTICES:
            raise InputError(
                f"cell '{cell.name}' has {vertices[cell.name]:,} vertices on this layer with its arrays written out, "
                f"and the limit is {MAX_VERTICES:,}. Name a cell that holds one period.",
                ("cell",),
            )


def _merged(polygons: "list[gdstk.Polygon]") -> Array:
    """Give shapely's polygons for the region that these cover, with no seams, and no vertices along straight sides."""
    import shapely

    pieces = [piece for polygon in polygons if polygon.size >= 3 for piece in _valid_pieces(polygon)]
    widened = shapely.union_all(shapely.buffer(pieces, _SEAM, join_style="mitre", mitre_limit=1 / _SEAM))
    # Each island is treated by itself, which for many is far quicker.
    islands = shapely.buffer(shapely.get_parts(widened), -_SEAM, join_style="mitre", mitre_limit=1 / _SEAM)
    # Old versions of GEOS keep a ring's first vertex, so it is first made to be a corner.
    islands = shapely.simplify(shapely.normalize(islands), _SEAM)
    islands = shapely.get_parts(shapely.set_precision(islands, 1 / _SUBSTEPS))
    return np.asarray(islands[shapely.area(islands) > 0])


def _valid_pieces(polygon: "gdstk.Polygon") -> "list[shapely.Geometry]":
    """Give what an outline winds around, though it cross itself or reach its holes by cuts."""
    import gdstk
    import shapely

    as_drawn = shapely.Polygon(polygon.points)
    if as_drawn.is_valid:
        return [as_drawn]
    uncrossed = gdstk.boolean(polygon, [], "or", precision=_SEAM / 10)
    pieces = shapely.get_parts([shapely.make_valid(shapely.Polygon(piece.points)) for piece in uncrossed] or None)
    return [piece for piece in pieces if piece.area > 0]


def _rings(islands: Array) -> list[Array]:
    """Give each outer ring counter-clockwise, followed by its holes clockwise."""
    import shapely

    rings = []
    for polygon in shapely.normalize(islands):
        oriented = shapely.geometry.polygon.orient(polygon)
        rings += [shapely.get_coordinates(ring)[:-1] for ring in (oriented.exterior, *oriented.interiors)]
    return rings


if __name__ == "__main__":
    main()
