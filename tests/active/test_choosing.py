"""Spaces, objectives, searches and strategies, as libraries."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neon_hpc import Neon
from neon_hpc.arrays import row_keys
from neon_hpc.problems.ranges import Interval
from neon_hpc.surrogates.acquisition import Picker
from neon_hpc.surrogates.labels import Labels, rows_of
from neon_hpc.surrogates.model import Learning, Recipe
from neon_hpc.surrogates.objective import DesignObjective, Goal
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.surrogates.search import Search
from neon_hpc.surrogates.space import NONE_TAKEN, Space
from neon_hpc.surrogates.surrogate import Surrogate
from neon_hpc.surrogates.training import SurrogateTrainer

values = st.sampled_from([0, -0.0, 1, 1.0, -1, 0.1, 0.1 + 1e-16, 2, 1e-300])


@given(st.lists(st.tuples(values, values, st.sampled_from(["", "a", "b"])), min_size=1, max_size=30))
def test_keys_are_equal_where_rows_are(rows):
    keys = row_keys(dict(zip("xyz", map(np.array, zip(*rows, strict=True)), strict=True)))
    assert [[a == b for a in rows] for b in rows] == (keys[:, None] == keys).tolist()


@given(st.integers(0, 1000))
def test_sobol_goes_on_where_it_stopped_and_fills_evenly(seed):
    space = Space(ranges={"a": Interval(min=1, max=100, spacing="log")}, choices={"b": np.array(["p", "q"])})
    whole = space.sobol(seed, 0, 16, NONE_TAKEN)
    assert (space.keys(space.sobol(seed, 6, 10, space.keys(whole)[:6])) == space.keys(whole)[6:]).all()
    assert ((whole["a"] < 10) & (whole["b"] == "q")).sum() == 4
    assert (space.keys(space.at(space.unit(whole))) == space.keys(whole)).all()


def test_a_held_out_sample_from_the_same_stream_is_not_picked():
    space = Space(ranges={"x": Interval(min=0, max=1)})
    held = space.keys(space.random(np.random.default_rng(0), 50, NONE_TAKEN))
    picked = space.keys(space.random(np.random.default_rng(0), 10, held))
    assert len(set(picked) - set(held)) == 10


def test_caution_counts_where_every_member_keeps_a_constraint():
    objective = DesignObjective(Goal(minimize="r"), ["r < 0.1"], 1, {})
    merit = objective({"r": np.reshape([0.085, 0.095, 0.09], (3, 1, 1))}, caution=3)  # two members and their mean
    assert [merit.cost[-1, 0], merit.excess[-1, 0]] == pytest.approx([0.105, 0.005])


def test_objectives_and_constraints():
    outputs = {"t": np.array([[1j, 0], [0, np.nan]]), "w": np.array([[1.0, 3.0], [2.0, 2.0]])}
    cost, excess = DesignObjective(Goal(target={"t": [0, 2]}), ["1.5 < w <= limit"], 2, {"limit": 2})(outputs)
    assert cost.tolist() == [np.sqrt(2.5), np.inf] and excess.tolist() == [1, np.inf]
    assert DesignObjective(Goal(maximize="w", over="worst"), [], 2, {})(outputs).cost.tolist() == [-1, -2]


def test_refining_finds_the_quarter_wave_slab():
    space = Space(
        ranges={"thickness": Interval(min=0.1, max=0.2), "epsilon_real": Interval(min=1.5, max=6)},
        conditions={"wavelength": np.array([0.9])},
    )
    objective = DesignObjective(Goal(maximize="reflectance"), ["epsilon_real < 4"], 1, {})
    search = Search(Neon.from_pretrained()._surrogate, space, objective)
    starts = search.ranked(np.random.default_rng(0), 50, 2, NONE_TAKEN)
    best = search.refined(starts, 100)
    np.testing.assert_allclose(best["thickness"], 0.9 / 4 / 2, atol=2e-3)
    np.testing.assert_allclose(-search.judged(best).cost, 0.36, atol=1e-3)
    assert (best["epsilon_real"] <= 4).all() and -search.judged(starts).cost.max() < 0.355
    assert (Search(search.surrogate, space, objective, 2).judged(best).cost > search.judged(best).cost).all()


def test_spread_crowds_where_nothing_is_known_and_diverse_does_not():
    space = Space(ranges={"x": Interval(min=0, max=1)})
    x = np.linspace(0, 0.4, 20)
    labels = Labels({"x": x}, {"y": np.sin(9 * x)})
    parts = {
        "inputs": InputScaling.of(space.values()),
        "outputs": OutputScaling.of(labels.outputs),
        "example": rows_of(labels.parameters, [0]),
    }
    trainer = SurrogateTrainer(
        Recipe(name="A", learning=Learning(steps=200), template=None, **parts), labels, 0, torch.device("cpu")
    )
    picker = Picker(
        surrogate=Surrogate(trainer.finished()),
        space=space,
        labels=labels,
        taken=NONE_TAKEN,
        generator=np.random.default_rng(0),
    )
    spread = picker.spread(4)["x"]
    diverse = picker.diverse(4)["x"]
    assert spread == pytest.approx(1, abs=0.01) and diverse.min() > 0.4 and np.ptp(diverse) > 0.2
