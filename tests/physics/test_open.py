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
    Rectangle,
)
from tests.physics.references import box, cylinder, stack

polarizations = pytest.mark.parametrize("polarization", ["Ez", "Hz"])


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


def test_order_one_is_the_five_point_stencil_on_pixel_centres():
    count, step, k = 41, 0.05, 2 * np.pi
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
