"""What a campaign does with each part of the interfaces, and with a package that breaks their rules."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import neon_hpc
from neon_hpc.compute import Compute
from neon_hpc.errors import RunError
from neon_hpc.store.root import Store
from tests.helpers import FAILED, PENDING, edit, read, write

ENTRY_POINTS = """
    [neon_hpc.solvers]
    wire.exact = neon_wires:Exact
    wire.series = neon_wires:Series
    [neon_hpc.stages]
    shout = neon_wires:Shout
"""
CAMPAIGN = """
    problems:
      wire: {kind: wire, length: length}
    stages:
      scan: {kind: sweep, problem: wire, grid: {length: [1, 2]}}
"""


@pytest.fixture(autouse=True)
def wires(folder, use_packages):
    packages = folder.parent / "site-packages"
    write(packages / "neon_wires-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: neon-wires\nVersion: 1\n")
    write(packages / "neon_wires-1.dist-info/entry_points.txt", ENTRY_POINTS)
    shutil.copy(Path(__file__).with_name("wires.py"), packages / "neon_wires.py")
    use_packages(packages)
    write("c.yaml", CAMPAIGN)
    return packages / "neon_wires-1.dist-info/entry_points.txt"


def run():
    return neon_hpc.run("c.yaml", "store", use_ray=False)["stages"]


def test_a_solver_that_can_batch_gets_batches_and_a_failure_stays_with_its_case():
    edit("c.yaml", "[1, 2]", "{start: 1, stop: 200, step: 1}")
    run()
    data = read()
    np.testing.assert_array_equal(data.status == FAILED, data.length == 13)
    np.testing.assert_allclose(data.phase, np.exp(1j * data.length).where(data.length != 13))
    assert data.moments.sel(length=3, power=2) == 9 and data["size"].units == "µm"
    sizes, places = zip(*sys.modules["neon_wires"].CALLS, strict=True)
    assert max(sizes) == 8 and len(sizes) < 60
    assert set(places) == {Compute(comm=None, device="cpu")}


def test_its_field_is_kept_its_methods_are_compared_and_its_problem_is_drawn():
    edit("c.yaml", "problem: wire,", "problem: wire, keep: [field], verify: 2,")
    edit("c.yaml", "length: length", "length: length, terms: 2")
    run()
    data, check = read(), read(stage="scan_verify")
    assert data.x.min() == 0 and data.x.max() == 2
    np.testing.assert_allclose(data.field.sel(length=2), np.exp(1j * data.x))
    np.testing.assert_allclose(check.phase_difference, 1 + 1j * check.length - np.exp(1j * check.length))
    assert (Store("store").stage("scan_verify").kind, check.method) == ("sweep", "series")
    with Image.open(neon_hpc.preview("c.yaml")) as picture:
        assert (np.asarray(picture)[..., :3] == (255, 0, 255)).all(-1).sum() > 1000


def test_a_surrogate_learns_from_its_results_at_any_accuracy():
    edit("c.yaml", "stages:", "  rough: {kind: wire, length: length, method: series, terms: 20}\nstages:")
    edit("c.yaml", "[1, 2]", "{start: 1, stop: 2, count: 21}")
    more = """
      held: {kind: sweep, problem: rough, grid: {length: [1.27, 1.72]}}
      fit: {kind: surrogate, data: scan, test: held, calibration: 0, outputs: [phase], steps: 200, members: 1}
    """
    write("c.yaml", Path("c.yaml").read_text() + more.replace("\n    ", "\n"))
    assert run()["fit"]["done"] == 1
    predicted = neon_hpc.Neon.from_pretrained("store", "fit").predict(length=1.12)["phase"]
    assert predicted == pytest.approx(np.exp(1.12j), abs=0.05)


def test_vacuum_counts_where_it_is_not_the_default():
    run()
    edit("c.yaml", "length: length", "length: length, below: vacuum")
    assert run()["scan"]["computed"] == 2


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("complex", "declares 'size' as float64.*gave complex128"),
        ("shape", r"'moments' as float64 of shape \(3,\).*shape \(4,\)"),
        ("more", "'weight', which is not declared"),
        ("phase", "'phase', and a case did not give it"),
    ],
)
def test_a_result_that_is_not_as_declared_stops_the_run_and_is_not_stored(fault, message):
    edit("c.yaml", "length: length", f"length: length, fault: {fault}")
    with pytest.raises(RunError, match=message):
        run()
    assert (read().status == PENDING).all()


def test_a_stage_s_files_count_by_their_content_and_a_lost_one_is_made_again(folder):
    write("words.txt", "hello")
    write("c.yaml", f"stages: {{scan: {{kind: shout, file: words.txt, into: '{folder}'}}}}")
    run()
    kept = Path(neon_hpc.open("store").loud.sel(times=2).item())
    assert kept.read_text() == "HELLOHELLO" and Path("2.txt").exists()
    assert Store("store").stage("scan").kind == "shout"
    shutil.move("words.txt", "moved.txt")
    edit("c.yaml", "words.txt", "moved.txt")
    assert run()["scan"]["computed"] == 0
    kept.unlink()
    assert run()["scan"]["computed"] == 1
    write("moved.txt", "bye")
    assert run()["scan"]["computed"] == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("neon_wires:Exact", "neon_cables:Exact", "'wire.exact' is installed.*No module named 'neon_cables'"),
        ("neon_wires:Exact", "neon_wires:Wire", "must be a subclass of neon_hpc.solvers.Solver"),
        ("shout =", "sweep =", "Both .* are installed as 'sweep'"),
    ],
)
def test_a_wrong_entry_point_is_named(wires, old, new, message):
    edit(wires, old, new)
    with pytest.raises(RunError, match=message):
        neon_hpc.plan("c.yaml", "store")


def test_a_broken_package_does_not_harm_a_campaign_that_does_not_use_it(wires):
    edit(wires, "neon_wires:", "neon_cables:")
    write(
        "c.yaml",
        "problems: {a: {kind: helmholtz, wavelength: 1, period: 1}}\nstages: {scan: {kind: sweep, problem: a}}",
    )
    assert run()["scan"]["done"] == 1
