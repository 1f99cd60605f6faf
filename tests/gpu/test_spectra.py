"""A layer's Fourier coefficients and their gradients."""

import numpy as np
import pytest
import torch

from neon_hpc.problems import Circle, Ellipse, Layer, Material, Pixels, Polygon, Rectangle, UnitCell
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.spectra import LayerSpectra
from tests.gpu.comparing import assert_as_on_cpu, fetched

METAL = Material(epsilon=-9 + 1j)


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_shapes_and_maps_that_cover_each_other(on_gpu, needs_gradient):
    def transformed(device):
        size = torch.tensor([0.2, 0.33], dtype=torch.float64, device=device, requires_grad=needs_gradient)
        shades = torch.tensor(np.arange(1.0, 81).reshape(2, 40), device=device, requires_grad=needs_gradient)
        post = Circle(radius=size, material="TiO2")
        mixed = (
            Rectangle(y=(0, size), sidewall_angle=5, material=METAL),
            Pixels(values=shades, x=(0, 0.6), y=(0.1, 0.5)),
            Polygon(vertices=[(0, 0), (size, 0.1), (0.1, 0.6)], corner_radius=0.02, rotation=10, material="SiO2"),
            Ellipse(length=1.2, width=size, material=METAL),
        )
        layers = [Layer(thickness=0.2, shapes=shapes) for shapes in ((post,), mixed, (Pixels(values=shades),), ())]
        cell = UnitCell(wavelength=1, lattice=((1, 0), (0.5, 0.9)), layers=layers)
        orders = torch.cartesian_prod(*[torch.arange(-2, 3)] * 2)
        results = {}
        for number, layer in enumerate(layers):
            spectra = LayerSpectra(layer, cell.lattice_vectors(), ProblemBatch(cell), 0.8)
            assert spectra.is_uniform == (not layer.shapes)
            results |= {f"{name} {number}": value for name, value in spectra.coefficients(orders)._asdict().items()}
            results[f"present {number}"] = spectra.permittivities
            results[f"drawn {number}"] = spectra.permittivity_at(np.linspace(0, 1, 9), np.array(0.23))
        if needs_gradient:
            total = sum(value.real.sum() for value in results.values())
            results["by size"], results["by shades"] = torch.autograd.grad(total, [size, shades])
        return fetched(results, device)

    assert_as_on_cpu(on_gpu, transformed, atol=1e-9)
