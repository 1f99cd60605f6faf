"""Surrogates of every kind: training, files, prediction, the choice of new designs, and the search for the best."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import safetensors.torch

from neon_hpc.networks.model_files import opened_model
from neon_hpc.problems import Circle, LineProbe, Material, Pixels, Polygon, Rectangle
from neon_hpc.problems.ranges import Interval
from neon_hpc.surrogates import acquisition, field, information
from neon_hpc.surrogates.acquisition import Picker
from neon_hpc.surrogates.coarse import Coarse, CoarseSolver
from neon_hpc.surrogates.evaluation import evaluate
from neon_hpc.surrogates.labels import Labels
from neon_hpc.surrogates.model import Learning, Recipe
from neon_hpc.surrogates.objective import DesignObjective, Goal, Merit
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.surrogates.search import Search
from neon_hpc.surrogates.space import NONE_TAKEN, Space
from neon_hpc.surrogates.surrogate import FILE_KIND, Surrogate
from neon_hpc.surrogates.training import SurrogateTrainer
from neon_hpc.text.expressions import Expression
from neon_hpc.text.placeholders import Text
from neon_hpc.text.template import Template
from tests.gpu.comparing import assert_alike, assert_as_on_cpu, fetched
from tests.physics.references import grating, pillar

SPACE = Space(ranges={"size": Interval(min=0.1, max=0.3)}, conditions={"wavelength": np.array([0.7, 0.8])})
LEARNING = Learning(members=2, width=8, layers=2, steps=6, solver_steps=3, batch=8, coarse=Coarse(orders=2))
GLASS = Material(index=1.5)


def template(example, **keys):
    """Give a problem in which the wavelength is a parameter, and arithmetic on 'size' stands at some keys."""
    placeholders = {path: Expression(text) for text, path in keys.items()}
    return Template(example, placeholders | {("wavelength",): Expression("wavelength")})


SLAB = grating(
    shapes=(Rectangle(y=(0, 0.2), material=GLASS),),
    probes=(LineProbe(name="centre", x=0.1, y=(-0.3, 0.6), samples=12),),
    angle=0,
)
PROBLEMS = {
    "slab": template(SLAB, size=("shapes", 0, "y", 1)),
    "ridge": template(grating("Hz", below="SiO2"), size=("shapes", 0, "x", 1)),
    "pillar": template(pillar(material="TiO2", orders=3), size=("shape", "length")),
}


@cache
def labels_of(problem):
    """Give smooth outputs of the right names and types. How true they are does not matter here."""
    rows = SPACE.rows({"size": np.linspace(0.1, 0.3, 10)})
    wave = np.exp(8j * rows["size"] / rows["wavelength"])
    if problem == "pillar":
        return Labels(rows, {"jxx": wave})
    outputs = {"t": wave, "transmittance": wave.real**2, "peak_intensity": 2 + wave.imag}
    return Labels(rows, outputs | {"centre_field": wave[:, None] ** np.arange(12)})


def trainer_of(device, model, problem):
    labels = labels_of(problem)
    outputs = OutputScaling.of({name: values for name, values in labels.outputs.items() if values.ndim == 1})
    scaling = {"inputs": InputScaling.of(labels.parameters), "outputs": outputs}
    recipe = Recipe(name=model, learning=LEARNING, template=PROBLEMS[problem], example=labels[:1].parameters, **scaling)
    return SurrogateTrainer(recipe, labels, 0, device)


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr(field, "UNLABELLED_ROWS", 16)
    monkeypatch.setattr(acquisition, "CANDIDATE_ROWS", 64)
    monkeypatch.setattr(acquisition, "REFINING_STEPS", 2)
    for name in ("CANDIDATE_ROWS", "JUDGING_ROWS", "GUIDED_JUDGING_ROWS"):
        monkeypatch.setattr(information, name, 16)


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        ("A", "slab"),
        ("B", "slab"),
        ("C", "slab"),
        ("field", "slab"),
        ("field", "ridge"),
        ("corrected", "ridge"),
        ("corrected", "pillar"),
    ],
)
def test_a_model_is_trained_from_its_state_and_predicts_from_its_file(on_gpu, model, problem, tmp_path):
    labels = labels_of(problem)

    def trained(device):
        first = trainer_of(device, model, problem)
        first.step()
        resumed = trainer_of(device, model, problem)
        resumed.restore(safetensors.torch.load(safetensors.torch.save(first.state())))
        surrogate = Surrogate(resumed.finished())
        surrogate.calibrate(labels, 10)
        figures = evaluate(surrogate, {"train": labels[:4], "test": labels})
        (tmp_path / "model").write_bytes(surrogate.to_bytes({}))

        with opened_model(FILE_KIND, tmp_path / "model") as (record, tensors):
            loaded = Surrogate.from_file(record, tensors, PROBLEMS[problem])
        on_cpu = loaded.predict(labels.parameters).mean
        loaded.model.to(device)
        assert loaded.model.device.type == device.type
        assert_alike(loaded.predict(labels.parameters).mean, on_cpu, atol=1e-3)
        assert all(not len(values) for values in loaded.predict(labels[:0].parameters).mean.values())
        results = loaded.by_member(labels.parameters) | {name: figures[name][0] for name in ("mae", "spread")}
        if model == "field":
            results["field"] = loaded.model.field(labels[:1].parameters, np.zeros(2), np.linspace(-0.2, 0.5, 4))
        return results

    assert_as_on_cpu(on_gpu, trained, atol=0.01, rtol=0.01)


@pytest.mark.parametrize(("model", "problem"), [("A", "pillar"), ("corrected", "pillar"), ("A", "ridge")])
def test_every_strategy_and_the_search_choose_the_same_designs(on_gpu, model, problem):
    labels = labels_of(problem)
    objective = DesignObjective(Goal(maximize=f"real({next(iter(labels.outputs))})"), ["size < 0.28"], 2, {})

    def chosen(device):
        surrogate = Surrogate(trainer_of(device, model, problem).finished())
        generator = np.random.default_rng(0)
        picker = Picker(surrogate=surrogate, space=SPACE, labels=labels, taken=NONE_TAKEN, generator=generator)
        search = Search(surrogate, SPACE, objective, caution=1)
        designs = {
            "spread": picker.spread(2),
            "diverse": picker.diverse(2),
            "guided": picker.guided(2, PROBLEMS[problem]),
            "objective": picker.objective(2, objective, {"size": np.array([0.2])}, Merit(np.zeros(1), np.zeros(1))),
            "search": search.refined(search.ranked(generator, 16, 2, NONE_TAKEN), 2),
        }
        return {name: design["size"] for name, design in designs.items()}

    assert_as_on_cpu(on_gpu, chosen, atol=0.002)


def test_the_coarse_solver_takes_any_shape_and_any_swept_number(on_gpu):
    shapes = (
        Rectangle(x=(0, 0.2), y=(0, 0.1), material=Material(epsilon=3)),
        Circle(center=(0.1, 0.3), radius=0.1, material="TiO2"),
        Polygon(vertices=((0, 0.5), (0.3, 0.5), (0.1, 0.6)), material=GLASS),
        Pixels(x=(0.4, 0.6), y=(0, 0.1), values=[[0, 1]], epsilon=(1, 2)),
    )
    keys = {
        "2 + size": ("shapes", 0, "material", "epsilon"),
        "min(size, wavelength / 3) / 2": ("shapes", 1, "radius"),
        "size": ("shapes", 2, "vertices", 1, 0),
        "3 + size": ("shapes", 3, "epsilon", 1),
        "0.7 + size": ("period",),
        "30 * size": ("angle",),
    }
    grid = template(grating(shapes=shapes), **keys)
    cross = replace(pillar().shape, kind="cross", arm=0.05)
    problems = {
        "t": Template(grid.example, grid.placeholders | {("polarization",): Text("${side}")}),
        "jxx": template(pillar(shape=cross), **{"size / 3": ("shape", "arm"), "0.3 + size": ("period",)}),
    }
    rows = {"size": np.array([0.1, 0.2, 0.3]), "wavelength": np.full(3, 0.8), "side": np.array(["Hz", "Ez", "Hz"])}

    def solved(device):
        results = {}
        for name, problem in problems.items():
            settings = Coarse(orders=2, outputs={"label": f"max(abs({name}), size) * wavelength"})
            kinds = {name: {"shape": []}, "label": {"shape": []}}
            solver = CoarseSolver(problem, settings, kinds, {key: values[:1] for key, values in rows.items()})
            results |= {f"{key} by {name}": values for key, values in solver.unadjusted(rows, device).items()}
        return fetched(results, device)

    assert_as_on_cpu(on_gpu, solved, atol=1e-9)
