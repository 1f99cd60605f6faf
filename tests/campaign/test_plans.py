"""A plan refuses what a run would refuse, and counts what a run would compute."""

import shutil
from pathlib import Path

import pytest

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.errors import InputError
from neon_hpc.store import group
from neon_hpc.store.disk import read_json
from neon_hpc.store.root import Store
from neon_hpc.store.writer import failed_rows, write_rows
from tests.campaign.shipped_identities import with_made_up_results
from tests.helpers import edit, python_campaign, write

CHAIN = """
    problems:
      first: {kind: python, function: "model:f"}
      later: {kind: python, function: "model:g"}
    stages:
      scan: {kind: sweep, problem: first, grid: {x: [1, 2, 3], y: [0, 1]}}
      second: {kind: sweep, problem: later, inputs: {before: scan}}
      third: {kind: sweep, problem: later, inputs: {before: second}}
"""
MODEL = """
    import numpy as np
    def f(x, y): return {"z": y / x, "many": np.full(3000, x)}
    def g(before): return {"z": float(before.z.sum())}
"""
GRATING = """
    problems:
      ridge:
        kind: helmholtz
        wavelength: 0.6
        period: 0.9
        shapes: [{kind: rectangle, x: [0, width], y: [0, 0.3], material: {epsilon: 4}}]
    stages:
      labels: {kind: sweep, problem: ridge, sample: {count: 16, ranges: {width: [0.2, 0.6]}}}
      fit: {kind: surrogate, data: labels, outputs: [transmittance, transmitted_orders], model: A}
      best:
        {kind: screen, surrogate: fit, problem: ridge, ranges: {width: [0.2, 0.6]},
         objective: {maximize: transmittance}}
      study:
        {kind: active_learning, problem: ridge, ranges: {width: [0.2, 0.6]}, outputs: [reflectance, reflected_orders],
         objective: {minimize: reflectance}, initial: 4, batch: 2, rounds: 1}
"""


def new(**options):
    return {name: stage["new"] for name, stage in neon_hpc.plan("c.yaml", "store", **options)["stages"].items()}


def snapshot():
    return {path: path.read_bytes() for path in Path("store").rglob("*") if path.is_file()}


def test_a_plan_counts_what_a_run_computes_after_a_rename_a_new_order_or_a_failure(folder):
    write("model.py", MODEL)
    neon_hpc.run(write("c.yaml", CHAIN), "store", use_ray=False)
    edit("c.yaml", "scan", "renamed")
    edit("c.yaml", "x: [1, 2, 3], y: [0, 1]", "y: [1, 0], x: [3, 1, 2]")
    before = snapshot()
    assert new() == {"renamed": 0, "second": 0, "third": 0}
    assert snapshot() == before
    assert not any(stage["computed"] for stage in neon_hpc.run("c.yaml", "store", use_ray=False)["stages"].values())
    edit("c.yaml", "[3, 1, 2]", "[3, 1, 2, 0]")
    assert new() == {"renamed": 2, "second": 1, "third": 1}
    assert new(only=["third"]) == {"third": 0}
    neon_hpc.run("c.yaml", "store", use_ray=False)
    assert new() == {"renamed": 0, "second": 0, "third": 0}
    assert "2 failed cases" in neon_hpc.plan("c.yaml", "store")["stages"]["second"]["reason"]
    assert new(retry_failed=True) == {"renamed": 2, "second": 1, "third": 1}


@pytest.mark.parametrize(
    ("old", "wrong", "message"),
    [
        ("minimize: reflectance", "minimize: 'reflected_orders[1]'", "stages.study.objective.*single-valued"),
        ("maximize: transmittance", "maximize: transmitted_orders", "stages.best.objective.*single-valued"),
        ("outputs: [transmittance,", "outputs: [transmitance,", "stages.fit.outputs.*Did you mean 'transmittance'"),
        ("model: A", "model: A, designs: 100", "100 are needed"),
        ("model: A", "model: C", "needs the field along y"),
        ("surrogate: fit,", "surrogate: fit, using: {seed: 3},", "no seed 3"),
    ],
)
def test_a_mistake_in_a_late_stage_is_refused_before_anything_is_solved(folder, old, wrong, message):
    edit(write("c.yaml", GRATING), old, wrong)
    for command in (neon_hpc.plan, neon_hpc.run):
        with pytest.raises(InputError, match=message):
            command("c.yaml", "store")
    assert not any(stage["done"] for stage in neon_hpc.status("store")["stages"].values())
    with pytest.raises(InputError, match=message):
        neon_hpc.submit("c.yaml", "laptop", "store", dry_run=True)


def test_an_input_whose_cases_failed_holds_a_stage_back_and_is_no_mistake_in_the_file(folder):
    campaign, store = Campaign(write("c.yaml", GRATING)), Store("store", must_exist=False)
    store.describe({})
    group = store.install("labels", campaign.stages["labels"].layout(store, {}))
    write_rows(group, [failed_rows(dict.fromkeys(range(16), "no licence"))])
    assert new(only=["fit", "best"]) == {"fit": 0, "best": 0}


def test_a_plan_counts_a_screen_s_searches_before_its_surrogates_exist(folder):
    edit(write("c.yaml", GRATING), "model: A", "model: A, seeds: 3")
    assert new()["best"] == 3


def test_a_plan_counts_a_model_whose_file_is_lost(folder):
    shutil.unpack_archive(Path(__file__).with_name("release-0.1.0.zip"))
    next(Path("store/models/_files").glob("*.safetensors")).unlink()
    assert new(only=["models"]) == {"models": 1}


def test_a_rerun_opens_a_number_of_groups_that_is_linear_in_the_stages(folder, monkeypatch):
    opened = []
    monkeypatch.setattr(group, "read_json", lambda path: opened.append(path) or read_json(path))

    def groups_opened(count):
        stages = "".join(f"  s{n}: {{kind: sweep, problem: mine, grid: {{x: [{n}]}}}}\n" for n in range(count))
        write("model.py", "def f(x): pass")
        campaign = Campaign(
            write("c.yaml", "problems: {mine: {kind: python, function: 'model:f'}}\nstages:\n" + stages)
        )
        store = Store(f"store{count}", must_exist=False)
        store.describe({})
        for stage in campaign.stages.values():
            with_made_up_results(store, stage, stage.layout(store, {}))
        opened.clear()
        assert neon_hpc.run("c.yaml", store.path)["state"] == "finished"
        return len(opened)

    assert groups_opened(12) == 3 * groups_opened(4)


def test_a_grid_of_65_parameters_is_refused_with_the_remedy(folder):
    python_campaign("def f(**parameters): pass", grid=", ".join(f"p{n}: [1]" for n in range(65)))
    with pytest.raises(InputError, match=r"line 4.*65.*cases"):
        new()
