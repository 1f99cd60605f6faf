"""Finite elements solve any periodic cell: closed forms, the 2D solver, the laws of symmetry, and awkward meshes."""

from dataclasses import replace

import numpy as np
import pytest

from neon_hpc import solve
from neon_hpc.errors import SolveError
from neon_hpc.problems import (
    Circle,
    Ellipse,
    Footprint,
    Helmholtz,
    Layer,
    Material,
    Pixels,
    Polygon,
    Rectangle,
    UnitCell,
)
from neon_hpc.problems.cell_outputs import AMPLITUDES, OUTPUTS
from neon_hpc.problems.painting import painted_regions
from neon_hpc.solvers.linear import subspaces
from neon_hpc.solvers.unit_cell import resolution, solving
from neon_hpc.solvers.unit_cell.mesh import map_weights
from neon_hpc.solvers.unit_cell.meshing import mesh_of
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.torus import cross
from tests.physics.references import pillar

GLASS, DENSE, LOSSY, METAL = (Material(epsilon=epsilon) for epsilon in (2.25, 4, 3 + 0.6j, -20 + 2j))


def cell(*layers, **changes):
    return UnitCell(**{"method": "fem", "wavelength": 1, "layers": layers} | changes)


def jones(solution, side):
    return np.array([[solution[f"{side}{leaving}{incident}"] for incident in "xy"] for leaving in "xy"])


def films_by_recursion(media, thicknesses, in_plane, is_p):
    """Give the tangential E and the admittance looking up on each face, and the media's admittances and kz."""
    kz = np.sqrt(np.array(media, complex) - in_plane**2)
    admittances = np.array(media) / kz if is_p else kz
    phases = 2 * np.pi * kz[1:-1] * thicknesses
    seen = [admittances[-1]]
    for film, phase in zip(admittances[-2:0:-1], phases[::-1], strict=True):
        seen.insert(0, film * (seen[0] - 1j * film * np.tan(phase)) / (film - 1j * seen[0] * np.tan(phase)))
    fields = [2 * admittances[0] / (admittances[0] + seen[0])]
    for film, phase, under in zip(admittances[1:-1], phases, seen, strict=False):
        fields.append(fields[-1] * (np.cos(phase) + 1j * under / film * np.sin(phase)))
    return np.array(fields), np.array(seen), admittances, kz


@pytest.mark.parametrize(
    ("media", "thicknesses"),
    [([1, 2.25], []), ([2.25, 4, 9, 3 + 0.6j, 1.5 + 0.2j], [0.13, 0, 0.2])],
    ids=["one", "films"],
)
def test_flat_faces_give_fresnels_amplitudes_and_fields_at_conical_incidence(media, thicknesses):
    below, *fills, above = (Material(epsilon=epsilon) for epsilon in media)
    layers = [Layer(thickness=thickness, fill=fill) for thickness, fill in zip(thicknesses, fills, strict=True)]
    height = sum(thicknesses)
    settings = {"angle": -35, "azimuth": 50, "order": 3, "reference_planes": (-0.3, height + 0.1)}
    solution = solve(cell(*layers, lattice=((0.2, 0.05), (0.5, 0.3)), below=below, above=above, **settings))
    in_plane = np.sqrt(media[0]) * np.sin(np.radians(-35))
    along = np.array([np.cos(np.radians(50)), np.sin(np.radians(50))])
    field = solution.field(0.7, -0.4, height + 0.02)[:, :, 0, 0, 0]
    for incident, axis in enumerate("xy"):
        fields, seen, admittances, kz = films_by_recursion(media, thicknesses, in_plane, is_p=axis == "x")
        before, after = np.exp(2j * np.pi * kz[[0, -1]] * [0.3, 0.1])
        fluxes = abs(fields) ** 2 * seen.real / admittances[0].real
        through = fields[-1] * np.sqrt(admittances[-1].real / admittances[0].real) * before * after
        unit = np.eye(2)[incident]
        np.testing.assert_allclose(jones(solution, "j")[:, incident], through * unit, atol=2e-4)
        np.testing.assert_allclose(jones(solution, "r")[:, incident], (fields[0] - 1) * before**2 * unit, atol=2e-4)
        np.testing.assert_allclose(solution[f"layer_absorptance_{axis}"], -np.diff(fluxes), atol=2e-4)
        assert solution[f"transmittance_{axis}"] == pytest.approx(fluxes[-1], abs=2e-4)
        p_wave = np.cos(np.radians(35)) * np.r_[along, -in_plane / kz[-1]]
        phase = np.exp(2j * np.pi * (in_plane * along @ [0.7, -0.4] + kz[-1] * 0.02))
        expected = fields[-1] * phase * (p_wave if axis == "x" else np.array([-along[1], along[0], 0]))
        np.testing.assert_allclose(field[incident], expected, atol=3e-3)


def test_a_stripe_with_sloped_walls_is_the_2d_solvers_trapezoid_within_its_estimate():
    slope = 0.15 * np.tan(np.radians(20))
    corners = ((-0.1 - slope, 0), (0.3 + slope, 0), (0.3 - slope, 0.3), (-0.1 + slope, 0.3))
    stripe = Rectangle(x=(-0.1, 0.3), y=None, sidewall_angle=20, material=LOSSY)
    solution = solve(cell(Layer(thickness=0.3, shapes=(stripe,)), period=(0.8, 0.7), angle=25, below=GLASS))
    flat = Helmholtz(
        wavelength=1, period=0.8, angle=25, below=GLASS, shapes=(Polygon(vertices=corners, material=LOSSY),)
    )
    along_s, along_p = (solve(replace(flat, polarization=name, tolerance=1e-4)) for name in ("Ez", "Hz"))
    errors = [solution["jyy"] - along_s["t"], solution["ryy"] - along_s["r"], solution["jxx"] - along_p["t"]]
    for axis, expected in (("y", along_s), ("x", along_p)):
        errors.append(solution[f"absorptance_{axis}"] - expected["absorptance"])
        for name in ("transmitted_orders", "reflected_orders"):
            errors.extend(solution[f"{name}_{axis}"][:, 0] - expected[name])
    assert np.abs(errors).max() < min(solution["error_estimate"], 1e-3)


def test_a_shifted_pillar_in_a_whole_cell_is_the_upright_one_in_a_quarter():
    shape = Footprint(kind="ellipse", length=0.4, width=0.25)
    upright = pillar(wavelength=0.8, period=0.6, height=0.2, material=LOSSY, shape=shape, azimuth=30)
    upright = replace(upright, method="fem", order=3)
    (layer,) = upright.cell().layers
    shifted = replace(layer, shapes=(replace(layer.shapes[0], center=(0.25, -0.1)),))
    quarter = solve(upright)
    whole = solve(replace(upright.cell(), layers=(shifted,)))
    m, n = np.mgrid[-1:2, -1:2]
    phases = np.exp(-2j * np.pi * (0.25 * m - 0.1 * n) / 0.6)
    assert abs(quarter["rxx_orders"][2, 1]) > 0.02 and abs(quarter["jxy"]) > 0.01
    for name, kind in OUTPUTS.items():
        factor = phases if kind is complex and name not in AMPLITUDES else 1
        np.testing.assert_allclose(whole[name], quarter[name] * factor, atol=2e-3, err_msg=name)
    x = np.array([-0.27, 0.05, 0.9])
    y = np.array([-0.04, 0.22])
    z = [-0.1, 0.1, 0.3]
    np.testing.assert_allclose(whole.field(x + 0.25, y - 0.1, z), quarter.field(x, y, z), atol=0.06)


def test_a_cell_with_no_symmetry_is_reciprocal_and_the_same_on_other_lattice_vectors(monkeypatch):
    lower = Layer(
        thickness=0.15, shapes=(Ellipse(length=0.5, width=0.3, rotation=25, sidewall_angle=12, material=DENSE),)
    )
    upper = Layer(thickness=0.1, shapes=(Polygon(vertices=((0, 0), (0.45, 0.1), (0.1, 0.4)), material=LOSSY),))
    problem = cell(lower, upper, lattice=((0.7, 0), (0.2, 0.6)), angle=40, azimuth=20, below=GLASS, order=2)
    there = solve(problem)
    back = solve(replace(problem, angle=-40))
    assert abs(there["rxy"] - there["ryx"]) > 0.005
    np.testing.assert_allclose(jones(back, "r"), jones(there, "r").T, atol=1e-9)
    assert there["reflected_orders_x"].sum() == pytest.approx(there["reflectance_x"], abs=1e-9)

    # With b − a in place of b, order (m, n) is called (m, n − m).
    other = solve(replace(problem, lattice=((0.7, 0), (-0.5, 0.6))))
    (m, n), (other_m, other_n) = (np.array(solution["rxy_orders"].shape) // 2 for solution in (there, other))
    assert abs(there["rxy_orders"][m - 1, n]) > 0.002
    assert other["rxy_orders"][other_m - 1, other_n + 1] == pytest.approx(there["rxy_orders"][m - 1, n], abs=5e-4)

    # The iteration agrees with the factorisation, which takes over where the iteration does not converge.
    monkeypatch.setattr(resolution, "MOST_FACTORISED", 0)
    with monkeypatch.context() as patch:
        patch.delattr(solving, "solve_linear")
        for solver in ("auto", "scipy"):
            np.testing.assert_allclose(jones(solve(replace(problem, solver=solver)), "j"), jones(there, "j"), atol=1e-5)
    monkeypatch.setattr(subspaces, "MAX_STEPS", 1)
    np.testing.assert_allclose(jones(solve(problem), "j"), jones(there, "j"), atol=1e-9)


def test_the_iteration_converges_in_a_layer_that_is_thick_enough_to_resonate(monkeypatch):
    monkeypatch.setattr(resolution, "MOST_FACTORISED", 0)
    monkeypatch.setattr(subspaces, "MAX_STEPS", 20)
    monkeypatch.delattr(solving, "solve_linear")
    posts = Layer(thickness=1, shapes=(Circle(radius=0.3, material=GLASS),))
    solution = solve(cell(posts, period=1.1, angle=30, azimuth=30, order=2))
    assert solution["transmittance_x"] + solution["reflectance_x"] == pytest.approx(1, abs=1e-5)


def test_edge_layers_bring_a_metal_patch_from_the_whole_cell_to_the_quarters_answer():
    patch = pillar(0.25, 0.25, wavelength=1, height=0.05, material=METAL, method="fem", order=2, edge_layers=2)
    expected = solve(patch)["jxx"]
    plain, graded = (solve(replace(patch.cell(), order=2, edge_layers=layers))["jxx"] for layers in (0, 2))
    assert abs(graded - expected) < abs(plain - expected) / 3


def disc(radius, x=0.0, **changes):
    return Circle(radius=radius, center=(x, 0), **{"material": DENSE} | changes)


def block(x, y, **changes):
    return Rectangle(x=x, y=y, **{"material": DENSE} | changes)


AWKWARD = {
    "touching its copies": [[disc(0.4)]],
    "tangent to another layer's": [[disc(0.3)], [disc(0.2, 0.1)], [block((-0.3, 0.3), (-0.2, 0.2))]],
    "a hair apart": [[disc(0.3)], [disc(0.30005)]],
    "over several cells": [[block((-1, 1), (-0.05, 0.05), rotation=33)]],
    "metal corner to corner": [
        [block((0, 0.4), (0, 0.4), material=METAL), block((-0.4, 0), (-0.4, 0), material=METAL)]
    ],
    "rounded and sloped": [[block((-0.3, 0.2), (-0.1, 0.2), corner_radius=0.04, sidewall_angle=-10)], [disc(0.2, 0.2)]],
    "merging as it widens": [[disc(0.39, sidewall_angle=8)]],
    "a cone": [[disc(0.1, sidewall_angle=40)]],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_shapes_are_meshed_with_their_true_areas_at_any_height(name):
    problem = cell(*(Layer(thickness=0.3, shapes=tuple(shapes)) for shapes in AWKWARD[name]), period=0.8)
    mesh = mesh_of(Cell.of(problem))
    for number, slab in enumerate(mesh.slabs[1:-1], start=1):
        z = 0.7 * slab.bottom + 0.3 * slab.top
        areas = np.zeros(2)
        for elements in mesh.blocks:
            points, weights = elements.shape.quadrature(6)
            jacobians = cross(*elements.at_height(slab, z)[0] @ map_weights(elements.shape, points)[1:])
            assert jacobians.min() > 0
            areas += np.bincount(elements.permittivities[number] != 1, jacobians @ weights, minlength=2)
        layer = problem.layers[slab.layer]
        void = painted_regions(layer, problem.lattice_vectors(), z / 0.3 - slab.layer, arc_step=0.01)[0].area
        has_collision = name in ("merging as it widens", "a cone")
        assert areas == pytest.approx([void, 0.64 - void], abs=3e-3 if has_collision else 2e-4)


def test_a_cell_that_is_too_large_is_refused_with_the_cause():
    noise = Pixels(values=1 + np.random.default_rng(0).random((300, 300)))
    with pytest.raises(SolveError, match="over 20,000 vertices"):
        solve(cell(Layer(thickness=0.3, shapes=(noise,)), period=1))
    with pytest.raises(SolveError, match=r"GB for [\d,]+ unknowns"):
        solve(cell(Layer(thickness=6000, shapes=(disc(0.3),)), period=1))
