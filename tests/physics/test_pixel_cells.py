"""Pixel maps in unit cells, whose staircases the modal method takes from static fields."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import neon_hpc
from neon_hpc.errors import SolveError
from neon_hpc.problems import Circle, Layer, Material, Pixels, Rectangle, UnitCell
from neon_hpc.problems.cell_outputs import AMPLITUDES_BY_ORDER
from neon_hpc.solvers import modal
from neon_hpc.solvers.modal.plane_waves.electrostatics import static_fields

SILICON = 3.45**2
GLASS = Material(index=1.45)


def diagonal_bars(pixels):
    """Bars whose walls are staircases at 45°."""
    row, column = np.indices((pixels, pixels))
    return ((row + column) % pixels < pixels // 2).astype(float)


def blob(rows, columns):
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    return ((x - 0.1) ** 2 + 1.5 * (y + 0.4 * x) ** 2 < 0.6).astype(float)


def cell_of(*shapes, fill="vacuum", **settings):
    layer = Layer(thickness=0.3, fill=fill, shapes=shapes)
    return UnitCell(**{"wavelength": 1.0, "below": GLASS, "layers": [layer]} | settings)


def apart(first, second):
    return max(abs(np.asarray(first[name]) - np.asarray(second[name])).max() for name in AMPLITUDES_BY_ORDER)


def mean_permittivity(epsilon):
    rows, columns = epsilon.shape
    shares = (torch.full((1, count), 1 / count, dtype=torch.float64) for count in (columns, rows))
    fields = static_fields(epsilon[None], torch.eye(2, dtype=torch.float64)[None], *shares)
    return (fields[0] * epsilon).mean(dim=(-2, -1)).numpy()


@pytest.mark.parametrize("dense", [SILICON, 6 + 3j])
def test_static_fields_give_the_closed_forms_of_layers_and_of_square_rods(dense):
    layers = torch.tensor(np.where(np.arange(12) < 3, dense, 1.0)).expand(5, -1)
    across, along = 1 / (0.25 / dense + 0.75), 0.25 * dense + 0.75
    assert mean_permittivity(layers) == pytest.approx(np.diag([across, along]), abs=1e-9)
    # Rods that fill a quarter of the plane (Obnosov, SIAM J. Appl. Math. 59, 1267, 1999).
    is_inside = np.arange(64) < 32
    rods = torch.tensor(np.where(is_inside & is_inside[:, None], dense, 1.0))
    assert mean_permittivity(rods) == pytest.approx(np.sqrt((1 + 3 * dense) / (3 + dense)) * np.eye(2), abs=3e-4)


def test_a_staircase_is_not_taken_for_the_smooth_wall_that_it_follows():
    # The bars repeat along their own length with every step, so finite elements need a cell of one step alone.
    pixels, period = 32, 0.6
    staircase = cell_of(Pixels(values=diagonal_bars(pixels), epsilon=(1, SILICON)), period=period)
    step = period / pixels
    row = Rectangle(x=(0, period / 2), y=(0, step), material=Material(epsilon=SILICON))
    one_step = cell_of(row, lattice=((period, 0), (-step, step)), method="fem", order=3)
    stripe = Rectangle(x=(0, period / 8**0.5), rotation=45, material=Material(epsilon=SILICON))
    smooth = cell_of(stripe, lattice=((period, 0), (-step, step)))
    by_modes, exact, without_steps = map(neon_hpc.solve, (staircase, one_step, smooth))
    for name in ("jxx", "jxy"):
        assert abs(by_modes[name] - exact[name]) < 0.003
        assert abs(without_steps[name] - exact[name]) > 0.01


@pytest.mark.parametrize(
    "cell",
    [
        cell_of(
            Pixels(values=blob(9, 11), epsilon=(1, 7 + 1j)), lattice=((0.55, 0.1), (-0.15, 0.5)), angle=25, azimuth=70
        ),
        cell_of(
            Pixels(x=(0.05, 0.41), y=(-0.2, 0.1), values=blob(8, 10), epsilon=(1, 9)),
            fill=GLASS,
            lattice=((-0.5, 0), (0, 0.45)),
            angle=10,
        ),
    ],
    ids=["lossy on a skew lattice", "within a fill"],
)
def test_both_methods_agree_on_a_map(cell):
    # With order 4, the elements are themselves off by 0.005 at so many corners.
    assert apart(neon_hpc.solve(replace(cell, orders=8)), neon_hpc.solve(replace(cell, method="fem", order=5))) < 0.006


@pytest.mark.parametrize("dense", [8, 8 + 1j])
@pytest.mark.parametrize(("angle", "azimuth"), [(0, 0), (20, 45), (20, 10)])
def test_the_symmetries_of_a_map_change_no_answer(dense, angle, azimuth):
    rng = np.random.default_rng(1)
    drawn = rng.random((7, 7))
    diagonal = (drawn + drawn.T) / 2
    for values in (diagonal, (drawn + drawn[::-1, ::-1]) / 2, (diagonal + diagonal[::-1, ::-1]) / 2):
        symmetric, nearly = (
            cell_of(Pixels(values=shades, epsilon=(1, dense)), period=0.8, angle=angle, azimuth=azimuth, orders=3)
            for shades in (values, values + 1e-8 * rng.random((7, 7)))
        )
        assert apart(neon_hpc.solve(symmetric), neon_hpc.solve(nearly)) < 1e-6


def test_maps_in_a_batch_give_what_they_give_alone():
    cells = [
        cell_of(Pixels(x=(-0.2, right), y=(-0.2, 0.1), values=blob(6, 8), epsilon=(1, dense)), period=0.5, orders=3)
        for right in (0.1, 0.101, 0.2, 0.3)
        for dense in (1.0, 6.0, 6.5, -9 + 1j)
    ]
    for cell, together in zip(cells, modal.solve_together(cells), strict=True):
        assert apart(together, neon_hpc.solve(cell)) < 1e-9


@pytest.mark.parametrize("loss", [0, 1j])
def test_gradients_pass_through_the_static_fields(loss):
    def outputs(values, right, period, dense):
        shape = Pixels(x=(-0.2, right), y=(-0.2, 0.1), values=values, epsilon=(1, dense))
        solved = modal.solve(cell_of(shape, period=(period, 0.45), angle=10, azimuth=30, orders=3))
        return solved["jxy"].real + solved["ryy"].imag

    values = np.random.default_rng(0).uniform(0.1, 0.9, (4, 5))
    numbers = [torch.tensor(np.array(number), requires_grad=True) for number in (values, 0.17, 0.52, 8.0 + loss)]
    assert torch.autograd.gradcheck(outputs, numbers, eps=1e-5, atol=1e-5, rtol=1e-4, fast_mode=True)


def test_corners_that_no_affordable_solve_would_see_are_refused():
    disc = Circle(radius=0.05, material=GLASS)
    rough = cell_of(Pixels(values=diagonal_bars(64), epsilon=(1, SILICON)), disc, period=0.6)
    with pytest.raises(SolveError, match="corners of a pixel map are too fine"):
        neon_hpc.solve(rough)
    ripple = 0.5 + 0.5 * np.cos(2 * np.pi * np.indices((64, 64)).sum(axis=0) / 64)
    assert neon_hpc.solve(cell_of(Pixels(values=ripple, epsilon=(1, 2)), disc, period=0.6))["error_estimate"] < 0.01
