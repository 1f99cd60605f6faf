"""Periodic problems, against transfer matrices, stored references, and what physics guarantees."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from neon_hpc import solve
from neon_hpc.errors import SolveError
from neon_hpc.problems import (
    Absorber,
    Circle,
    Domain,
    Helmholtz,
    LineProbe,
    LineSource,
    Material,
    Pixels,
    PointProbe,
    Polygon,
    Rectangle,
)
from neon_hpc.problems.helmholtz import OUTPUT_NAMES
from neon_hpc.solvers.helmholtz.solution import Solution, scalar_outputs
from tests.physics.references import GRATING, WAVELENGTHS, WIDTHS, box, grating, stack

polarizations = pytest.mark.parametrize("polarization", ["Ez", "Hz"])
shared_solve = cache(solve)  # for an answer with which several tests compare theirs


def slab(thickness=0.3, epsilon=2.25, wavelength=0.8, **changes):
    layer = Rectangle(y=(0, thickness), material=Material(epsilon=epsilon))
    return Helmholtz(wavelength=wavelength, **{"period": 0.2, "shapes": (layer,)} | changes)


def test_the_slab_of_the_study():
    solution = solve(slab())
    assert solution["transmittance"] == pytest.approx(0.97520563, abs=1e-8)
    assert solution["reflectance"] == pytest.approx(0.02479437, abs=1e-8)
    assert solution["peak_intensity"] == pytest.approx((1 + np.sqrt(0.02479437)) ** 2, abs=1e-4)


permittivities = st.sampled_from([1.0, 2.25, 12.0, 4 + 0.5j, -20 + 1j, -100 + 20j])


@given(
    layers=st.lists(st.tuples(permittivities, st.floats(0.005, 0.5)), min_size=1, max_size=4),
    below=st.sampled_from([1.0, 2.1, 2.1 + 0.01j, 12.0]),
    above=permittivities,
    angle=st.floats(-80, 80),
    polarization=st.sampled_from(["Ez", "Hz"]),
    period=st.floats(0.05, 2),
)
@example(layers=[(12.0, 0.47)], below=12.0, above=4 + 0.5j, angle=-50, polarization="Ez", period=0.38)
def test_layers_match_the_transfer_matrix_in_amplitude_and_phase(layers, below, above, angle, polarization, period):
    faces = np.cumsum([0, *(thickness for _, thickness in layers)])
    shapes = tuple(
        Rectangle(y=(faces[i], faces[i + 1]), material=Material(epsilon=e)) for i, (e, _) in enumerate(layers)
    )
    media = {"below": Material(epsilon=below), "above": Material(epsilon=above)}
    problem = Helmholtz(wavelength=0.9, period=period, angle=angle, polarization=polarization, shapes=shapes, **media)
    solution = solve(problem)
    t, r = stack(0.9, layers, below, above, angle, polarization)
    # These bounds are the mesh's own error, 1e-5 at worst: the next line shows it fall with the order. In an absorbing
    # half-space t is read at the face and not at the port, where the elements' error is larger and does not cancel.
    assert solve(replace(problem, order=12))["t"] == pytest.approx(t, abs=2e-6)
    assert solution["t"] == pytest.approx(t, abs=2e-4 if above.imag else 2e-5)
    assert solution["r"] == pytest.approx(r, abs=2e-5)
    assert solution["reflectance"] == pytest.approx(abs(r) ** 2, abs=2e-5)


@pytest.mark.parametrize("as_polygon", [False, True], ids=["quads", "triangles"])
@pytest.mark.parametrize(("polarization", "tolerance"), [("Ez", 1e-5), ("Hz", 1e-4)])
def test_the_grating(polarization, tolerance, as_polygon):
    transmittances = [
        [solve(grating(polarization, width, wavelength, as_polygon))["transmittance"] for wavelength in WAVELENGTHS]
        for width in WIDTHS
    ]
    np.testing.assert_allclose(transmittances, GRATING[polarization], atol=tolerance, rtol=0)


@pytest.mark.parametrize("as_polygon", [False, True], ids=["quads", "triangles"])
@pytest.mark.parametrize(("polarization", "order", "power"), [("Ez", -1, 0.73428), ("Hz", 0, 0.8484)])
def test_the_metal_grating(polarization, order, power, as_polygon):
    metal = Material(index=0.22 + 6.71j)
    ridge = box((-0.25, 0.25), (-1, 0), metal, as_polygon)
    solution = solve(
        Helmholtz(wavelength=1, period=1, angle=30, polarization=polarization, above=metal, shapes=(ridge,))
    )
    assert solution["reflected_orders"][solution.orders == order] == pytest.approx(power, abs=3e-4)


@polarizations
@pytest.mark.parametrize("wavelength", [0.9, 0.9 * 1.45])
def test_a_grazing_order_gives_the_limit_from_both_sides(polarization, wavelength):
    at, below, above = (
        solve(grating(polarization, wavelength=wavelength * (1 + d), angle=0)) for d in (0, -1e-12, 1e-12)
    )
    assert at["transmittance"] + at["reflectance"] == pytest.approx(1, abs=1e-9)
    assert [below["t"], above["t"]] == pytest.approx([at["t"]] * 2, abs=1e-4)


@pytest.mark.parametrize("epsilon", [1, 2.25])
def test_a_grazing_order_leaves_a_slab_alone(epsilon):
    assert solve(slab(epsilon=epsilon, period=0.8))["t"] == pytest.approx(stack(0.8, [(epsilon, 0.3)])[0], abs=1e-8)


@polarizations
@pytest.mark.parametrize(("order", "resolution"), [(1, 40), (2, 20), (3, 15), (4, 16)])
def test_the_error_falls_at_twice_the_order(polarization, order, resolution):
    exact = stack(1, [(4, 1.1)], angle=20, polarization=polarization)[0]
    problem = slab(1.1, 4, 1, angle=20, polarization=polarization, order=order, period=0.5)
    errors = [abs(solve(replace(problem, resolution=resolution * factor))["t"] - exact) for factor in (1, 4)]
    assert np.log(errors[0] / errors[1]) / np.log(4) == pytest.approx(2 * order, rel=0.15)


@pytest.mark.parametrize("changes", [{}, {"order": 4}, {"as_polygon": True}])
def test_a_tolerance_is_met_and_its_estimate_bounds_the_error(changes):
    solution = solve(grating("Hz", tolerance=2e-5, **changes))
    assert solution["error_estimate"] <= 2e-5
    assert solution["transmittance"] == pytest.approx(GRATING["Hz"][1][1], abs=solution["error_estimate"] + 5e-6)


def test_a_tolerance_that_cannot_be_met_is_a_failure():
    with pytest.raises(SolveError, match="was not met"):
        solve(slab(order=1, resolution=5, tolerance=1e-9))


def test_a_metal_tip_with_no_settled_field_is_a_failure():
    tip = Polygon(vertices=((0, 0), (0.06, 0), (0.03, 0.2)), material=Material(epsilon=-8 + 0.3j))
    with pytest.raises(SolveError, match="Round the corner"):
        solve(Helmholtz(wavelength=0.8, period=0.4, angle=30, polarization="Hz", shapes=(tip,)))


def test_the_pml_reflects_far_less_than_the_sponge():
    kinds = {kind: Absorber(kind=kind, thickness=0.8) for kind in ("pml", "sponge")}
    errors = {
        kind: abs(solve(slab(absorber=absorber))["transmittance"] - 0.97520563) for kind, absorber in kinds.items()
    }
    assert errors["pml"] < 1e-6 < 1e-4 < errors["sponge"] < 0.2


coordinates = st.integers(-40, 40).map(lambda n: n / 100)
sizes = st.integers(1, 40).map(lambda n: n / 100)
materials = st.sampled_from([2.25, 12, 9 + 1j]).map(lambda epsilon: Material(epsilon=epsilon))
shapes = st.one_of(
    st.builds(lambda x, y, w, h, m: box((x, x + w), (y, y + h), m), coordinates, coordinates, sizes, sizes, materials),
    st.builds(Circle, center=st.tuples(coordinates, coordinates), radius=sizes, material=materials),
    st.builds(Polygon, vertices=st.tuples(*[st.tuples(coordinates, coordinates)] * 3), material=materials),
)


@given(
    shapes=st.lists(shapes, min_size=1, max_size=3),
    angle=st.floats(-60, 60),
    polarization=st.sampled_from(["Ez", "Hz"]),
)
def test_any_cell_conserves_power_and_is_reciprocal(shapes, angle, polarization):
    problem = Helmholtz(
        wavelength=1.03,
        period=0.7,
        angle=angle,
        polarization=polarization,
        below=Material(index=1.5),
        shapes=tuple(shapes),
    )
    solution = solve(problem)
    mirrored = solve(replace(problem, angle=-angle))
    assert solution["transmittance"] + solution["reflectance"] + solution["absorptance"] == pytest.approx(1, abs=1e-8)
    assert solution["transmitted_orders"].sum() == pytest.approx(solution["transmittance"], abs=1e-8)
    assert solution["r"] == pytest.approx(mirrored["r"], abs=1e-6)


@pytest.mark.parametrize("shift", [0.123, 0.45, -2.0])
def test_shapes_wrap_around_the_period(shift):
    def rods(x):
        return (Circle(center=(x, 0.2), radius=0.2, material=Material(epsilon=6)),)

    centred = shared_solve(grating(shapes=rods(0)))
    assert solve(grating(shapes=rods(shift)))["t"] == pytest.approx(centred["t"], abs=1e-5)


@pytest.mark.parametrize("method", ["fem", "rcwa"])
def test_a_shape_of_the_half_space_s_own_material_absorbs(method):
    metal = Material(index=3.5 + 2.8j)
    shapes = Rectangle(y=(0, 1), material=metal), Rectangle(y=(1, 1.1), material=Material(epsilon=2.1))
    solution = solve(Helmholtz(method=method, wavelength=0.6, period=0.3, above=metal, shapes=shapes))
    assert (solution["transmittance"], solution["absorptance"]) == pytest.approx((0, 0.4984), abs=1e-4)


@pytest.mark.parametrize("method", ["fem", "rcwa"])
@pytest.mark.parametrize(
    "media",
    [{}, {"below": "air"}, {"below": Material(index=1.1), "above": Material(epsilon=1.21)}],
    ids=["left out", "by name", "by index and by permittivity"],
)
def test_faces_do_not_depend_on_how_the_half_spaces_are_spelt(method, media):
    layer = Rectangle(y=(0.2, 0.5), material=Material(epsilon=4))
    solution = solve(slab(shapes=(layer,), method=method, **media))
    around = 1.21 if len(media) == 2 else 1
    assert solution["t"] == pytest.approx(stack(0.8, [(4, 0.3)], around, around)[0], abs=1e-7)


def test_a_sharp_resonance_is_refined_without_being_asked():
    mirror = [(12, 0.25 / np.sqrt(12)), (1, 0.25)] * 3
    layers = [*mirror, (12, 0.5 / np.sqrt(12)), *mirror[::-1]]
    faces = np.cumsum([0, *(thickness for _, thickness in layers)])
    shapes = tuple(Rectangle(y=faces[i : i + 2], material=Material(epsilon=e)) for i, (e, _) in enumerate(layers))
    cavity = Helmholtz(wavelength=1, period=0.2, shapes=shapes, resolution=8)
    assert abs(solve(replace(cavity, order=4))["t"] - stack(1, layers)[0]) > 0.1
    solution = solve(cavity)
    assert abs(solution["t"] - stack(1, layers)[0]) <= solution["error_estimate"] <= 0.003


def test_a_tolerance_covers_the_absorber():
    thin = slab(absorber=Absorber(thickness=0.3, reflection=0.05))
    assert abs(solve(thin)["transmittance"] - 0.97520563) > 1e-3
    assert solve(replace(thin, tolerance=1e-3))["transmittance"] == pytest.approx(0.97520563, abs=1e-3)


def test_reference_planes_move_the_phase():
    plain = solve(slab())
    moved = solve(slab(reference_planes=(-0.1, 0.5)))
    k = 2 * np.pi / 0.8
    assert moved["t"] == pytest.approx(plain["t"] * np.exp(0.3j * k))
    assert moved["r"] == pytest.approx(plain["r"] * np.exp(0.2j * k))
    assert (plain["lower_plane"], plain["upper_plane"], moved["upper_plane"]) == (0, 0.3, 0.5)


@polarizations
@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [({"as_polygon": True}, 1e-3), ({"absorber": Absorber()}, 1e-3), ({"order": 1, "resolution": 80}, 0.1)],
)
def test_the_field_is_the_same_on_every_mesh_and_beyond_it(polarization, changes, tolerance):
    x = np.linspace(-1.3, 1.3, 31)
    y = np.linspace(-1.5, 1.6, 37)[:, None]
    expected = shared_solve(grating(polarization, domain=Domain(y=(-2, 2)))).field(x, y)
    np.testing.assert_allclose(
        solve(grating(polarization, **changes)).field(x, y), expected, atol=tolerance * abs(expected).max()
    )


@pytest.mark.parametrize(("order", "tolerance"), [(None, 1e-7), (1, 2e-2)])
def test_a_sheet_of_current_radiates_its_closed_form(order, tolerance):
    probes = (PointProbe(name="spot", position=(0.1, 0.5)), LineProbe(name="cut", x=0.0, y=(0.3, 0.8), samples=3))
    glass = Material(index=1.5)
    sheet = (LineSource(y=0.2, amplitude=2),)
    solution = solve(
        Helmholtz(
            wavelength=1, period=0.4, angle=30, below=glass, above=glass, sources=sheet, probes=probes, order=order
        )
    )
    kx = 3 * np.pi * np.sin(np.pi / 6)
    ky = 3 * np.pi * np.cos(np.pi / 6)
    strength = -2 * np.pi / ky
    assert solution["spot"] == pytest.approx(strength * np.exp(1j * (0.1 * kx + 0.3 * ky)), abs=tolerance)
    assert solution["cut_field"] == pytest.approx(
        strength * np.exp(1j * ky * np.array([0.1, 0.35, 0.6])), abs=tolerance
    )
    assert solution["power_above"] == pytest.approx(strength**2 * ky / (2 * np.pi) * 0.4, abs=tolerance)


@polarizations
def test_a_pixel_map_is_the_shape_that_it_draws(polarization):
    values = np.ones((3, 9))
    values[:, 2:6] = 12
    pixels = (Pixels(x=(0, 0.9), y=(0, 0.3), values=values),)
    assert solve(grating(polarization, shapes=pixels))["t"] == pytest.approx(
        solve(grating(polarization))["t"], abs=1e-9
    )


@pytest.mark.parametrize("period", [0.2, None])
@pytest.mark.parametrize("sources", [{}, {"sources": (LineSource(x=(0, 0.1), y=0.5),)}], ids=["plane wave", "line"])
def test_every_output_is_announced_reserved_and_documented(period, sources):
    problem = slab(period=period, **sources)
    solution = solve(problem)
    scalars = {name: value for name, value in solution.items() if np.ndim(value) == 0}
    kinds = {name: complex if np.iscomplexobj(value) else float for name, value in scalars.items()}
    assert kinds == scalar_outputs(problem)
    assert set(solution) <= set(OUTPUT_NAMES)
    assert all(re.search(rf"\b{name}[,:]", Solution.__doc__) for name in solution)
