"""Problems that are open on all sides, against series, closed forms, and each other."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse, special
from scipy.sparse.linalg import spsolve

from neon_hpc import solve
from neon_hpc.errors import GeometryError, SolveError
from neon_hpc.problems import (
    Absorber,
    Circle,
    Domain,
    Helmholtz,
    LineSource,
    Material,
    Pixels,
    PointProbe,
    PointSource,
    Polygon,
    Rectangle,
)
from tests.physics.references import box, cylinder, stack

polarizations = pytest.mark.parametrize("polarization", ["Ez", "Hz"])
shared_solve = cache(solve)  # for an answer with which several tests compare theirs


def rod(radius, epsilon, polarization, **changes):
    return Helmholtz(
        wavelength=1,
        polarization=polarization,
        shapes=(Circle(radius=radius, material=Material(epsilon=epsilon)),),
        **changes,
    )


def test_the_series_gives_the_published_width():
    assert cylinder(0.3, 4, "Hz")[0] == pytest.approx(2.34252517, abs=1e-8)


@polarizations
@pytest.mark.parametrize(
    ("radius", "epsilon"),
    [(0.1, 4), (0.3, 4), (0.8, 4), (0.01, 2), (0.25, 12 + 1j), (0.05, -3 + 0.5j), (0.2, -45 + 3j)],
)
def test_a_cylinder_matches_the_bessel_series(radius, epsilon, polarization):
    solution = solve(rod(radius, epsilon, polarization, angle=25))
    widths = solution["scattering_width"], solution["absorption_width"]
    assert widths == pytest.approx(cylinder(radius, epsilon, polarization), rel=5e-4, abs=1e-12)


@polarizations
def test_curved_triangles_converge_exponentially(polarization):
    exact = cylinder(0.3, 4, polarization)[0]
    errors = [
        abs(solve(rod(0.3, 4, polarization, order=p, resolution=2.5 * p))["scattering_width"] - exact)
        for p in (3, 5, 7)
    ]
    assert errors[0] > 20 * errors[1] > 400 * errors[2]


@polarizations
def test_the_five_point_scheme_averages_cut_cells(polarization):
    assert solve(rod(0.3, 4, polarization, order=1))["scattering_width"] == pytest.approx(
        cylinder(0.3, 4, polarization)[0], rel=0.02
    )


@pytest.mark.parametrize(
    "shapes", [(), (Circle(center=(0.5, 0), radius=0.1, material="air"),)], ids=["quads", "triangles"]
)
def test_a_point_source_radiates_a_hankel_function(shapes):
    probes = (PointProbe(name="far", position=(1.3, 0.6)), PointProbe(name="near", position=(0.15, 0.2)))
    solution = solve(Helmholtz(wavelength=1, shapes=shapes, sources=(PointSource(position=(0.1, 0.2)),), probes=probes))
    expected = -np.pi / 2 * special.hankel1(0, 2 * np.pi * np.array([np.hypot(1.2, 0.4), 0.05]))
    assert [solution["far"], solution["near"]] == pytest.approx(expected, rel=1e-3)
    assert solution["radiated_power"] == pytest.approx(np.pi / 2, rel=1e-4)


def test_a_slanted_line_source_radiates_as_a_level_one():
    lines = LineSource(x=(0, 0.5), y=0.0), LineSource(x=(0, 0.3), y=(0, 0.4))
    level, slanted = (solve(Helmholtz(wavelength=1, sources=(line,)))["radiated_power"] for line in lines)
    assert slanted == pytest.approx(level, rel=1e-4)


@polarizations
def test_layers_of_an_open_problem_scatter_nothing(polarization):
    film = Rectangle(y=(0, 0.2), material=Material(epsilon=6 + 1j))
    solution = solve(
        Helmholtz(wavelength=1, angle=20, polarization=polarization, below=Material(index=1.5), shapes=(film,))
    )
    r = stack(1, [(6 + 1j, 0.2)], 2.25, 1, 20, polarization)[1]
    assert solution["scattering_width"] == pytest.approx(0, abs=1e-20)
    assert solution.field(0, 0) == pytest.approx(1 + r, abs=1e-7)


@polarizations
def test_a_block_on_a_guiding_film_does_not_depend_on_mesh_or_domain(polarization):
    def width(as_polygon, **changes):
        shapes = (
            Rectangle(y=(0, 0.15), material=Material(index=2.5)),
            box((0, 0.3), (0.15, 0.3), Material(index=2), as_polygon),
        )
        return solve(
            Helmholtz(wavelength=1, polarization=polarization, below=Material(index=1.5), shapes=shapes, **changes)
        )["scattering_width"]

    assert [width(True), width(False, domain=Domain(x=(-2, 2), y=(-1, 1.5)))] == pytest.approx(
        [width(False)] * 2, rel=1e-3
    )


def wire_before_silver(**changes):
    shapes = Rectangle(y=(0, 0.01), material="TiO2"), Circle(center=(0, -0.025), radius=0.02, material="Si")
    return Helmholtz(wavelength=0.43, polarization="Hz", above="Ag", shapes=shapes, **changes)


def test_a_plasmon_that_runs_backwards_leaves_the_domain():
    solution = solve(wire_before_silver())
    assert (solution["scattering_width"], solution["peak_intensity"]) == pytest.approx((0.10293, 27.77), rel=2e-4)


def test_an_absorber_that_amplifies_it_is_caught():
    with pytest.raises(SolveError, match="gives out power"):
        solve(wire_before_silver(absorber=Absorber(thickness=0.3)))


@pytest.mark.parametrize("tolerance", [None, 1e-4])
@pytest.mark.parametrize(("wavelength", "total"), [(0.38, 2.6874), (0.4, 11.4896)])
def test_an_emitter_on_such_a_stack_matches_the_sommerfeld_integral(wavelength, total, tolerance):
    films = Rectangle(y=(0, 0.02), material="Ag"), Rectangle(y=(0.02, 0.04), material=Material(epsilon=6))
    source = PointSource(position=(0, -0.01))
    solution = solve(
        Helmholtz(
            wavelength=wavelength, polarization="Hz", above="Ag", shapes=films, sources=(source,), tolerance=tolerance
        )
    )
    assert solution["radiated_power"] + solution["absorbed_power"] == pytest.approx(total, rel=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {"shapes": (Rectangle(y=(0, 0.2), material="Au"),)},
        {"above": "Au"},
        {"shapes": (Rectangle(x=(-1, 1), y=(0, 0.2), material="Au"),), "domain": Domain(x=(-1, 1))},
        {"shapes": (Rectangle(y=(0, 0.02), material="Au"),), "domain": Domain(y=(-0.3, 0.02))},
    ],
    ids=["a layer", "a half-space", "a bar across the domain", "a layer up to the domain's edge"],
)
def test_what_a_mirror_takes_from_an_emitter_is_absorbed(changes):
    solution = solve(
        Helmholtz(wavelength=0.55, polarization="Hz", sources=(PointSource(position=(0, -0.01)),), **changes)
    )
    assert solution["radiated_power"] == pytest.approx(2.783, abs=0.002)
    assert solution["radiated_power"] + solution["absorbed_power"] == pytest.approx(7.238, abs=0.002)


def test_an_emitter_in_water_reaches_the_far_field():
    mirror = Rectangle(y=(0, 0.2), material="Au")
    source = PointSource(position=(0, -0.1))
    measured, clear = (
        solve(Helmholtz(wavelength=0.6, below=water, shapes=(mirror,), sources=(source,)))["radiated_power"]
        for water in ("H2O", Material(index=1.332))
    )
    assert measured == pytest.approx(clear, rel=1e-4) and clear > 1


@polarizations
@pytest.mark.parametrize("form", ["rectangle", "polygon", "pixels", "upright"])
def test_a_guide_that_ends_on_the_domain_s_edge_goes_on(polarization, form):
    silicon = Material(epsilon=12)

    def power(shape, domain):
        problem = Helmholtz(
            wavelength=1.55,
            polarization=polarization,
            shapes=(shape,),
            domain=domain,
            sources=(PointSource(position=(0, 0)),),
        )
        return shared_solve(problem)["radiated_power"]

    along = (-1, 1.2)
    across = (-0.1, 0.1)
    guide = {
        "rectangle": box(along, across, silicon),
        "polygon": box((-1, 1.3), across, silicon, as_polygon=True),
        "pixels": Pixels(x=along, y=(-0.1, 0.3), values=((12, 12), (1, 1))),
        "upright": box(across, along, silicon),
    }[form]
    domain = Domain(y=along) if form == "upright" else Domain(x=along)
    assert power(guide, domain) == pytest.approx(power(Rectangle(y=across, material=silicon), Domain()), rel=1e-3)


def test_a_guide_that_leaves_aslant_goes_on_as_it_runs():
    def power(guide, **changes):
        problem = Helmholtz(wavelength=1, shapes=(guide,), sources=(PointSource(position=(0, 0)),), **changes)
        return solve(problem)["radiated_power"]

    half = 0.1 * np.hypot(1, 0.3)
    corners = [(x, 0.3 * x + y) for x, y in ((-0.8, -half), (0.8, -half), (0.8, half), (-0.8, half))]
    slanted = power(Polygon(vertices=corners, material=Material(index=2)), domain=Domain(x=(-0.8, 0.8)))
    assert slanted == pytest.approx(power(Rectangle(y=(-0.1, 0.1), material=Material(index=2))), rel=0.003)


@pytest.mark.parametrize(
    ("wavelength", "metal", "gap", "emitted"),
    [(0.633, Material(epsilon=-18.3 + 0.48j), 0.27, 27.134), (1, Material(epsilon=-50), 0.45, 0)],
)
def test_an_emitter_between_metals_near_their_cut_off(wavelength, metal, gap, emitted):
    gap_of_air = Rectangle(y=(0, gap), material="air")
    source = PointSource(position=(0, 0.12))
    solution = solve(
        Helmholtz(wavelength=wavelength, below=metal, above=metal, shapes=(gap_of_air,), sources=(source,))
    )
    assert solution["radiated_power"] + solution["absorbed_power"] == pytest.approx(emitted, rel=1e-4, abs=1e-9)


def test_a_mode_that_leaks_within_a_billionth_of_one_angle_reaches_the_far_field():
    def radiated(*film):
        oxide = Rectangle(y=(0, 0.9), material=Material(index=1.44))
        core = Rectangle(y=(0.9, 1.12), material=Material(index=3.48))
        source = PointSource(position=(0, 1.01))
        return solve(
            Helmholtz(wavelength=1.55, below=Material(index=3.48), shapes=(oxide, core, *film), sources=(source,))
        )["radiated_power"]

    assert radiated(Rectangle(y=(3, 3.01), material=Material(epsilon=1 + 0.01j))) == pytest.approx(
        radiated(), rel=0.003
    )


def test_aluminium_at_a_terahertz_needs_no_fine_mesh_inside():
    def widths(epsilon):
        block = box((0, 240), (0, 240), Material(epsilon=epsilon))
        solution = solve(Helmholtz(wavelength=300, polarization="Hz", shapes=(block,)))
        return solution["scattering_width"], solution["absorption_width"]

    # A good conductor scatters as a perfect one, and absorbs in proportion to its skin depth.
    scattered, absorbed = widths(-3.4e4 + 6.4e5j)
    better_scattered, better_absorbed = widths(-13.6e4 + 25.6e5j)
    assert scattered == pytest.approx(better_scattered, rel=0.005)
    assert absorbed == pytest.approx(2 * better_absorbed, rel=0.02)


def test_order_one_is_the_five_point_stencil_on_pixel_centres():
    count = 41
    step = 0.05
    k = 2 * np.pi
    epsilon = 1 + 2 * np.random.default_rng(0).random((count, count)) + 8j  # so lossy that the edges do not matter
    second = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(count, count)) / step**2
    load = np.zeros((count, count), complex)
    load[20, 22] = 1j * k / step**2
    expected = spsolve(
        sparse.kronsum(second, second).tocsc() - k**2 * sparse.diags_array(epsilon.ravel()), load.ravel()
    )
    centres = (np.arange(count) + 0.5) * step
    pixels = Pixels(x=(0, count * step), y=(0, count * step), values=epsilon)
    solution = solve(
        Helmholtz(wavelength=1, order=1, shapes=(pixels,), sources=(PointSource(position=(centres[22], centres[20])),))
    )
    np.testing.assert_allclose(
        solution.field(centres, centres[:, None])[14:27, 14:27], expected.reshape(count, count)[14:27, 14:27], atol=1e-6
    )


def test_the_field_is_nan_in_the_absorber():
    solution = solve(rod(0.1, 4, "Ez", domain=Domain(x=(-1, 1), y=(-1, 1)), absorber=Absorber(thickness=0.5)))
    assert np.isfinite(solution.field([0.99, 1.1], 0)).tolist() == [True, False]


def test_a_domain_must_hold_the_structure():
    with pytest.raises(GeometryError, match="must reach past the structure"):
        solve(rod(0.5, 4, "Ez", domain=Domain(x=(-0.4, 1))))


@pytest.mark.parametrize("order", [None, 1])
def test_a_problem_too_large_for_memory_is_refused_before_it_is_built(order):
    with pytest.raises(SolveError, match="GB"):
        solve(rod(3e5, 4, "Ez", order=order))
