"""Ellipses, turned and rounded shapes, and layouts in 2D problems."""

import gdstk
import numpy as np
import pytest
from scipy.special import hankel1, jv

import neon_hpc
from neon_hpc import solve
from neon_hpc.errors import InputError
from neon_hpc.problems import (
    Circle,
    Domain,
    Ellipse,
    Helmholtz,
    LayoutShape,
    Material,
    Pixels,
    PointSource,
    Polygon,
    Rectangle,
)
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.outline import cross
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.triangles import TriangleMesh
from neon_hpc.solvers.linear import Ranks
from tests.physics.references import box, cylinder

DENSE = Material(epsilon=6)


def by_point_matching(half_axes, epsilon, polarization, angle):
    """The scattering width of an ellipse along the axes at a wavelength of 1, and the field outside and inside it.

    The scattered wave comes from line sources between the foci, and the wave inside is a Bessel series.
    """
    k = 2 * np.pi
    a, b = half_axes
    turns = np.exp(2j * np.pi * (np.arange(240) + 0.5) / 240)
    face = a * turns.real + 1j * b * turns.imag
    step = 1e-5 * np.sign(b * turns.real + 1j * a * turns.imag)
    inner = ((a + b) / 2 * 0.8 * turns + (a - b) / 2 / (0.8 * turns))[::3]
    orders = np.arange(-30, 31)

    def incident(z):
        return np.exp(1j * k * (z.real * np.sin(np.radians(angle)) + z.imag * np.cos(np.radians(angle))))

    def outside(z):
        return hankel1(0, k * abs(z[:, None] - inner))

    def inside(z):
        return jv(orders, k * np.sqrt(epsilon + 0j) * abs(z[:, None])) * np.sign(z[:, None]) ** orders

    def slope(wave):
        return (wave(face + step) - wave(face - step)) / (2e-5 * k)

    stiffness = 1 / epsilon if polarization == "Hz" else 1
    system = np.block([[-outside(face), inside(face)], [-slope(outside), stiffness * slope(inside)]])
    scale = np.linalg.norm(system, axis=0)
    weights = np.linalg.lstsq(system / scale, np.r_[incident(face), slope(incident)])[0] / scale
    sources, series = np.split(weights, [len(inner)])
    far = np.exp(-1j * k * (turns[:, None].conj() * inner).real) @ sources
    return 4 / k * np.mean(abs(far) ** 2), lambda z: incident(z) + outside(z) @ sources, lambda z: inside(z) @ series


@pytest.mark.parametrize(("polarization", "epsilon"), [("Ez", 6), ("Hz", 6 + 1j), ("Hz", -8 + 1j)])
def test_a_turned_ellipse_matches_point_matching_on_both_sides_of_its_face(polarization, epsilon):
    width, outside, inside = by_point_matching((0.3, 0.14), epsilon, polarization, angle=10 + 35)
    ellipse = Ellipse(length=0.6, width=0.28, rotation=35, material=Material(epsilon=epsilon))
    solution = solve(Helmholtz(wavelength=1, polarization=polarization, angle=10, shapes=(ellipse,)))
    assert solution["scattering_width"] == pytest.approx(width, rel=1e-4)
    face = 0.3 * np.cos(np.arange(40.0)) + 0.14j * np.sin(np.arange(40.0))
    for points, exact in ((1.002 * face, outside), (0.998 * face, inside)):
        turned = points * np.exp(1j * np.radians(35))
        assert solution.field(turned.real, turned.imag) == pytest.approx(exact(points), abs=2e-3)


def test_a_thin_metal_ellipse_absorbs_as_in_the_static_limit():
    a, b, epsilon = 0.002, 0.0001, -4 + 1j
    needle = Ellipse(length=2 * a, width=2 * b, rotation=30, material=Material(epsilon=epsilon))
    solution = solve(Helmholtz(wavelength=1, polarization="Hz", shapes=(needle,)))
    fields_inside = np.array([np.cos(np.pi / 6), np.sin(np.pi / 6)]) / (1 + (epsilon - 1) * np.array([b, a]) / (a + b))
    absorbed = 2 * np.pi * epsilon.imag * np.pi * a * b * np.sum(abs(fields_inside) ** 2)
    assert solution["absorption_width"] == pytest.approx(absorbed, rel=2e-3)


@pytest.mark.parametrize("order", [None, 1])
def test_a_square_that_is_rounded_right_off_is_a_cylinder(order):
    square = Rectangle(x=(-0.2, 0.2), y=(-0.2, 0.2), corner_radius=1, material=DENSE)
    width = solve(Helmholtz(wavelength=1, shapes=(square,), order=order))["scattering_width"]
    assert width == pytest.approx(cylinder(0.2, 6, "Ez")[0], rel=0.02 if order else 1e-4)


@pytest.mark.parametrize("radius", [0.04, 0.0005, 1e-6])
def test_turning_a_rounded_shape_with_the_light_changes_nothing(radius):
    def width(rotation):
        corners = [(0, 0), (0.3, 0), (0.3, 0.1), (0.1, 0.1), (0.1, 0.2), (0, 0.2)]
        bend = Polygon(vertices=corners, rotation=rotation, corner_radius=radius, material=DENSE)
        return solve(Helmholtz(wavelength=1, polarization="Hz", angle=20 - rotation, shapes=(bend,)))[
            "scattering_width"
        ]

    assert width(50) == pytest.approx(width(0), rel=2e-4)


def test_the_mesh_follows_curves_that_cross_and_touch_around_the_period():
    def area(*shapes):
        scene = Scene(Helmholtz(wavelength=1, period=0.6, below=DENSE, shapes=shapes))
        mesh = TriangleMesh(scene, Accuracy(6, None, triangles=True), Ranks())
        weights, _, derivatives = mesh.reference.quadrature
        return cross(*(mesh.node_places @ derivatives.mT)) @ weights @ scene.covers(mesh.cell_x, mesh.cell_y)

    # Two equal ellipses at right angles share the area 4ab arctan(b / a).
    crossed = [Ellipse(center=(0.2, 0), length=0.5, width=0.2, rotation=turn, material=DENSE) for turn in (20, 110)]
    assert area(*crossed) == pytest.approx(0.25 * 0.1 * (2 * np.pi - 4 * np.arctan(0.4)), rel=1e-5)
    # This ellipse touches its own copies and the rounded bar under it, which stands on the substrate.
    bar = Rectangle(x=(-0.2, 0.2), y=(0, 0.1), corner_radius=0.05, material=DENSE)
    oval = Ellipse(center=(0, 0.2), length=0.6, width=0.2, material=DENSE)
    within = Circle(center=(0, 0.2), radius=0.1, material="air")
    assert area(bar, oval, within) == pytest.approx(0.03 + np.pi * (0.05**2 + 0.03), rel=1e-5)


@pytest.fixture
def mask(tmp_path):
    """On layer 4/2 a frame, and on layer 2/0 a guide."""
    library = gdstk.Library()
    frame = gdstk.boolean(
        gdstk.rectangle((0, 0), (0.4, 0.3)), gdstk.rectangle((0.1, 0.1), (0.2, 0.2)), "not", 1e-3, 4, 2
    )
    library.new_cell("top").add(*frame, gdstk.rectangle((-1, -0.1), (1, 0.1), layer=2))
    library.write_gds(tmp_path / "mask.gds")
    return str(tmp_path / "mask.gds")


@pytest.mark.parametrize("layer", ["4/2", "[4, 2]", "chosen", "swept"])
def test_a_campaign_takes_a_layout_with_a_hole(mask, tmp_path, layer):
    grid = "swept: [4/2]" if layer == "swept" else ""
    (tmp_path / "frame.yaml").write_text(f"""
variables: {{chosen: 4/2}}
problems:
  frames:
    kind: helmholtz
    wavelength: wavelength
    period: 0.7
    shapes: [{{kind: layout, file: mask.gds, layer: {layer}, center: [0.1, 0], rotation: 90, material: {{epsilon: 6}}}}]
stages:
  one: {{kind: sweep, problem: frames, grid: {{wavelength: [1], {grid}}}}}
""")
    neon_hpc.run(tmp_path / "frame.yaml", store=tmp_path / "store", use_ray=False)
    blocks = (box((-0.2, 0.1), (0, 0.4), DENSE), box((-0.1, 0), (0.1, 0.2), "air"))
    expected = solve(Helmholtz(wavelength=1, period=0.7, shapes=blocks, method="rcwa"))["t"]
    assert neon_hpc.open(tmp_path / "store", "one")["t"].values.item() == pytest.approx(expected, abs=1e-3)


def test_layouts_and_rounded_or_turned_guides_go_on_beyond_the_domain(mask):
    def power(guide, **domain):
        source = PointSource(position=(0, 0))
        problem = Helmholtz(wavelength=1.5, shapes=(guide,), sources=(source,), domain=Domain(**domain))
        return solve(problem)["radiated_power"]

    endless = pytest.approx(power(Rectangle(y=(-0.1, 0.1), material=DENSE)), rel=3e-3)
    assert power(LayoutShape(file=mask, layer=2, rotation=90, material=DENSE), y=(-1, 0.8)) == endless
    assert power(Rectangle(x=(-1, 1), y=(-0.1, 0.1), corner_radius=0.05, material=DENSE), x=(-1, 0.97)) == endless
    assert power(Rectangle(x=(-2, 2), y=(-0.1, 0.1), rotation=8, material=DENSE), x=(-0.8, 0.8)) == endless


@pytest.mark.parametrize(
    ("shape", "method", "message"),
    [
        (Circle(radius=0.1, sidewall_angle=5, material=DENSE), "fem", "Nothing varies along z"),
        (Rectangle(x=(0, 0.1), material=DENSE), "fem", "rectangle needs y"),
        (Rectangle(y=(0, 0.1), rotation=5, material=DENSE), "fem", "a layer lies along x"),
        (Pixels(values=[[2]]), "fem", "pixel map needs x and y"),
        (Rectangle(x=(0, 0.1), y=(0, 0.1), rotation=5, material=DENSE), "rcwa", "no turned or rounded"),
        (Rectangle(x=(0, 0.1), y=(0, 0.1), corner_radius=0.01, material=DENSE), "rcwa", "no turned or rounded"),
        (Ellipse(length=0.1, width=0.2, material=DENSE), "rcwa", "Use 'method: fem'"),
    ],
)
def test_what_2d_cannot_take_is_refused(shape, method, message):
    with pytest.raises(InputError, match=message) as raised:
        Helmholtz(wavelength=1, period=1, shapes=(shape,), method=method)
    assert raised.value.path[:2] == ("shapes", 0)
