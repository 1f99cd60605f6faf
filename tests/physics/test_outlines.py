"""The outlines of shapes, what they paint, and the cell that a meta-atom is short for."""

import math
import subprocess
import sys

import gdstk
import numpy as np
import pytest
import shapely
import torch
from shapely import affinity

from neon_hpc.errors import GeometryError, InputError
from neon_hpc.identity import identity_of
from neon_hpc.problems import (
    Circle,
    Ellipse,
    Footprint,
    HexagonalLattice,
    Layer,
    LayoutShape,
    MetaAtom,
    Pixels,
    Polygon,
    Rectangle,
    UnitCell,
)
from neon_hpc.problems.materials_used import materials_of
from neon_hpc.problems.outlines import inset_at, outline_of
from neon_hpc.problems.painting import geometry_of, painted_regions

SKEW = ((1, 0), (0.5, 0.8))
BOOT = [(0, 0), (0, 2), (1, 1.5), (1, 1), (3, 1), (3, 0)]  # clockwise, with one inner corner


def drawn(shape, inset=0.0):
    return geometry_of(outline_of(shape, inset=inset), arc_step=0.002)


def assert_same(ours, expected):
    assert shapely.symmetric_difference(ours, expected).area < 1e-5


def atom(shape, **more):
    lattice = {} if {"period", "lattice"} & more.keys() else {"period": 1}
    return MetaAtom(wavelength=1, height=0.5, shape=shape, material="Si", **lattice, **more)


@pytest.mark.parametrize("inset", [-0.1, 0, 0.15])
def test_an_outline_is_shapely_s_offset_rounded_and_turned_about_the_centroid(inset):
    boot = shapely.Polygon(BOOT)
    box = shapely.box(1, 2, 4, 3)
    common = {"rotation": 25, "corner_radius": 0.1, "material": "Si"}
    for shape, sharp in (
        (Polygon(vertices=[*BOOT, BOOT[0]], **common), boot),
        (Rectangle(x=(1, 4), y=(2, 3), **common), box),
    ):
        expected = sharp.buffer(-inset, join_style="mitre")
        for distance in (-0.1, 0.2, -0.1):
            expected = expected.buffer(distance, quad_segs=512)
        expected = affinity.rotate(expected, 25, origin=sharp.centroid)
        assert shapely.symmetric_difference(drawn(shape, inset), expected).area < 2e-4
    disc = shapely.Point(1, 2).buffer(1, quad_segs=1024)
    ellipse = Ellipse(center=(1, 2), length=2, width=1, rotation=-40, material="Si")
    assert_same(drawn(ellipse, inset), affinity.rotate(affinity.scale(disc, 1 - inset, 0.5 - inset), -40, (1, 2)))
    assert np.ravel(ellipse.bounds(), order="F") == pytest.approx(drawn(ellipse).bounds, abs=1e-5)


def test_a_rounding_shrinks_to_fit_and_a_cone_ends():
    stadium = Rectangle(x=(0, 3), y=(0, 1), corner_radius=9, sidewall_angle=45, material="Si")
    assert inset_at(stadium, 2, 0.6) == pytest.approx(0.2)
    assert drawn(stadium, 0.2).area == pytest.approx(2 * 0.6 + math.pi * 0.3**2, abs=1e-6)
    for shape in (stadium, Circle(radius=0.5, material="Si"), Ellipse(length=3, width=1, material="Si")):
        assert drawn(shape, 0.51).is_empty


def test_a_polygon_that_crosses_itself_is_filled_by_the_even_odd_rule():
    tips = np.exp(4j * np.pi / 5 * np.arange(5))
    star = Polygon(vertices=np.column_stack([tips.real, tips.imag]), material="Si")
    assert_same(drawn(star), shapely.make_valid(shapely.Polygon(star.vertices)))
    assert not shapely.contains_xy(drawn(star), 0, 0)
    with pytest.raises(GeometryError, match="must not cross"):
        outline_of(Polygon(vertices=torch.tensor(star.vertices), material="Si"))


def test_a_layout_keeps_its_hole_and_is_refused_once_the_hole_outgrows_it(tmp_path):
    library = gdstk.Library()
    frame = gdstk.boolean(gdstk.rectangle((0, 0), (4, 4)), gdstk.rectangle((0.5, 0.5), (3.5, 3.5)), "not", layer=3)
    library.new_cell("frame").add(*frame)
    library.write_oas(tmp_path / "frame.oas")
    layout = LayoutShape(file=tmp_path / "frame.oas", cell="frame", layer=3, center=(1, 0), rotation=90, material="Si")
    assert_same(drawn(layout, 0.1), shapely.box(-2.9, 0.1, 0.9, 3.9) - shapely.box(-2.6, 0.4, 0.6, 3.6))
    with pytest.raises(GeometryError, match="crosses itself"):
        drawn(layout, 0.3)


def test_walls_that_use_up_a_side_or_pinch_a_waist_are_refused():
    with pytest.raises(GeometryError, match="use up a side"):
        drawn(Polygon(vertices=BOOT, material="Si"), 0.6)
    with pytest.raises(GeometryError, match="crosses itself"):
        drawn(Polygon(vertices=[(0, 0), (9, 0), (9, 4), (4.5, 0.2), (0, 4)], material="Si"), 0.2)


def test_painted_regions_wrap_cover_and_share_out_the_cell():
    shapes = [
        Pixels(values=[[2]]),
        Rectangle(y=(0.3, 0.5), material="Si"),
        Rectangle(x=(0.1, 0.2), material="Si"),  # meets itself after two rows, and so crosses the cell twice
    ]
    regions = painted_regions(Layer(thickness=1, shapes=shapes), SKEW)
    assert [region.area for region in regions] == pytest.approx([0, 0.48, 0.16, 0.16], abs=1e-8)
    assert shapely.union_all(regions).area == pytest.approx(0.8, abs=1e-8)


@pytest.mark.parametrize(
    ("shape", "area"),
    [
        (
            Footprint(kind="ring", diameter=0.7, inner_diameter=0.3, sidewall_angle=math.degrees(math.atan(0.2))),
            0.05 * math.pi,
        ),
        (Footprint(length=1.1, width=0.1, rotation=30), 0.11),
        (Footprint(kind="ellipse", length=0.8, width=0.4, rotation=30), 0.08 * math.pi),
        (Footprint(kind="cross", length=0.8, width=0.6, arm=0.2, corner_radius=0.05), 0.24 - 0.01 * (1 - math.pi / 4)),
        (Footprint(kind="cross", length=0.1, width=0.6, arm=0.2), 0.12),
    ],
)
def test_a_meta_atom_s_cell_paints_its_pillar(shape, area):
    problem = atom(shape, lattice=SKEW, above="SiO2", angle=10, tolerance=0.02)
    cell = problem.cell()
    (layer,) = cell.layers
    _, *regions = painted_regions(layer, cell.lattice_vectors(), 1, arc_step=0.002)
    painted = sum(region.area for region, part in zip(regions, layer.shapes, strict=True) if part.material == "Si")
    assert painted == pytest.approx(area, abs=1e-6)
    assert (layer.fill, layer.thickness, cell.above, cell.angle, cell.tolerance) == ("SiO2", 0.5, "SiO2", 10, 0.02)
    assert materials_of(Layer(thickness=1, fill="GaN")) == ["GaN"]


def test_a_pillar_is_refused_just_where_shapely_sees_it_overlap_a_neighbour():
    random = np.random.default_rng(0)
    steps = [np.subtract(step, 3) @ SKEW for step in np.ndindex(7, 7) if step != (3, 3)]
    refusals = 0
    for number in range(90):
        kind = ("rectangle", "ellipse", "cross")[number % 3]
        more = {"rectangle": {"corner_radius": random.uniform(0, 0.3)}, "ellipse": {}, "cross": {"arm": 0.15}}[kind]
        length, width, rotation, slope = random.uniform([0.6, 0.2, 0, -9], [1.4, 0.8, 180, 9])
        shape = Footprint(kind=kind, length=length, width=width, rotation=rotation, sidewall_angle=slope, **more)
        widest = -0.25 * abs(math.tan(math.radians(slope)))
        pillar = shapely.union_all([geometry_of(outline_of(part, inset=widest)) for part in shape.shapes("Si", "air")])
        if any(pillar.intersects(affinity.translate(pillar, *step)) for step in steps):
            refusals += 1
            with pytest.raises(GeometryError, match="overlaps its neighbours"):
                atom(shape, lattice=SKEW)
        else:
            atom(shape, lattice=SKEW)
    assert 20 < refusals < 70
    atom(Footprint(kind="circle", diameter=torch.tensor([0.5, 1])), lattice=HexagonalLattice(hexagonal=1))
    with pytest.raises(GeometryError, match="overlaps its neighbours"):
        atom(Footprint(length=1.1, width=0.1, rotation=torch.tensor([45.0, 0])))


def test_a_pillar_is_upright_only_if_no_member_and_no_gradient_can_tilt_it():
    fin = {"length": torch.tensor(0.5, requires_grad=True), "width": 0.2}
    assert atom(Footprint(**fin, rotation=torch.zeros(2)), period=torch.tensor(1.0, requires_grad=True)).is_upright
    assert atom(Footprint(kind="circle", diameter=1), lattice=((1, 0), (0, 1))).is_upright
    assert not atom(Footprint(kind="ring", diameter=1, inner_diameter=0)).is_upright
    for value in (0.01, torch.tensor([0, 0.01]), torch.tensor(0.0, requires_grad=True)):
        for key in ("rotation", "corner_radius", "sidewall_angle"):
            assert not atom(Footprint(**fin, **{key: value})).is_upright
        for more in (
            {"angle": value},
            {"azimuth": value},
            {"period": (1, 1 + value)},
            {"lattice": ((1, value), (0, 1))},
        ):
            assert not atom(Footprint(**fin), **more).is_upright


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Footprint(kind="circle", diameter=1, rotation=5), "'circle' has no rotation"),
        (lambda: Footprint(kind="ellipse", length=1, width=1, corner_radius=0.1), "has no corner_radius"),
        (lambda: Footprint(diameter=1), "'rectangle' has no diameter"),
        (lambda: Footprint(length=1), "needs 'width'"),
        (lambda: Footprint(kind="ring", diameter=1), "needs 'inner_diameter'"),
        (lambda: Footprint(kind="ring", diameter=1, inner_diameter=2), "more than the diameter"),
        (lambda: Footprint(kind="cross", length=1, width=0.1, arm=0.2, corner_radius=0.1), "rounded cross"),
        (lambda: Circle(radius=1, sidewall_angle=90, material="Si"), "from the vertical"),
        (lambda: Rectangle(material="Si"), "x, y or both"),
        (lambda: Rectangle(y=(0, 1), corner_radius=0.1, material="Si"), "no corners"),
        (lambda: Pixels(values=[[1]], x=(0, 1)), "both x and y"),
    ],
)
def test_a_shape_refuses_what_it_has_no_use_for(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_wall_whose_angle_is_counted_from_the_substrate_is_refused():
    cell = {"wavelength": 0.6, "period": 0.35}
    with pytest.raises(GeometryError, match="87 degrees to the substrate has 3"):
        MetaAtom(height=0.6, shape=Footprint(kind="circle", diameter=0.2, sidewall_angle=87), material="Si", **cell)
    flat_cone = Circle(radius=0.1, sidewall_angle=torch.tensor([5.0, -80.0]), material="Si")
    with pytest.raises(GeometryError, match="runs across the whole cell"):
        UnitCell(layers=[Layer(thickness=0.2, shapes=[flat_cone])], **cell)
    assert UnitCell(layers=[Layer(thickness=0.03, shapes=[flat_cone])], **cell).layers


def test_new_keys_leave_identities_alone_and_outlines_need_no_torch():
    assert identity_of(Rectangle(y=(0, 1), rotation=0, material="Si")).keys() == {"kind", "y", "material"}
    assert identity_of(Footprint(length=1, width=1)).keys() == {"kind", "length", "width"}
    script = "import sys, neon_hpc.problems.painting; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
