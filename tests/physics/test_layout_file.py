"""Polygons from GDS and OASIS files. KLayout writes the files, and says what they hold."""

import gzip
import os

import gdstk
import klayout.db as kl
import numpy as np
import pytest
import shapely

from neon_hpc.errors import InputError
from neon_hpc.problems.layout_file import read_polygons

FORMATS = ["gds", "oas"]


def points(*pairs):
    return [kl.Point(x, y) for x, y in pairs]


def new_layout(step=0.001):
    layout = kl.Layout()
    layout.dbu = step
    return layout, layout.create_cell("top")


def written(layout, path):
    layout.write(str(path))
    return str(path)


def signed_area(ring):
    x, y = ring.T
    return (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def region_of(rings):
    outer = shapely.union_all([shapely.Polygon(ring) for ring in rings if signed_area(ring) > 0])
    return outer - shapely.union_all([shapely.Polygon(ring) for ring in rings if signed_area(ring) < 0])


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_hierarchy_is_what_klayout_makes_of_it(tmp_path, suffix):
    layout, top = new_layout(step=0.0005)
    layer = layout.layer(4, 2)
    part, pair = layout.create_cell("part"), layout.create_cell("pair")
    frame = kl.Polygon(kl.Box(0, 0, 1000, 600))
    frame.insert_hole(points((100, 100), (400, 100), (100, 400)))
    part.shapes(layer).insert(frame)
    part.shapes(layer).insert(kl.Box(1000, 200, 1400, 400))  # abuts the frame
    for place in range(4):  # OASIS stores these once, with a repetition
        part.shapes(layer).insert(kl.Box(300 * place, 800, 300 * place + 100, 1000))
        part.shapes(layer).insert(kl.Path(points((0, -200), (0, -600), (200, -600)), 80, 40, 20).moved(400 * place, 0))
    part.shapes(layout.layer(5, 0)).insert(kl.Box(0, 0, 9000, 9000))
    pair.insert(kl.CellInstArray(part, kl.ICplxTrans(1.5, 30, True, 0, 0)))
    pair.insert(kl.CellInstArray(part, kl.Trans(1, False, 5000, 0)))
    top.insert(
        kl.CellInstArray(pair, kl.ICplxTrans(2, 90, True, 70, 0), kl.Vector(20_000, 0), kl.Vector(0, 20_000), 2, 3)
    )
    top.insert(kl.CellInstArray(part, kl.ICplxTrans(1, -17, False, -9000, 0)))

    rings = read_polygons(written(layout, tmp_path / f"a.{suffix}"), layer="4/2")

    expected = kl.Region(top.begin_shapes_rec(layer)).merged()
    outlines = [
        shapely.Polygon(
            [(point.x, point.y) for point in polygon.each_point_hull()],
            [[(point.x, point.y) for point in polygon.each_point_hole(hole)] for hole in range(polygon.holes())],
        )
        for polygon in expected.each()
    ]
    in_steps = region_of([ring / layout.dbu for ring in rings])
    assert in_steps.symmetric_difference(shapely.union_all(outlines)).buffer(-1).is_empty
    # Each of the 13 parts has a frame with its stub, a hole, four boxes and four paths.
    assert sorted(map(len, rings)) == sorted([8, 3, *[4] * 4, *[6] * 4] * 13)
    assert sum(signed_area(ring) < 0 for ring in rings) == 13


def test_a_file_is_read_once_for_each_version_and_to_the_last_digit(tmp_path):
    layout, top = new_layout()
    top.shapes(layout.layer(1, 0)).insert(kl.Box(-125, -47, 0, 47))
    top.shapes(layout.layer(1, 7)).insert(kl.Box(-30, -47, 125, 47))
    path = written(layout, tmp_path / "a.gds")
    (ring,) = read_polygons(path, "top", 1)
    assert {tuple(vertex) for vertex in ring} == {(x, y) for x in (-0.125, 0.125) for y in (-0.047, 0.047)}
    assert read_polygons(path, "top", "1")[0] is ring
    top.shapes(layout.layer(1, 0)).insert(kl.Box(125, 47, 200, 100))  # touches at a corner
    assert [len(ring) for ring in read_polygons(written(layout, path), "top", 1)] == [4, 4]


@pytest.mark.parametrize(
    ("cell", "layer", "key", "message"),
    [
        (None, 1, "cell", "2 top cells.*other, top"),
        ("Topp", 1, "cell", "Did you mean 'top'"),
        ("top", None, "layer", "2 layers.*1/0, 2/5"),
        ("top", (2, 0), "layer", "nothing on layer 2/0.*1/0, 2/5"),
        ("top", "metal", "layer", "as in 1/0; got 'metal'"),
    ],
)
def test_an_unclear_choice_is_told_what_the_file_has(tmp_path, cell, layer, key, message):
    layout, top = new_layout()
    top.shapes(layout.layer(1, 0)).insert(kl.Box(0, 0, 10, 10))
    top.shapes(layout.layer(2, 5)).insert(kl.Box(0, 0, 10, 10))
    layout.create_cell("other")
    with pytest.raises(InputError, match=message) as raised:
        read_polygons(written(layout, tmp_path / "a.oas"), cell, layer)
    assert raised.value.path == (key,)


@pytest.mark.parametrize("suffix", FORMATS)
def test_what_is_no_whole_layout_is_refused(tmp_path, suffix):
    layout, top = new_layout()
    top.shapes(layout.layer(1, 0)).insert(kl.Box(0, 0, 10, 10))
    path = tmp_path / f"a.{suffix}"
    written(layout, path)
    whole = path.read_bytes()
    for content, message in [
        (b"", "empty"),
        (b"hello", "neither"),
        (gzip.compress(whole), "gunzip"),
        (whole[:-9], "cut short"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_polygons(str(path))
    path.unlink()
    os.mkfifo(path)
    with pytest.raises(InputError, match="not a file"):
        read_polygons(str(path))


def test_references_that_never_end_are_refused_and_those_of_other_layers_skipped(tmp_path):
    library = gdstk.Library()
    dot, field, top, first, second, broken = map(library.new_cell, ["dot", "field", "top", "first", "second", "broken"])
    dot.add(gdstk.rectangle((0, 0), (1, 1), layer=1))
    field.add(gdstk.Reference(dot, columns=30_000, rows=30_000, spacing=(2, 2)))
    top.add(gdstk.Reference(field), gdstk.rectangle((0, 0), (1, 1), layer=2))
    first.add(gdstk.Reference(second))
    second.add(gdstk.Reference(first))
    broken.add(gdstk.Reference("absent"))
    path = str(tmp_path / "a.gds")
    library.write_gds(path)
    assert len(read_polygons(path, "top", 2)) == 1
    for cell, message in [("top", "3,600,000,000 vertices"), ("first", "first → second"), ("broken", "'absent'")]:
        with pytest.raises(InputError, match=message):
            read_polygons(path, cell, 1)
