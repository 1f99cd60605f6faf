from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neon_hpc import solve
from neon_hpc.errors import GeometryError, InputError, SolveError
from neon_hpc.problems import Footprint, Material
from neon_hpc.solvers import modal
from tests.physics.references import PILLARS, pillar, pillar_error, stack

methods = pytest.mark.parametrize("method", ["rcwa", "fem"])


def jones(problem):
    solution = solve(problem)
    return np.array([solution["jxx"], solution["jyy"]])


@pytest.mark.parametrize(("method", "rows"), [("rcwa", PILLARS), ("fem", PILLARS[6::4])], ids=["rcwa", "fem"])
def test_default_settings_are_within_the_reference_s_uncertainty_and_0_002_and_conserve_power(method, rows):
    for row in rows:
        solution = solve(pillar(*row[:3], method=method))
        assert pillar_error(row, solution["jxx"], solution["jyy"]) <= row[-1] + 0.002
        assert solution["error_estimate"] <= 0.01
        for axis in "xy":
            assert solution[f"transmittance_{axis}"] + solution[f"reflectance_{axis}"] == pytest.approx(1, abs=1e-9)


def test_the_plainest_elements_are_within_a_hundredth():
    for row in PILLARS:
        assert pillar_error(row, *jones(pillar(*row[:3], method="fem", order=3))) <= 0.01


@pytest.mark.parametrize(
    ("sizes", "media", "output", "right"),
    [
        ((0.532, 0.35, 0.6, 0.14, 0.14), ("TiO2", "SiO2", "air"), "jxx", -0.8373 + 0.5273j),
        ((0.4676, 0.3376, 0.862, 0.1361, 0.1361), (2.42, 1.77, 1), "jxx", -0.8979 + 0.1625j),
        ((0.8431, 0.3158, 0.6539, 0.301, 0.3044), (2.4, 1.45, 1), "jyy", -0.9145 - 0.3192j),
        ((1.1109, 0.5986, 0.7554, 0.2869, 0.3014), (3.5, 1.45, 1.55), "jyy", -0.2074 - 0.3432j),
    ],
    ids=["TiO2 post", "GaN post", "narrow gap", "clad and resonant"],
)
def test_round_pillars_match_refined_elements(sizes, media, output, right):
    wavelength, period, height, length, width = sizes
    material, below, above = (medium if isinstance(medium, str) else Material(index=medium) for medium in media)
    shape = Footprint(kind="ellipse", length=length, width=width)
    problem = pillar(
        wavelength=wavelength, period=period, height=height, shape=shape, material=material, below=below, above=above
    )
    assert solve(problem)[output] == pytest.approx(right, abs=0.01)
    assert solve(replace(problem, tolerance=0.005))[output] == pytest.approx(right, abs=0.005)


@pytest.mark.parametrize("kind", ["rectangle", "ellipse"])
def test_the_error_falls_at_least_as_the_third_power_of_the_orders(kind):
    problem = pillar(wavelength=0.633, shape=Footprint(kind=kind, length=0.2, width=0.2))
    first, second, third = (solve(replace(problem, orders=orders))["jxx"] for orders in (8, 12, 18))
    assert np.log(abs(first - second) / abs(second - third)) / np.log(1.5) >= 3


def test_a_resonance_magnifies_a_weak_loss():
    slits = pillar(0.595, 0.6, 0.949619, period=0.6, height=0.2, material=Material(index=2 + 3e-5j), below="air")
    assert solve(slits)["absorptance_y"] == pytest.approx(0.4999, abs=0.01)  # as the 2D elements have it


def test_a_forward_mode_derivative_is_refused():
    length = torch.tensor(0.2, dtype=torch.float64)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(InputError, match="forward-mode"):
        modal.solve(pillar(torch.autograd.forward_ad.make_dual(length, length), 0.2, 0.7, orders=4))


@pytest.mark.parametrize(("length", "step"), [(0.4, -2e-4), (0.0, 2e-4)], ids=["touching", "absent"])
def test_a_size_on_its_bound_has_a_gradient(length, step):
    def t(length):
        return modal.solve(pillar(length, 0.2, 0.7, orders=6))["jxx"].real

    size = torch.tensor(length, dtype=torch.float64, requires_grad=True)
    difference = float(t(length + step) - t(length)) / step
    assert float(torch.autograd.grad(t(size), size)[0]) == pytest.approx(difference, rel=0.02)


def test_a_pillar_that_does_not_settle_fails():
    with pytest.raises(SolveError, match="does not settle"):
        solve(pillar(0.2, 0.2, 0.8, height=0.1, material=Material(epsilon=-2)))


@methods
def test_a_gold_bar_in_the_infrared_is_refined_to_its_value(method):
    bar = pillar(0.87, 0.23, 6.1, period=1.75, height=0.07, material="Au/Olmon-ev", below=Material(index=3.41))
    assert solve(replace(bar, method=method))["transmittance_x"] == pytest.approx(0.221, abs=0.006)


@pytest.mark.parametrize(
    "problem",
    [
        pillar(shape=Footprint(kind="ellipse", length=0.26, width=0.14)),
        pillar(wavelength=0.633, shape=Footprint(kind="ellipse", length=0.3, width=0.3)),
        pillar(wavelength=0.48, shape=Footprint(kind="ellipse", length=0.1, width=0.33)),
        pillar(shape=Footprint(kind="cross", length=0.3, width=0.22, arm=0.08)),
        pillar(wavelength=0.633, shape=Footprint(kind="cross", length=0.1, width=0.34, arm=0.12)),
        pillar(0.15, 0.1, 0.55, material="Si", height=0.3, period=0.3),
        pillar(0.4, 0.2, 0.7, below=Material(index=1.5 + 0.1j), above=Material(index=1.2 + 0.02j)),
        pillar(wavelength=0.4, period=0.4, height=0.3, material=Material(index=2)),
    ],
    ids=["ellipse", "circle", "slim ellipse", "cross", "stubby cross", "lossy silicon", "lossy half-spaces", "grazing"],
)
def test_the_two_methods_agree(problem):
    by_modes = solve(problem)
    by_elements = solve(replace(problem, method="fem", order=3))
    for name in by_modes.keys() - {"error_estimate"}:
        np.testing.assert_allclose(by_elements[name], by_modes[name], atol=0.015, rtol=0, err_msg=name)


@methods
@pytest.mark.parametrize("kind", ["rectangle", "ellipse"])
@pytest.mark.parametrize("wavelength", [0.532, 0.4, 0.6], ids=["plain", "grazing", "whole wave"])
def test_an_empty_cell_gives_fresnel_s_value(method, kind, wavelength):
    solution = solve(pillar(wavelength=wavelength, method=method, shape=Footprint(kind=kind, length=0, width=0)))
    t, r = stack(wavelength, [(1, 0.6)], below=1.46**2)
    assert (solution["jxx"], solution["jyy"], solution["reflectance_x"]) == pytest.approx(
        (t, t, abs(r) ** 2), abs=1e-6 if method == "rcwa" else 1e-3
    )


@methods
def test_loss_has_one_sign_in_the_layer_and_in_both_half_spaces(method):
    below = 2 + 0.3j
    film = 5 + 0.5j
    above = 1.5 + 0.2j
    media = {key: Material(epsilon=value) for key, value in (("below", below), ("material", film), ("above", above))}
    solution = solve(pillar(0.4, 0.4, 0.7, method=method, **media))
    t, r = stack(0.7, [(film, 0.6)], below, above)
    outputs = solution["jxx"], solution["transmittance_x"], solution["reflectance_y"]
    assert outputs == pytest.approx((t, abs(t) ** 2, abs(r) ** 2), abs=1e-3)
    assert 0.3 < solution["absorptance_x"] < 1


@given(
    st.floats(0, 0.4),
    st.floats(0, 0.4),
    st.floats(0.3, 1.6),
    st.floats(0.01, 20),
    st.sampled_from(["rectangle", "ellipse"]),
)
def test_any_lossless_pillar_conserves_power_and_evanescent_orders_carry_none(length, width, wavelength, height, kind):
    solution = solve(
        pillar(wavelength=wavelength, height=height, orders=5, shape=Footprint(kind=kind, length=length, width=width))
    )
    assert solution["transmittance_y"] + solution["reflectance_y"] == pytest.approx(1, abs=1e-7)
    assert abs(solution["jyy"]) ** 2 <= solution["transmittance_y"] + 1e-12 <= 1 + 1e-7
    if wavelength > 0.401:
        assert abs(solution["jyy"]) ** 2 == pytest.approx(solution["transmittance_y"], abs=1e-9)


def test_a_grazing_order_gives_the_limit_from_both_sides():
    at, *beside = (jones(pillar(wavelength=0.4 * (1 + shift), orders=6)) for shift in (0, -1e-12, 1e-12))
    np.testing.assert_allclose(beside, [at, at], atol=1e-3)


@pytest.mark.parametrize("kind", ["rectangle", "ellipse", "cross"])
@pytest.mark.parametrize("width", [0.15, 0.2], ids=["oblong", "square, with degenerate modes"])
def test_gradients_match_finite_differences(kind, width):
    def outputs(length, width, height, wavelength, index):
        shape = Footprint(kind=kind, length=length, width=width, arm=0.07 if kind == "cross" else None)
        problem = pillar(
            wavelength=wavelength, height=height, shape=shape, material=Material(index=index), below="SiO2", orders=4
        )
        solution = modal.solve(problem)
        return solution["jxx"], solution["jyy"], solution["reflectance_x"]

    values = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (0.2, width, 0.6, 0.532, 2.4)]
    assert torch.autograd.gradcheck(outputs, values, atol=1e-4, rtol=1e-4)


def test_a_batch_gives_what_its_members_give():
    lengths = torch.tensor([0.1, 0.2, 0.3], dtype=torch.float64)
    wavelengths = torch.tensor([[0.5], [0.7]], dtype=torch.float64)
    batch = modal.solve(pillar(lengths, 0.2, wavelengths, material="TiO2", orders=5))["jyy"]
    alone = [
        [solve(pillar(length, 0.2, wavelength, material="TiO2", orders=5))["jyy"] for length in lengths.tolist()]
        for wavelength in (0.5, 0.7)
    ]
    np.testing.assert_allclose(batch, alone, atol=1e-9)


@methods
def test_reference_planes_move_the_phase(method):
    problem = pillar(method=method, order=2, orders=4)  # the shift is exact, however coarse the solve
    plain, moved = (jones(replace(problem, reference_planes=planes)) for planes in (None, (-0.1, 0.9)))
    np.testing.assert_allclose(moved, plain * np.exp(2j * np.pi / 0.532 * (1.46 * 0.1 + 0.3)))


@pytest.mark.parametrize(
    "shape",
    [Footprint(kind="ring", diameter=0.3, inner_diameter=0.1), Footprint(length=0.2, width=0.1, rotation=10)],
    ids=["ring", "turned"],
)
def test_the_coarse_solver_takes_no_other_pillar_for_an_upright_one(shape):
    with pytest.raises(InputError, match="only an upright pillar"):
        modal.solve_coarsely(pillar(shape=shape), 2)


def test_the_near_field_averages_to_the_jones_matrix_and_keeps_the_mirror_symmetries():
    solution = solve(pillar(0.25, 0.12, 0.633, method="fem", order=3, edge_layers=1))
    across = (np.arange(40) - 19.5) * 0.01
    field = solution.field(across, across, [0.3, 0.67])
    onward = np.exp(2j * np.pi * 0.07 / 0.633) * np.sqrt(1.46)
    assert [field[0, 0, 1].mean(), field[1, 1, 1].mean()] == pytest.approx(
        [solution["jxx"] * onward, solution["jyy"] * onward], abs=5e-3
    )
    np.testing.assert_allclose(field[0, 2], -field[0, 2, ..., ::-1], atol=1e-9)
    inside, outside = solution.field([0.1249, 0.1251], 0, 0.3)[0, 0, 0, 0]
    assert outside / inside == pytest.approx(2.4**2, rel=0.1)  # D, not E, is continuous across the pillar's face


def test_what_cannot_be_solved_is_refused():
    with pytest.raises(GeometryError, match="more than the period"):
        pillar(0.41, 0.1)
    with pytest.raises(InputError, match="cannot be a metal"):
        solve(pillar(below="Au", wavelength=0.8))


@methods
def test_a_gold_pillar_is_near_its_refined_value_by_default(method):
    refined = 0.4805 + 0.6716j  # with three edge layers; order 4 with two gives the same within 0.001
    assert solve(pillar(0.15, 0.15, 0.8, material="Au", height=0.05, method=method))["jxx"] == pytest.approx(
        refined, abs=0.01
    )


@pytest.mark.parametrize(
    ("shape", "released"),
    [
        ({"kind": "rectangle"}, -0.0059629446 - 0.9575903901j),
        ({"kind": "ellipse"}, -0.8534875678 - 0.3729583466j),
        ({"kind": "cross", "arm": 0.06}, -0.3666023418 + 0.9004861325j),
    ],
)
def test_the_coarse_solver_keeps_the_numbers_that_stored_surrogates_have_learned_to_correct(shape, released):
    coarse = modal.solve_coarsely(pillar(shape=Footprint(length=0.26, width=0.14, **shape)), 3)
    assert coarse["jyy"].item() == pytest.approx(released, abs=1e-9)
