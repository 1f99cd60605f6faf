from dataclasses import replace

import numpy as np
import pytest
import torch

from neon_hpc import solve
from neon_hpc.errors import InputError, SolveError
from neon_hpc.problems import (
    Helmholtz,
    LineProbe,
    LineSource,
    Material,
    Pixels,
    PlaneWave,
    PointProbe,
    PointSource,
    Rectangle,
)
from neon_hpc.solvers import modal
from tests.physics.references import WAVELENGTHS, WIDTHS, grating, stack

polarizations = pytest.mark.parametrize("polarization", ["Ez", "Hz"])
SHAPES = (
    Rectangle(y=(-0.2, -0.1), material=Material(epsilon=3 + 0.2j)),
    Rectangle(x=(0.3, 0.7), y=(0, 0.4), material=Material(epsilon=4)),
    Pixels(x=(0.6, 1.1), y=(0.2, 0.5), values=[[2, 3], [1, 2 + 1j]]),
)
PROBES = (
    PointProbe(name="spot", position=(0.1, 0.8)),
    LineProbe(name="cut", x=(0, 0.5), y=-0.4, samples=3),
    LineProbe(name="all", y=0.1),
)


def assert_methods_agree(problem, tolerance):
    by_elements = solve(problem)
    for name, value in solve(replace(problem, method="rcwa")).items():
        if name != "error_estimate":
            np.testing.assert_allclose(value, by_elements[name], atol=tolerance, rtol=0, err_msg=name)


@pytest.mark.parametrize(("polarization", "tolerance"), [("Ez", 1e-4), ("Hz", 1e-3)])
def test_modes_and_elements_agree_on_the_grating(polarization, tolerance):
    for width in WIDTHS:
        for wavelength in WAVELENGTHS:
            assert_methods_agree(grating(polarization, width, wavelength), tolerance)


@polarizations
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"angle": 0, "reference_planes": (-1, 2)},
        {"sources": (LineSource(y=0.3, amplitude=1j),)},
        {"sources": (LineSource(x=(0, 0.2), y=0.65), PointSource(position=(0.4, -0.6)))},
    ],
    ids=["oblique", "normal", "a sheet inside", "a strip and a point"],
)
def test_they_agree_on_overlapping_shapes_sources_and_probes(polarization, changes):
    assert_methods_agree(grating(polarization, shapes=SHAPES, probes=PROBES, **changes), 3e-3)


@polarizations
@pytest.mark.parametrize(
    ("thickness", "period"),
    [(0.15, 0.2), (0.3, 0.6), (0.6, 0.9), (40, 0.2)],
    ids=["quarter wave", "half wave", "grazing", "thick"],
)
def test_a_slab_at_exactly_normal_incidence_is_exact(polarization, thickness, period):
    layer = Rectangle(y=(0, thickness), material=Material(index=1.5))
    solution = solve(
        Helmholtz(method="rcwa", wavelength=0.9, period=period, polarization=polarization, shapes=(layer,), orders=8)
    )
    assert (solution["t"], solution["r"]) == pytest.approx(
        stack(0.9, [(2.25, thickness)], polarization=polarization), abs=1e-8
    )


def test_a_bare_interface_has_no_layers():
    assert_methods_agree(grating(shapes=(), angle=60), 1e-6)


@polarizations
def test_gradients_of_a_batch_match_finite_differences(polarization):
    def outputs(width, height, wavelength):
        shapes = (*SHAPES[:1], Rectangle(x=(-width / 2, width / 2), y=(0, height), material=Material(epsilon=12)))
        solution = modal.solve(
            grating(polarization, wavelength=wavelength, angle=0, shapes=shapes, probes=PROBES[:1], orders=4)
        )
        return solution["t"], solution["reflectance"], solution["spot"]

    values = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in ([0.3, 0.45], [0.3, 0.9], 1.2)]
    assert torch.autograd.gradcheck(outputs, values, atol=1e-5, rtol=1e-4)
    assert outputs(*values)[2][1].item() == pytest.approx(outputs(0.45, 0.9, 1.2)[2].item())


@pytest.mark.parametrize(("depth", "reflectance"), [(1, 0.9500), (3, 0.8850), (4.8, 0.5490)])
def test_a_deep_gold_grating_keeps_its_digits(depth, reflectance):
    gold = Material(index=0.22 + 6.71j)
    ridge = Rectangle(x=(-0.25, 0.25), y=(-depth, 0), material=gold)
    problem = Helmholtz(method="rcwa", wavelength=1, period=1, angle=30, polarization="Hz", above=gold, shapes=(ridge,))
    solution = solve(problem)
    assert solution["reflectance"] == pytest.approx(reflectance, abs=1e-3)
    assert solution["error_estimate"] <= 0.003


def test_a_corner_with_no_field_of_finite_energy_fails_by_both_methods():
    block = Rectangle(x=(0, 0.2), y=(0, 0.1), material=Material(epsilon=-2.5))
    for method in ("fem", "rcwa"):
        with pytest.raises(SolveError, match="Round the corner"):
            solve(Helmholtz(method=method, wavelength=0.8, period=0.4, polarization="Hz", shapes=(block,)))


def test_each_member_of_a_batch_is_refined_as_it_would_be_alone():
    def problem(wavelength, period):
        return grating("Hz", wavelength=wavelength, period=period, method="rcwa", orders=6, tolerance=2e-3)

    members = [(1.6, 0.5), (1.3, 0.9), (0.7, 1.5)]
    batch = modal.solve(problem(*torch.tensor(members, dtype=torch.float64).T))
    alone = [solve(problem(*member)) for member in members]
    for name in ("t", "error_estimate"):
        np.testing.assert_allclose(batch[name], [solution[name] for solution in alone], atol=1e-9)
    np.testing.assert_allclose(batch["transmitted_orders"].sum(dim=1), batch["transmittance"], atol=1e-9)


def test_refining_from_fewer_orders_than_propagate_shows_them_all():
    ridge = Rectangle(x=(0, 2), y=(0, 0.3), material=Material(index=1.5))
    solution = solve(grating(wavelength=0.9, period=4, shapes=(ridge,), method="rcwa", orders=3, tolerance=1e-3))
    assert len(solution["transmitted_orders"]) == 2 * 7 + 1
    assert solution["transmitted_orders"].sum() == pytest.approx(solution["transmittance"], abs=1e-12)


def test_a_tensor_of_pixels_is_one_map_with_gradients_or_a_batch_of_maps():
    def t(values):
        pixels = Pixels(x=(0, 0.9), y=(0, 0.3), values=values, epsilon=(1, 6), axes="xy")
        return modal.solve(grating("Hz", shapes=(pixels,), orders=4))["t"]

    maps = torch.rand(2, 3, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    np.testing.assert_allclose(t(maps), [t(values.numpy()) for values in maps], atol=1e-12)
    assert t(maps[0]).shape == ()
    assert torch.autograd.gradcheck(t, maps[0].requires_grad_())


def test_gradients_are_right_where_faces_coincide():
    def transmittance(height, film, above):
        ridges = [
            Rectangle(x=x, y=(0, top), material=Material(epsilon=6))
            for x, top in (((0, 0.2), height), ((0.4, 0.7), 0.3))
        ]
        shapes = (Rectangle(y=(-0.1, film - 0.1), material=Material(epsilon=9)), *ridges)
        return modal.solve(grating(shapes=shapes, above=Material(index=above), orders=5))["transmittance"]

    start = torch.tensor([0.3, 0, 1.45], dtype=torch.float64)
    step = 1e-7
    differences = [(transmittance(*(start + step * unit)) - transmittance(*start)) / step for unit in torch.eye(3)]
    gradient = torch.autograd.grad(transmittance(*start.requires_grad_()), start)[0]
    np.testing.assert_allclose(gradient, differences, atol=1e-4)


@polarizations
@pytest.mark.parametrize("sources", [(PlaneWave(),), (LineSource(y=-0.2), LineSource(y=0.6))], ids=["wave", "sources"])
def test_the_methods_agree_on_what_lossy_half_spaces_take(polarization, sources):
    ridge = Rectangle(x=(0, 0.4), y=(0, 0.3), material=Material(epsilon=6))
    gap = Rectangle(y=(0, 0.3), material="air")
    media = {"below": Material(index=1.5 + 0.1j), "above": Material(index=1.2 + 0.2j)}
    problem = grating(polarization, shapes=(gap, ridge), sources=sources, probes=PROBES[:1], **media)
    by_elements = solve(problem)
    by_modes = solve(replace(problem, method="rcwa"))
    for name in {"reflectance", "transmittance", "power_below", "power_above"} & by_modes.keys():
        assert by_modes[name] == pytest.approx(by_elements[name], abs=1e-3)


def test_a_shape_that_would_be_a_staircase_is_refused():
    with pytest.raises(InputError, match="rectangles and pixel maps"):
        grating(as_polygon=True, method="rcwa")
