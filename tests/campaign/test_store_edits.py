"""Edits that must make results stale, and edits that must not."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.errors import InputError
from neon_hpc.store.root import Store
from tests.campaign.shipped_identities import with_made_up_results
from tests.helpers import edit, python_campaign, read, write

RELEASED = Path(__file__).with_name("release-0.1.0.zip")


def fill_store():
    """As a run would, with no workers."""
    store = Store("store", must_exist=False)
    store.describe({})
    stage = Campaign("c.yaml").stages["scan"]
    with_made_up_results(store, stage, stage.layout(store, {}))


def run(**options):
    return neon_hpc.run("c.yaml", "store", use_ray=False, **options)


def new(stage="scan", folder="."):
    return neon_hpc.plan(Path(folder, "c.yaml"), Path(folder, "store"), only=[stage])["stages"][stage]["new"]


def swap(first, second):
    texts = [Path(name).read_text() for name in (first, second)]
    write(first, texts[1])
    write(second, texts[0])


@pytest.mark.parametrize("listed", ["m", "m/core/n.txt, m/clad/n.txt", "'m/*/n.txt'"])
def test_swapping_listed_files_of_one_name_makes_results_stale_and_moving_the_folder_does_not(folder, listed):
    write("m/core/n.txt", "3.5")
    write("m/clad/n.txt", "1.5")
    python_campaign("def f(x): pass", problem=f"depends_on: [{listed}]")
    fill_store()
    shutil.copytree(folder, "../copy")
    swap("m/core/n.txt", "m/clad/n.txt")
    assert (new(), new(folder="../copy")) == (10, 0)


def test_a_hidden_file_in_a_listed_folder_counts_and_an_editor_s_litter_does_not(folder):
    write("data/.settings", "1")
    python_campaign("def f(x): pass", problem="depends_on: [data]")
    fill_store()
    for litter in (".DS_Store", ".settings.swp", ".git/index"):
        write(f"data/{litter}", "")
    assert new() == 0
    write("data/.settings", "2")
    assert new() == 10


def test_a_released_function_s_results_are_carried_over_and_then_go_stale_with_a_swap(folder):
    shutil.unpack_archive(RELEASED)
    assert run(only=["mean"])["stages"]["mean"]["done"] == 2
    swap("scales/a/n.txt", "scales/b/n.txt")
    assert new("mean") == 2


@pytest.mark.parametrize(
    ("grid", "arguments"),
    [
        ("x: [0]", "seed: 1735689600001"),
        ("x: [0]", "seed: base"),
        ("x: [0]", "seed: base + x"),
        ("x: [0]", "seed: [{first: 1735689600001}]"),
        ("x: [0], seed: [1735689600001]", ""),
        ("x: [0], seed: {start: 1735689600000, stop: 1735689600001, step: 1}", ""),
    ],
)
def test_whole_numbers_keep_all_their_digits(folder, grid, arguments):
    python_campaign("def f(x, seed): pass", grid=grid, problem=f"arguments: {{{arguments}}}")
    edit("c.yaml", "problems:", "variables: {base: 1735689600001}\nproblems:")
    fill_store()
    assert new() == 0
    edit("c.yaml", "1735689600001", "1735689600002")
    assert new() == 1


def test_the_order_within_an_argument_counts_and_that_of_the_arguments_does_not(folder):
    python_campaign("def f(x, n, layers): pass", problem="arguments: {n: 1, layers: {gold: 1, glass: 2}}")
    fill_store()
    edit("c.yaml", "n: 1, layers: {gold: 1, glass: 2}", "layers: {gold: 1, glass: 2}, n: 1")
    assert new() == 0
    edit("c.yaml", "gold: 1, glass: 2", "glass: 2, gold: 1")
    assert new() == 10


def test_repeated_rows_are_separate_cases(folder):
    python_campaign("import os\ndef f(w): return {'y': int.from_bytes(os.urandom(6))}", grid="", stage="cases: w.csv")
    write("w.csv", "w\n1\n1\n2\n1\n")
    run()
    first = read().y.values
    write("w.csv", "w\n2\n1\n1\n1\n1\n")
    assert run()["stages"]["scan"]["computed"] == 1
    second = read().y.values
    assert second[:4].tolist() == first[[2, 0, 1, 3]].tolist() and len(set(second)) == 5
    write("w.csv", "w\n1\n")
    run()
    write("w.csv", "w\n2\n1\n1\n1\n1\n")
    assert run()["stages"]["scan"]["computed"] == 0
    np.testing.assert_array_equal(read().y, second)


def test_a_dataset_kept_across_a_rerun_never_pairs_old_coordinates_with_new_values(folder):
    python_campaign("def f(x): pass", grid="x: [1, 2, 3]")
    fill_store()
    run()
    kept = neon_hpc.open("store")
    run()
    assert kept.status.values.tolist() == [1, 1, 1]
    edit("c.yaml", "[1, 2, 3]", "[3, 2, 1]")
    run()
    with pytest.raises(InputError, match="Open it again"):
        kept.seconds.load()


def test_the_draft_of_a_killed_export_is_in_sight_and_goes_with_the_next_one(folder):
    shutil.unpack_archive(RELEASED)
    program = (
        "import os, pathlib; from neon_hpc.store.outputs import writing_output\n"
        "with writing_output(pathlib.Path('x.nc')) as draft: draft.touch(); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", program], check=False)
    (draft,) = folder.glob("x.nc.*.partial")
    neon_hpc.export("store", "slabs", "other.csv")
    assert not draft.exists()


@pytest.mark.parametrize(
    ("stage", "old", "same"),
    [
        ("models", "model: A,", "model: A, rate: 0.01, test: 0.15, coarse: {orders: 3}, resources: {cpus: 2},"),
        ("study", "layers: 1, steps: 5}\n    strategies", "layers: 1, steps: 5, warm_start: false}\n    strategies"),
        ("best", "refine: 0", "refine: 0\n    caution: 1\n    ranking_resources: {cpus: 2}"),
        ("models", "    period: 0.2\n", "    period: 0.2\n    outputs: {lost: 1 - transmittance}\n"),
        ("study", "    period: 0.2\n", "    period: 0.2\n    outputs: {lost: 1 - transmittance}\n"),
    ],
)
def test_defaults_resources_and_unlearned_outputs_are_no_part_of_a_learner_s_identity(migrated, stage, old, same):
    edit("c.yaml", old, same)
    assert new(stage) == 0


@pytest.mark.parametrize(
    ("stage", "old", "other"),
    [
        ("models", "model: A,", "model: A, rate: 0.02,"),
        ("models", "model: A,", "model: A, test: 0.3,"),
        ("study", "batch: 1", "batch: 2"),
        ("study", "layers: 1, steps: 5}\n    strategies", "layers: 1, steps: 5, warm_start: true}\n    strategies"),
        ("best", "candidates: 50", "candidates: 51"),
    ],
)
def test_a_setting_that_changes_a_learner_s_results_makes_them_stale(migrated, stage, old, other):
    edit("c.yaml", old, other)
    assert new(stage) > 0


@pytest.fixture(scope="module")
def migrated_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrated")
    shutil.unpack_archive(RELEASED, folder)
    neon_hpc.run(folder / "c.yaml", folder / "store", only=["best", "study"], use_ray=False)
    neon_hpc.prune(folder / "store")
    return folder


@pytest.fixture
def migrated(migrated_once, folder):
    shutil.copytree(migrated_once, folder, dirs_exist_ok=True)
