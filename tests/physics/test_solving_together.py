"""Problems that are solved together each get what they get alone."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from neon_hpc.errors import SolveError
from neon_hpc.problems import Footprint, LineProbe, LineSource, Material, Pixels, PointProbe, PointSource, Rectangle
from neon_hpc.solvers import modal
from neon_hpc.solvers.modal import memory, refinement, together
from tests.physics.references import grating, pillar


def random_grating(chance):
    pick = chance.choice
    width = pick([0, 0.9, chance.uniform(0.1, 0.8), chance.uniform(0.1, 0.8)])
    height = pick([0, 0.3, chance.uniform(0.1, 0.2), chance.uniform(1, 4)])
    material = Material(epsilon=pick([4, 12, 12, 6 + 0.3j]))
    shapes = [Rectangle(x=(-width / 2, width / 2), y=(0, height), material=material)]
    changes = pick([{"orders": 4}, {"orders": 4, "tolerance": 0.02}])
    match pick(["plain", "plain", "pixels", "emitters"]):
        case "pixels":
            values = [[pick([0, 0.5, 1]) for _ in range(3)] for _ in range(2)]
            shapes.append(Pixels(x=(0.2, pick([0.7, 1.0])), y=(0.2, 0.5), values=values, epsilon=(1, pick([3, 5]))))
            changes = {"orders": 4, "reference_planes": (-chance.random(), 5)}
        case "emitters":
            point = PointSource(position=(chance.random(), -0.3), amplitude=pick([1, 2j]))
            probes = (PointProbe(name="spot", position=(0.1, 0.25)), LineProbe(name="cut", y=-0.1, samples=3))
            changes = {"orders": 4, "sources": (point, LineSource(y=pick([-0.2, 0.25]))), "probes": probes}
    media = {"below": Material(index=pick([1, 1.45, 1.45, 1.45])), "angle": pick([0, chance.uniform(-40, 40)])}
    wavelength = pick([chance.uniform(0.5, 0.7), chance.uniform(1, 2), chance.uniform(1, 2)])
    return grating(pick(["Ez", "Hz"]), wavelength=wavelength, shapes=tuple(shapes), method="rcwa", **media, **changes)


def random_pillar(chance):
    pick = chance.choice
    kind = pick(["rectangle", "ellipse", "cross"])
    length, width = (pick([0, 0.2, 0.4, chance.uniform(0.1, 0.35), chance.uniform(0.1, 0.35)]) for _ in range(2))
    shape = Footprint(kind=kind, length=length, width=width, arm=0.07 if kind == "cross" else None)
    if chance.random() < 0.5:
        changes = {"orders": 4, "material": Material(epsilon=pick([4, 6, 6 + 0.2j, -20 + 1j]))}
    else:
        changes = {"tolerance": 0.03, "material": Material(index=pick([1.5, 2, 2 + 1e-6j, 2 + 0.1j]))}
    return pillar(wavelength=chance.uniform(0.6, 1.2), height=chance.uniform(0.1, 0.6), shape=shape, **changes)


def assert_each_gets_what_it_gets_alone(problems):
    for problem, outputs in zip(problems, modal.solve_together(problems), strict=True):
        (alone,) = modal.solve_together([problem])
        assert list(outputs) == list(alone)
        # A pillar's steepest functions magnify rounding: the last bit of its wavelength can matter as much as this.
        tolerance = 1e-12 if problem.kind == "helmholtz" else 1e-8
        for name, value in alone.items():
            assert type(outputs[name]) is type(value)
            np.testing.assert_allclose(outputs[name], value, atol=tolerance, rtol=0, strict=True, err_msg=name)


@pytest.fixture
def batch_sizes(monkeypatch):
    """The number of members of each solve."""
    sizes = []
    solve_at_once = refinement._solve_at_once

    def counted(problem, batch, orders):
        sizes.append(batch.size)
        return solve_at_once(problem, batch, orders)

    monkeypatch.setattr(refinement, "_solve_at_once", counted)
    return sizes


def test_any_mix_in_any_order_gives_each_what_it_gets_alone(batch_sizes):
    chance = random.Random(0)
    problems = [random_grating(chance) for _ in range(100)] + [random_pillar(chance) for _ in range(50)]
    problems += problems[::25]
    chance.shuffle(problems)
    assert_each_gets_what_it_gets_alone(problems)
    assert sum(size for size in batch_sizes if size > 1) > 50


def test_a_loss_that_one_member_s_resonance_magnifies_is_still_left_out_of_the_others():
    film = pillar(0.4, 0.4, 1.0, height=0.2, below=Material(index=2), tolerance=0.01)
    problems = [replace(film, material=Material(index=1.2 + extinction * 1j)) for extinction in (7e-5, 1e-5)]
    magnified, negligible = modal.solve_together(problems)
    assert magnified["absorptance_x"] > 1e-4
    assert negligible["absorptance_x"] == pytest.approx(0, abs=1e-10)
    assert_each_gets_what_it_gets_alone(problems)


def test_a_sweep_is_one_solve_unless_memory_is_short(monkeypatch, batch_sizes):
    problems = [grating(width=width, method="rcwa", orders=3) for width in np.linspace(0.1, 0.8, 10)]
    whole = modal.solve_together(problems)
    assert batch_sizes == [10]
    monkeypatch.setattr(together, "MOST_STACKED_PROBLEMS", 7)
    monkeypatch.setattr(memory, "CPU_BYTES", 160_000)
    in_parts = modal.solve_together(problems)
    assert batch_sizes[1:] == [4, 3, 3]
    assert [outputs["t"] for outputs in in_parts] == pytest.approx([outputs["t"] for outputs in whole], abs=1e-12)


def test_every_tensor_is_made_on_the_device_that_is_asked_for():
    chance = random.Random(2)
    problems = [random_grating(chance) for _ in range(30)] + [random_pillar(chance) for _ in range(10)]
    problems += [pillar(wavelength=wavelength, material="TiO2", orders=3) for wavelength in (0.5, 0.6)]
    with torch.device("meta"):  # a tensor that is made with no device has no values, and spoils all that it meets
        assert len(modal.solve_together(problems, "cpu")) == len(problems)


def test_one_problem_that_fails_fails_the_call_and_no_problems_give_nothing():
    problems = [grating("Hz", wavelength=wavelength, orders=3, tolerance=1e-9) for wavelength in (1.4, 1.5)]
    with pytest.raises(SolveError, match="was not met"):
        modal.solve_together(problems)
    assert modal.solve_together([]) == []
