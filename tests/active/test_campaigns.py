"""The stages `active_learning` and `screen`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.errors import InputError
from neon_hpc.stages.sweep.python.problem import SweptFunction
from neon_hpc.store.expected import ExpectedGroup
from neon_hpc.store.layout import Variable
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.root import Store
from tests.active.bowl import assert_same_study, bowl, solves
from tests.helpers import DONE, FAILED, ROOT, edit, read, write
from tests.reports.pages import read_page
from tests.surrogates.running import output_of, run_here

SCREEN = """
      best:
        <<: *space
        kind: screen
        surrogate: study
        using: {strategy: objective}
        constraints: [x + y > 1.1, "0 < depth < 5"]
        candidates: 2000
        ranking: [plain, conservative]
        top: 3
"""
LINE = """
    problems: {line: {kind: python, function: "model:f"}}
    stages:
      held: {kind: sweep, problem: line, grid: {x: [-1, -2]}}
      study:
        {kind: active_learning, problem: line, ranges: {x: [0, 1]}, outputs: [y], initial: 3, batch: 1, rounds: 1,
         test: held, strategies: [], surrogate: {steps: 5}}
    """


def test_a_study_grows_by_the_difference_and_solves_nothing_twice(folder, shared_ray):
    first = run_here(bowl(), "store", variables={"seeds": 1, "rounds": 1})
    grown = run_here(bowl(SCREEN), "store")
    assert [run["stages"]["study"]["computed"] for run in (first, grown)] == [8, 24]
    assert len(solves()) == len(set(solves()))
    study = read(stage="study")
    solved = read(stage="study_solves")
    assert study.test_error.dims == ("strategy", "seed", "round") and (study.status == DONE).all()
    assert study.strategy.values.tolist() == ["objective", "spread", "random", "sobol"]
    assert (study.solves == 2 * (12 + 4 * study["round"])).all()
    assert (study.x.isel(round=0) == study.x.isel(round=0, strategy=0)).all()
    assert (study.test_error.isel(round=-1) < study.test_error.isel(round=0)).all()
    assert (study.ood_error > study.test_error).all()
    true = ((study.x - 0.3) ** 2 + (study.y - 0.6) ** 2 + study.colour).where(study.x <= 0.9)
    np.testing.assert_allclose(study.depth, true.transpose(*study.depth.dims))
    assert (study.failed_solves == 2 * (study.x > 0.9).sum("pick").cumsum("round")).all() and study.failed_solves.any()
    assert ((solved.status == FAILED) == (solved.x > 0.9)).all()
    assert "too wide" in grown["stages"]["study_solves"]["failures"][0]["cause"]
    best = study.best_objective.isel(round=-1)
    np.testing.assert_allclose(best, true.mean("colour").min(["pick", "round"]))
    assert (best.sel(strategy="objective") < 0.505).all()

    # The least depth on x + y = 1.1 is at (0.4, 0.7).
    screen = read(stage="best")
    np.testing.assert_allclose(screen.objective, (screen.x - 0.3) ** 2 + (screen.y - 0.6) ** 2 + 0.5)
    assert (screen.x + screen.y >= 1.1).all() and (screen.objective.diff("rank") >= 0).all()
    np.testing.assert_allclose(screen.best_objective, 0.52, atol=0.01)
    allowed = true.mean("colour").where(study.x + study.y >= 1.1).sel(strategy="objective").min(["pick", "round"])
    assert (abs(screen.objective - allowed).min("rank") < 1e-12).all()
    np.testing.assert_allclose(screen.predicted_depth.mean("colour"), screen.predicted_objective, atol=1e-5)

    rows = {row["strategy"]: row for row in neon_hpc.compare("store", "study")}
    paired = (study.test_error.sel(strategy="spread") - study.test_error.sel(strategy="random")).isel(round=-1)
    assert (
        rows["spread"]["difference"][0] == pytest.approx(float(paired.mean()))
        and rows["random"]["solves_to_match"] == 48
    )
    model = neon_hpc.Neon.from_pretrained("store", "study", strategy="random", seed=1)
    test = read(stage="study_test")
    predicted = model.predict(x=test.x.values[:, None], y=test.y.values[:, None], colour=test.colour.values)
    mae = study.mae.sel(strategy="random", seed=1, round=3, subset="test", output="depth")
    np.testing.assert_allclose(abs(predicted["depth"] - test.depth).mean(), mae, rtol=1e-4)
    page = read_page(neon_hpc.report("store"))
    assert {"Learning curves", "The surrogate beside the solver"} <= {text.split(".")[0] for text in page.pictures}
    assert neon_hpc.export("store", "best", "best.nc") == []

    neon_hpc.run("c.yaml", "fresh")  # at once and on Ray's workers
    assert_same_study("store", "fresh")
    xarray.testing.assert_equal(read("fresh", "best").drop_vars("seconds"), screen.drop_vars("seconds"))
    run_here(bowl(), "store", variables={"rounds": 0})  # the solves follow the study, though no chain runs
    assert read(stage="study_solves").sizes["case"] == 2 * 2 * 12
    assert not any(stage["computed"] for stage in run_here("c.yaml", "store")["stages"].values())
    assert_same_study("store", "fresh")


def test_a_pool_is_shared_with_an_earlier_sweep_and_chains_stop(folder, shared_ray):
    write("model.py", "def f(x, shape): return {'y': x * {'flat': 0.0, 'ramp': 1.0}[shape]}")
    write("pool.csv", "x;shape\n" + "".join(f"{n};{shape}\n" for n in range(30) for shape in ("flat", "ramp")))
    campaign = write(
        "c.yaml",
        """
        problems: {line: {kind: python, function: "model:f"}}
        stages:
          all: {kind: sweep, problem: line, cases: pool.csv}
          study:
            {kind: active_learning, problem: line, pool: pool.csv, outputs: [y], initial: 8, batch: 6, rounds: 5,
             test: 10, stop: {solves: 17, error: 1e-9}, surrogate: {steps: 30, resources: {cpus: 2}}}
        """,
    )
    run_here(campaign, "store", only=["all"])
    # On Ray, where training needs other workers than the solves do.
    assert neon_hpc.run(campaign, "store")["stages"]["study_solves"]["computed"] == 0
    study = read(stage="study").isel(seed=0)
    np.testing.assert_array_equal(study.solves, [[8, 14, 17, np.nan, np.nan, np.nan]] * 3)

    def designs_in(data):
        return {pair for pair in zip(data.x.values.flat, data["shape"].values.ravel(), strict=True) if pair[1]}

    held = designs_in(read(stage="study_test")) | designs_in(read(stage="study_validation"))
    for strategy in study.strategy.values:
        picked = designs_in(study.sel(strategy=strategy))
        assert len(picked) == 17 and len(held) == 20 and not picked & held
    edit("c.yaml", "error: 1e-9", "error: 100")
    run_here(campaign, "store")
    assert (read(stage="study").solves.count("round") == 1).all()


def test_failures_end_a_chain_until_they_are_retried(folder):
    write(
        "model.py",
        f"import os\ndef f(x):\n    assert x < 0 or os.path.exists({str(folder / 'licence')!r})\n    return {{'y': x}}",
    )
    campaign = write("c.yaml", LINE)
    assert run_here(campaign, "store")["state"] == "failed"
    assert read(stage="study").error[0, 0].values.tolist() == [
        "Every solve of the initial designs failed.",
        "An earlier round failed.",
    ]
    Path("licence").touch()
    assert run_here(campaign, "store", retry_failed=True)["state"] == "finished"
    assert (read(stage="study").failed_solves == 0).all() and (read(stage="study_solves").status == DONE).all()


def test_a_chain_that_had_stopped_goes_on_if_a_retried_solve_spoils_its_error(folder):
    write(
        "model.py",
        f"import os\ndef f(x):\n    assert x < 0.6 or os.path.exists({str(folder / 'licence')!r})\n    return "
        f"{{'y': 50 if x > 0.6 else x}}",
    )
    campaign = write(
        "c.yaml",
        LINE.replace("test: held", "test: held, validation: held, stop: {error: 1}").replace("[-1, -2]", "[0.5]"),
    )
    run_here(campaign, "store")
    assert (read(stage="study").solves.count("round") == 1).all()
    Path("licence").touch()
    run_here(campaign, "store", retry_failed=True)
    assert (read(stage="study").solves.count("round") == 2).all()


def test_a_new_solver_version_solves_again_only_what_was_wrong_and_repeats_only_what_rests_on_that(folder, monkeypatch):
    write("model.py", "def f(x): return {'y': x}")
    run_here(write("c.yaml", LINE), "store")
    before = read(stage="study")
    wrong = before.x.sel(strategy="sobol", seed=0, round=1, pick=0).item()
    released = SweptFunction.identity
    monkeypatch.setattr(SweptFunction, "identity", lambda model: released(model) | {"version": 2})
    monkeypatch.setattr(
        SweptFunction,
        "earlier_identities",
        lambda model: [EarlierIdentity(released(model), lambda case, outputs: case["x"] != wrong)],
    )
    assert neon_hpc.plan("c.yaml", "store")["stages"]["study"]["new"] == 1
    stages = run_here("c.yaml", "store")["stages"]
    assert {name: stage["computed"] for name, stage in stages.items()} == {"held": 0, "study": 1, "study_solves": 1}
    xarray.testing.assert_equal(read(stage="study").drop_vars("seconds"), before.drop_vars("seconds"))
    assert stages["study_solves"]["done"] == 5


def test_the_order_of_choices_decides_the_picks_and_so_counts_in_the_identity(folder):
    write("model.py", "def f(x, a, b): pass")

    def family(choices):
        write(
            "c.yaml",
            LINE.replace("[-1, -2]", "[-1], a: [1], b: [1]").replace("outputs", f"choices: {choices}, outputs"),
        )
        campaign = Campaign("c.yaml")
        store = Store("store", must_exist=False)
        held = replace(campaign.stages["held"].layout(store, {}), variables={"y": Variable()}, open_ended=False)
        return campaign.stages["study"].layout(store, {"test": ExpectedGroup("held", held)}).family

    assert family("{a: [1, 2], b: [1, 2]}") != family("{b: [1, 2], a: [1, 2]}")


def test_the_shipped_studies(folder):
    for name in ("neon-active", "holes-active", "neon-design"):
        assert run_here(ROOT / f"campaigns/{name}.yaml", name, variables={"preset": "small"})["state"] == "finished"
    assert read("neon-active", "study").test_error.sizes == {"model": 3, "strategy": 4, "seed": 2, "round": 2}
    holes = read("holes-active", "study").isel(seed=0, round=1, pick=slice(4))
    assert len(np.unique(holes.w1)) == 20 and set(holes.frequency.values.flat) == {0.5, 0.75, 1}
    assert holes.w1.units == "µm" and "units" not in holes.frequency.attrs
    slabs = read("neon-design", "slabs")
    index = np.sqrt(slabs.epsilon_real)
    true = 1 / (1 + ((index - 1 / index) / 2 * np.sin(2 * np.pi * index * slabs.thickness / slabs.wavelength)) ** 2)
    np.testing.assert_allclose(slabs.objective, np.sqrt(((true - 0.75) ** 2).mean("wavelength")), atol=1e-7)
    assert "C designs 12 conservative" in output_of("compare", "neon-design", "slabs")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[objective, spread]", "[spred]", "line 10.*Did you mean 'spread'"),
        (", objective: {minimize: depth}", "", "'objective' needs an objective"),
        ("minimize: depth", "target: {depth: [1, 2, 3]}", "3 targets, and the grid has 2 points"),
        ("minimize: depth", "minimize: dept", "'dept' is no numeric parameter.*Did you mean 'depth'"),
        ("test: 20", "constraints: [x = 3]", "compares with < or >"),
        ("{y: [1, 2]}", "{z: [1, 2]}", "'z' has no range here"),
        ("test: 20", "stop: {solves: 20}", "initial designs alone take 24 solves"),
        ("test: 20", "pool: [{x: 1}]", "ranges and choices, or else from a pool"),
        ("batch: 4", "batch: 1000000", "solves, and a stage may have 10,000,000"),
        ("stages:", "stages:\n  study_solves: {kind: sweep, problem: bowl, grid: {x: 1, y: 1, colour: 1}}", "is taken"),
    ],
)
def test_mistakes_are_named_before_any_solve(folder, old, new, message):
    edit(bowl(), old, new)
    with pytest.raises(InputError, match=message):
        neon_hpc.plan("c.yaml", "store")
