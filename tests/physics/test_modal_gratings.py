from dataclasses import replace

import numpy as np
import pytest
import torch

from neon_hpc import solve
from neon_hpc.errors import InputError
from neon_hpc.problems import Helmholtz, LineProbe, LineSource, Material, Pixels, PointProbe, PointSource, Rectangle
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


def test_a_shape_that_would_be_a_staircase_is_refused():
    with pytest.raises(InputError, match="rectangles and pixel maps"):
        grating(as_polygon=True, method="rcwa")
