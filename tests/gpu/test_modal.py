"""Gratings and cells by the modal method: with gradients, in batches, and as a sweep's worker solves them."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from neon_hpc.compute import Compute
from neon_hpc.errors import SolveError
from neon_hpc.problems import Footprint, Layer, Material, Pixels, Rectangle, UnitCell
from neon_hpc.runtime.case_loop import CaseDone, CaseFailed, CaseLoop
from neon_hpc.runtime.task import Assignment
from neon_hpc.solvers import modal
from neon_hpc.solvers.modal import refinement
from neon_hpc.stages.sweep.task import SolverTask
from neon_hpc.stages.task import Destination
from neon_hpc.text.expressions import Expression
from neon_hpc.text.template import Template
from tests.gpu.comparing import CPU, assert_alike, assert_as_on_cpu, fetched
from tests.physics.references import GRATING, PILLARS, WAVELENGTHS, WIDTHS, grating, pillar, pillar_error
from tests.physics.test_solving_together import batch_sizes, random_grating, random_pillar  # noqa: F401


def variables(device, **values):
    return {name: torch.tensor(np.array(value), device=device, requires_grad=True) for name, value in values.items()}


def with_gradients(outputs, name, inputs, device):
    gradients = torch.autograd.grad(outputs[name].real.sum(), list(inputs.values()))
    return fetched(outputs | {f"by {key}": gradient for key, gradient in zip(inputs, gradients, strict=True)}, device)


@pytest.mark.parametrize("polarization", ["Ez", "Hz"])
def test_a_grating_and_its_gradients(on_gpu, polarization):
    def solved(device):
        inputs = variables(device, width=[0.2, 0.5], wavelength=1.3, shades=[[0.1, 0.9], [0.6, 0.3]])
        ridge = Rectangle(x=(0, inputs["width"]), y=(0, 0.3), material="TiO2")
        cap = Pixels(x=(0.1, 0.7), y=(0.3, 0.4), values=inputs["shades"], epsilon=(1, 3))
        problem = grating(polarization, wavelength=inputs["wavelength"], shapes=(ridge, cap), orders=6, tolerance=0.01)
        return with_gradients(modal.solve(problem), "t", inputs, device)

    assert_as_on_cpu(on_gpu, solved, atol=1e-8)


@pytest.mark.parametrize("kind", ["rectangle", "ellipse", "cross"])
def test_a_pillar_and_its_gradients(on_gpu, kind):
    def solved(device):
        inputs = variables(device, length=[0.15, 0.3], index=2 + 0.01j, height=0.4)
        shape = Footprint(kind=kind, length=inputs["length"], width=0.2, arm=0.07 if kind == "cross" else None)
        changes = {"material": Material(index=inputs["index"]), "height": inputs["height"], "tolerance": 0.05}
        problem = pillar(wavelength=0.7, shape=shape, reference_planes=(-0.1, 1), **changes)
        return with_gradients(modal.solve(problem), "jxx", inputs, device)

    assert_as_on_cpu(on_gpu, solved, atol=1e-7)


@pytest.mark.parametrize("dense", [6.0, 6 + 1j, -9 + 1j])
def test_a_cell_with_a_pixel_map_and_its_gradients(on_gpu, dense):
    def solved(device):
        inputs = variables(device, shades=np.random.default_rng(0).random((2, 5, 6)), right=0.15)
        shape = Pixels(x=(-0.2, inputs["right"]), y=(-0.2, 0.1), values=inputs["shades"], epsilon=(dense / 4, dense))
        cell = UnitCell(wavelength=1, period=0.5, layers=[Layer(thickness=0.2, shapes=[shape])], angle=10, orders=3)
        return with_gradients(modal.solve(cell), "jxy", inputs, device)

    assert_as_on_cpu(on_gpu, solved, atol=1e-7)


def test_any_mix_in_batches_gives_what_the_cpu_gives(on_gpu):
    chance = random.Random(1)
    problems = [random_grating(chance) for _ in range(40)] + [random_pillar(chance) for _ in range(20)]
    solved = on_gpu(lambda device: modal.solve_together(problems, str(device)))
    for outputs, expected in zip(solved, modal.solve_together(problems), strict=True):
        assert_alike(outputs, expected, atol=1e-7)


def swept(device, example, placeholders, **columns):
    """Give a worker's message on each case of one batch."""
    template = Template(example, {path: Expression(text) for path, text in placeholders.items()})
    messages = []
    loop = CaseLoop(SolverTask(template, {}), Compute(device=str(device)), messages.append)
    assert loop.start()
    parameters = {name: np.array(column) for name, column in columns.items()}
    count = len(next(iter(parameters.values())))
    loop.run(Assignment(np.arange(count), parameters, np.inf, Destination("", "", {})))
    return [message for message in messages if isinstance(message, CaseDone | CaseFailed)]


PILLAR_PARAMETERS = {("shape", "length"): "length", ("shape", "width"): "width", ("wavelength",): "wavelength"}
RIDGE_PARAMETERS = {
    ("shapes", 0, "x", 0): "-width / 2",
    ("shapes", 0, "x", 1): "width / 2",
    ("wavelength",): "wavelength",
}


def test_a_sweep_of_pillars_is_refined_in_batches_to_the_reference(on_gpu, batch_sizes):  # noqa: F811
    length, width, wavelength = zip(*(row[:3] for row in 2 * PILLARS), strict=True)
    columns = {"length": length, "width": width, "wavelength": wavelength}
    answers = on_gpu(lambda device: swept(device, pillar(), PILLAR_PARAMETERS, **columns))
    assert min(batch_sizes) > 1
    for row, answer in zip(2 * PILLARS, answers, strict=True):
        assert pillar_error(row, answer.values["jxx"], answer.values["jyy"]) < 0.01
        assert 0 < answer.values["error_estimate"] <= 0.01


def test_a_sweep_of_gratings_is_refined_in_batches_to_the_reference(on_gpu, batch_sizes):  # noqa: F811
    columns = {"width": np.repeat(WIDTHS, len(WAVELENGTHS)), "wavelength": np.tile(WAVELENGTHS, len(WIDTHS))}
    answers = on_gpu(lambda device: swept(device, grating("Hz", method="rcwa"), RIDGE_PARAMETERS, **columns))
    assert min(batch_sizes) > 1
    transmittances = [answer.values["transmittance"] for answer in answers]
    np.testing.assert_allclose(transmittances, np.ravel(GRATING["Hz"]), atol=0.003)


def test_bad_cases_fail_alone_and_the_others_are_not_solved_one_by_one(on_gpu, batch_sizes):  # noqa: F811
    # One ridge has a negative width, one wavelength lies beyond the material's table, and one tolerance is not met.
    width = np.r_[np.zeros(12), -0.1, 0, 0.4]
    wavelength = np.r_[np.linspace(1.4, 1.45, 12), 1.4, 900, 1.4]
    example = grating("Hz", method="rcwa", below="SiO2", orders=3, tolerance=1e-9)
    answers = on_gpu(lambda device: swept(device, example, RIDGE_PARAMETERS, width=width, wavelength=wavelength))
    rungs = 8
    assert batch_sizes.count(1) <= rungs
    expected = swept(CPU, example, RIDGE_PARAMETERS, width=width, wavelength=wavelength)
    for answer, alone in zip(answers[:12], expected, strict=False):
        assert_alike(answer.values, alone.values, atol=1e-10)
    assert answers[12:] == expected[12:]
    for answer, cause in zip(answers[12:], ("low to high", "900", "was not met"), strict=True):
        assert cause in answer.cause


def test_a_batch_fits_the_free_memory_and_is_halved_if_that_runs_out(on_gpu, batch_sizes, monkeypatch):  # noqa: F811
    problems = [pillar(length, 0.1, orders=4) for length in np.linspace(0.12, 0.3, 12)]
    expected = modal.solve_together(problems)
    counted = refinement._solve_at_once

    def with_room_for_two(problem, batch, orders):
        if batch.size > 2 or orders > 4:
            raise torch.OutOfMemoryError
        return counted(problem, batch, orders)

    def solved(device):
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "mem_get_info", lambda device: (11 * 2**20, 0))
            patch.setattr(torch.cuda, "memory_reserved", torch.cuda.memory_allocated)
            batch_sizes.clear()
            in_parts = modal.solve_together(problems, str(device))
            assert batch_sizes == [4, 4, 4]
        monkeypatch.setattr(refinement, "_solve_at_once", with_room_for_two)
        with pytest.raises(SolveError, match="too little free memory"):
            modal.solve_together([replace(problems[0], orders=5)], str(device))
        return in_parts + modal.solve_together(problems, str(device))

    for outputs, alone in zip(on_gpu(solved), 2 * expected, strict=True):
        assert_alike(outputs, alone, atol=1e-9)
