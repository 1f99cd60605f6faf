"""The surrogates as a library: splits, physics, calibration, and the bundled model."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import neon_hpc
from neon_hpc import Neon
from neon_hpc.api.surrogates import RangeWarning
from neon_hpc.config.templates import stored_template
from neon_hpc.errors import InputError
from neon_hpc.surrogates import centreline
from neon_hpc.surrogates.coarse import Coarse, CoarseSolver
from neon_hpc.surrogates.labels import Labels, Split
from neon_hpc.surrogates.model import Learning, Recipe
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.surrogates.structures import batches
from neon_hpc.surrogates.surrogate import Surrogate
from neon_hpc.surrogates.training import SurrogateTrainer, build_model
from neon_hpc.surrogates.weak_form import POLYNOMIALS, weak_form
from neon_hpc.text.files import Folder
from neon_hpc.text.template import Template
from tests.helpers import write

CPU = torch.device("cpu")
RIDGE = {"kind": "rectangle", "x": ["-size / 2", "size / 2"], "y": [0.05, 0.3], "material": {"epsilon": "3+0.1j"}}


def slab(thickness, epsilon_real, wavelength):
    index = np.sqrt(epsilon_real)
    phase = 2 * np.pi * index * thickness / wavelength
    return 1 / (1 + ((index - 1 / index) / 2 * np.sin(phase)) ** 2)


def template(*shapes, **more):
    problem = {"kind": "helmholtz", "wavelength": "wavelength", "period": 0.9, "shapes": list(shapes), **more}
    return stored_template(problem, Folder("."), {"wavelength": 1.0, "size": 0.3, "side": "Ez"})


def solved(problem, parameters, *names):
    rows = [
        dict(zip(parameters, values, strict=True))
        for values in zip(*(column.tolist() for column in parameters.values()), strict=True)
    ]
    solutions = [neon_hpc.solve(problem(row)) for row in rows]
    return Labels(parameters, {name: np.array([solution[name] for solution in solutions]) for name in names})


def recipe(name, problem, labels, outputs, **learning):
    scaling = {
        "inputs": InputScaling.of(labels.parameters),
        "outputs": OutputScaling.of({key: labels.outputs[key] for key in outputs}),
    }
    return Recipe(name=name, learning=Learning(**learning), template=problem, example=labels[[0]].parameters, **scaling)


def test_the_bundled_model_is_within_its_bound_everywhere():
    spans = {"thickness": (0.1, 0.5), "epsilon_real": (1.5, 6), "wavelength": (0.7, 1.0)}
    grid = dict(zip(spans, np.ix_(*(np.linspace(*span, 21) for span in spans.values())), strict=True))
    predicted = Neon.from_pretrained().predict(**grid, interval=0.9)
    true = slab(**grid)
    assert abs(predicted["transmission"] - true).max() < 0.002 and abs(predicted["reflection"] + true - 1).max() < 0.002
    np.testing.assert_allclose(predicted["intensity"], (1 + np.sqrt(1 - true)) ** 2, atol=0.01)
    assert 0.75 < ((predicted["transmission_low"] <= true) & (true <= predicted["transmission_high"])).mean() < 0.97


def test_the_bundled_model_takes_numbers_and_says_what_is_wrong():
    model = Neon.from_pretrained()
    usual = {"thickness": 0.30, "epsilon_real": 2.25, "wavelength": 0.80}
    predicted = model.predict(**usual)
    assert list(predicted) == ["transmission", "reflection", "intensity"] and type(predicted["intensity"]) is float
    assert model.predict(**usual | {"thickness": []})["reflection"].shape == (0,)
    with pytest.warns(RangeWarning, match="values of wavelength, such as 1.55, lie outside the 0.7 to 1"):
        assert 0 <= model.predict(**usual | {"wavelength": 1.55})["transmission"] <= 1
    for change, message in (({"epsilon": 2}, "Did you mean 'epsilon_real'"), ({"thickness": np.nan}, "finite")):
        with pytest.raises(InputError, match=message):
            model.predict(**usual | change)
    x = np.array([0.05])
    y = np.linspace(-0.3, 0.6, 10)
    true = neon_hpc.solve(
        template({"kind": "rectangle", "y": [0, 0.3], "material": {"epsilon": 2.25}})({"wavelength": 0.8})
    )
    np.testing.assert_allclose(model.field(x, y, **usual), true.field(x, y[:, None]), atol=0.02)


@given(st.integers(0, 999), st.integers(1, 8))
def test_no_design_is_in_two_parts_and_fewer_designs_are_among_more(seed, count):
    size, wavelength = (axis.ravel() for axis in np.meshgrid(np.arange(30.0), [1.0, 2.0, 3.0]))
    labels = Labels({"size": size, "wavelength": wavelength}, {"y": size})
    split = Split(test=labels[size < 4], calibration=0.25, outside={"size": (24, 40)}, conditions={"wavelength"})
    parts = {key: set(part.parameters["size"]) for key, part in split(labels, seed).items()}
    assert [len(sizes) for sizes in parts.values()] == [15, 5, 4, 6] and len(set().union(*parts.values())) == 30
    few = split(labels, seed, count)["train"]
    assert len(few) == 3 * count and set(few.parameters["size"]) <= set(
        split(labels, seed, count + 1)["train"].parameters["size"]
    )
    assert len(split(labels, seed)["test"]) == 12


@given(st.floats(-2, 3), st.floats(-2, 3), st.sampled_from([0.0, 0.2]))
def test_power_is_physical(through, back, lost):
    known = {
        "transmittance": np.array([0.3, 0.6]),
        "reflectance": np.array([0.7, 0.4]) - lost,
        "absorptance": np.full(2, lost),
    }
    guess = {"transmittance": np.array([through]), "reflectance": np.array([back]), "absorptance": np.array([0.5])}
    predicted = np.concatenate(list(OutputScaling.of(known).physical(guess).values()))
    assert (
        predicted.min() >= 0
        and predicted.max() <= 1
        and predicted.sum() == pytest.approx(1)
        and (lost or predicted[2] == 0)
    )


def test_the_true_field_costs_the_study_s_losses_nothing():
    probe = {"kind": "line", "name": "centre", "x": 0.1, "y": [-0.4, 0.8], "samples": 40}
    layer = {"kind": "rectangle", "y": [0, "size"], "material": {"epsilon": 3}}
    problem = template(layer, probes=[probe], angle=20, below={"index": 1.2})
    labels = solved(problem, {"size": np.array([0.21, 0.38]), "wavelength": np.array([0.7, 0.9])}, "t", "centre_field")
    rows = build_model(recipe("C", problem, labels, ["t"])).for_training(labels, 0)
    for term in ("residual", "boundary", "source"):
        assert centreline.errors(term, rows["field"], rows).abs().max() < 2e-3
        assert centreline.errors(term, rows["field"].conj() ** 2, rows).abs().max() > 0.1


@pytest.mark.parametrize("side", ["Ez", "Hz"])
def test_the_weak_form_s_solution_is_the_solver_s(side):
    problem = template(RIDGE, angle=10, below={"index": 1.45}, polarization=side)
    parameters = {"size": np.array([0.45]), "wavelength": np.array([1.1])}
    form = weak_form(next(batches(problem, parameters, CPU))[1], 8)
    field = torch.linalg.solve(form.matrix[0], form.drive * torch.eye(17 * POLYNOMIALS)[8 * POLYNOMIALS]).reshape(
        17, -1
    )
    true = solved(problem, parameters, "transmittance").outputs["transmittance"]
    assert (field[:, 1].abs().square() * form.shares[0, 1]).sum() == pytest.approx(true.item(), abs=0.015)


@pytest.mark.parametrize(
    "shape",
    [
        RIDGE,
        {"kind": "circle", "radius": "size / 2", "center": [0.1, 0.2], "material": "TiO2"},
        {"kind": "polygon", "vertices": [["-size", 0], ["size", 0], ["sqrt(size) / 4", 0.2]], "material": {"index": 2}},
    ],
    ids=lambda shape: shape["kind"],
)
def test_the_coarse_solver_is_near_for_any_shape_and_has_gradients(shape):
    problem = template(shape, polarization="side")
    parameters = {
        "size": np.array([0.2, 0.3, 0.25]),
        "wavelength": np.array([1.3, 1.4, 1.5]),
        "side": np.array(["Hz", "Ez", "Hz"]),
    }
    labels = solved(problem, parameters, "t")
    kinds = {"t": {"shape": []}, "turn": {"shape": []}}
    settings = Coarse(orders=6, outputs={"turn": "max(degrees(phase(t)), 0)"})
    solver = CoarseSolver(problem, settings, kinds, labels[[0]].parameters)
    handles = torch.zeros(3, solver.handles, requires_grad=True)
    predicted = solver(parameters, handles)
    np.testing.assert_allclose(predicted["t"].detach(), labels.outputs["t"], atol=0.03)
    assert torch.autograd.grad(predicted["turn"].sum(), handles)[0][:, :3].abs().min() > 0


def test_a_corrected_model_of_pillars_beats_its_coarse_solver_and_goes_on_from_its_state():
    pillar = {
        "kind": "meta_atom",
        "wavelength": 0.633,
        "period": 0.4,
        "height": 0.6,
        "below": "SiO2",
        "material": "TiO2",
    }
    problem = stored_template(pillar | {"shape": {"length": "size", "width": 0.15}}, Folder("."), {"size": 0.1})
    labels = solved(problem, {"size": np.linspace(0.1, 0.3, 11)}, "jxx")
    corrected = recipe("corrected", problem, labels[::2], ["jxx"], steps=100, solver_steps=40)
    whole, resumed = (SurrogateTrainer(corrected, labels[::2], 0, CPU) for _ in range(2))
    for _ in range(30):
        whole.step()
    resumed.restore({name: value.clone() for name, value in whole.state().items()})
    predicted, again = (
        Surrogate(trainer.finished()).predict(labels[1::2].parameters).mean["jxx"] for trainer in (whole, resumed)
    )
    coarse = whole.model.solver.unadjusted(labels[1::2].parameters)["jxx"].numpy()
    np.testing.assert_array_equal(predicted, again)
    assert abs(predicted - labels[1::2].outputs["jxx"]).mean() < abs(coarse - labels[1::2].outputs["jxx"]).mean() / 3


def test_intervals_cover_as_they_say_or_are_not_given():
    x = np.random.default_rng(0).uniform(-1, 1, (2, 4100))
    labels = Labels({"a": x[0], "b": x[1]}, {"z": np.exp(4j * x[0]) * x[1], "pair": np.sin(3 * x.T)})
    surrogate = Surrogate(
        SurrogateTrainer(recipe("A", None, labels[:100], ["z", "pair"], steps=300), labels[:100], 0, CPU).finished()
    )
    surrogate.calibrate(labels[100:2100], 2000)
    test = labels[2100:]
    predicted = surrogate.predict(test.parameters)
    for name, true in test.outputs.items():  # so that wide intervals around the mean do not pass
        assert abs(predicted.mean[name] - true).mean() < abs(true - true.mean(0)).mean() / 3
    for level in (0.5, 0.9):
        for name, radius in surrogate.radii(predicted, level).items():
            assert (abs(predicted.mean[name] - test.outputs[name]) <= radius).mean() == pytest.approx(level, abs=0.04)
    with pytest.warns(UserWarning, match="needs 9 designs to calibrate on, and this model had 8"):
        assert list(Neon(replace(surrogate, calibration_designs=8)).predict(a=0, b=0, interval=0.9)) == ["z", "pair"]


def test_held_out_labels_win_and_a_far_wavelength_splits_no_design():
    size, wavelength = (axis.ravel() for axis in np.meshgrid(np.arange(20.0), [1.0, 2.0, 3.0]))
    labels = Labels({"size": size, "wavelength": wavelength}, {"y": 0 * size})
    finer = Labels(labels.parameters, {"y": 0 * size + 1})[size < 4]
    parts = Split(test=finer, calibration=0.25, outside={"wavelength": (2.5, 4)}, conditions={"wavelength"})(labels, 0)
    assert parts["test"].outputs["y"].tolist() == [1] * 8 and set(parts["outside"].parameters["wavelength"]) == {3}
    assert not set(parts["train"].parameters["size"]) & set(parts["calibration"].parameters["size"])


def test_a_transmission_in_percent_is_not_clipped():
    percent = {"transmission": np.array([20.0, 90.0])}
    assert OutputScaling.of(percent).physical(percent)["transmission"].tolist() == [20, 90]


def test_a_model_keeps_its_material_file_though_that_changes(folder):
    table = write("nk.csv", "wavelength (um),n,k\n0.5,1.5,0\n2,1.5,0\n")
    layer = {"kind": "rectangle", "y": [0, "size"], "material": {"file": "nk.csv"}}
    problem = stored_template(
        {"kind": "helmholtz", "wavelength": 1, "period": 0.2, "shapes": [layer]}, Folder(str(folder)), {"size": 0.1}
    )
    labels = solved(problem, {"size": np.array([0.1, 0.2])}, "t")
    model = SurrogateTrainer(
        recipe("corrected", problem, labels, ["t"], steps=1, solver_steps=0), labels, 0, CPU
    ).finished()
    (folder / "model").write_bytes(Surrogate(model).to_bytes({"nk.csv": str(table)}))
    assert Neon.from_pretrained("model").predict(size=0.2)["t"] == pytest.approx(labels.outputs["t"][1], abs=0.01)
    table.write_text(table.read_text().replace("1.5", "1.6"))
    assert Neon.from_pretrained("model").predict(size=0.2)["t"] == pytest.approx(labels.outputs["t"][1], abs=0.01)


def test_a_periodic_problem_of_another_package_has_no_coarse_solver():
    foreign = Template(SimpleNamespace(period=0.5), {})
    with pytest.raises(InputError, match="needs a periodic problem"):
        CoarseSolver(foreign, Coarse(), {"t": {"shape": []}}, {"size": np.ones(1)})


def test_the_bundled_model_loads_without_ray_or_zarr():
    code = "import sys, neon_hpc; neon_hpc.Neon.from_pretrained(); print({'ray', 'zarr'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
