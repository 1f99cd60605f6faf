"""A plan refuses what a run would refuse, and counts what a run would compute."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.cli import display
from neon_hpc.errors import InputError
from neon_hpc.store import group
from neon_hpc.store.disk import read_json
from neon_hpc.store.root import Store
from neon_hpc.store.writer import failed_rows, write_rows
from tests.campaign.shipped_identities import with_made_up_results
from tests.helpers import edit, python_campaign, write
from tests.store.kills import count_files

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


MANY_KINDS_OF_FILES = """
    problems:
      map:
        kind: helmholtz
        wavelength: wavelength
        period: 0.2
        shapes: [{kind: pixels, x: [0, 0.2], y: [0, 0.3], file: map.npy}]
      mine: {kind: python, function: "model:f"}
    stages:
      fields:
        {kind: sweep, problem: map, grid: {wavelength: [0.7, 0.8]}, keep: [field], raster: {step: 0.005}}
      scan: {kind: sweep, problem: mine, grid: {x: {start: 0, stop: 16, step: 1}, y: {start: 0, stop: 16, step: 1}}}
"""
RETURNS_A_FILE = """
    import pathlib
    import numpy as np
    def f(x, y):
        pathlib.Path("log.txt").write_text(f"{x} {y}")
        return {"log": pathlib.Path("log.txt"), "large": np.zeros(2000), "medium": np.zeros(1900)}
"""


def planned_files():
    stages = neon_hpc.plan("c.yaml", "store")["stages"]
    return {name: stage["store_files"] for name, stage in stages.items() if not stage["uncounted_files"]}


def real_files(names):
    return {name: count_files(Path("store", name)) for name in names}


def test_a_plan_counts_the_files_that_a_run_makes_and_says_which_it_cannot_know(folder, capsys):
    np.save("map.npy", np.full((2, 2), 2.0))
    write("model.py", RETURNS_A_FILE)
    write("c.yaml", MANY_KINDS_OF_FILES)
    before = planned_files()
    display.plan(neon_hpc.plan("c.yaml", "store"))
    shown = capsys.readouterr().out
    assert re.search(r"scan .* \d+\+ .*in all: over \d+\n.*scan.*first result", shown, re.DOTALL)
    neon_hpc.run("c.yaml", "store", use_ray=False)
    assert before == real_files(["fields"])
    edit("c.yaml", "x: {start: 0,", "x: {start: -1,")
    before = planned_files()
    neon_hpc.run("c.yaml", "store", use_ray=False)
    assert before == real_files(["fields", "scan"])
    assert neon_hpc.plan("c.yaml", "store")["store_files"] == sum(before.values())


def test_returned_files_are_found_by_one_listing_and_a_lost_one_is_computed_again(folder, monkeypatch):
    python_campaign(RETURNS_A_FILE, grid="x: [1, 2, 3], y: [1, 2]")
    neon_hpc.run("c.yaml", "store", use_ray=False)
    lost = next(Path("store/scan/_files").glob("*log.txt")).resolve()
    lost.unlink()
    asked = []
    exists = Path.exists
    monkeypatch.setattr(Path, "exists", lambda path: asked.append(path) or exists(path))
    assert new() == {"scan": 1}
    assert [path for path in asked if path.name.endswith("log.txt")] == [lost]
