"""Training and active learning over the two nodes of a real Slurm."""

import shutil
from pathlib import Path

import neon_hpc
from tests.active.bowl import assert_same_study, bowl, solves
from tests.cluster.campaigns import JOB_PROCESSES, done, site
from tests.helpers import assert_same_results, edit, read, wait_until, write

# In a Slurm job, a training with this loss gets part of the way and then waits to be cancelled.
STALLING_LOSS = """
    import itertools, os, time
    calls = itertools.count()
    def squared(pictures, targets):
        while next(calls) > 40 and "SLURM_JOB_ID" in os.environ:
            time.sleep(0.1)
        return (pictures - targets).square().mean()
"""


def test_ray_train_spans_both_nodes_and_goes_on_after_a_cancel(slurm, folder):
    stages = """
        stages:
          photos: {kind: pictures, source: generated, count: 4, size: [16, 16]}
          library: {kind: sweep, problem: pillar, grid: {l: &sides [0.06, 0.13, 0.2, 0.27, 0.34], w: *sides}}
          net:
            {kind: designer, library: library, channels: {wavelength: 0.532, depth: 10}, size: [16, 16], steps: 100,
             targets: photos, validation: photos, network: {kind: unrolled, stages: 1}, resources: {workers: 1},
             objective: {kind: function, function: "losses:squared"}}
        problems:
          pillar: {kind: meta_atom, wavelength: 0.532, period: 0.4, height: 0.6, material: TiO2, orders: 4,
                   shape: {length: l, width: w}}
    """
    write("losses.py", STALLING_LOSS)
    neon_hpc.run(write("c.yaml", stages), "store", only=["photos", "library"], use_ray=False)
    shutil.copytree("store", "alone")
    neon_hpc.run("c.yaml", "alone", use_ray=False)
    edit("c.yaml", "resources: {workers: 1}", "batch: 3, resources: {workers: 3}")
    assert "3 workers of 1 CPUs" in slurm.cli("submit", "c.yaml", "--site", site(), "--store", "store").stderr
    edit("c.yaml", "batch: 3, resources: {workers: 3}", "resources: {workers: 2}")
    slurm.submit("c.yaml", "--site", site(), "--store", "store")
    wait_until(lambda: done(stage="net"))
    assert len({worker.parent().pid for worker in slurm.processes("ray::RayTrainWorker")}) == 2
    slurm.cli("cancel", "store")
    wait_until(lambda: not slurm.processes(*JOB_PROCESSES))
    edit("c.yaml", "workers: 2", "workers: 1")
    assert 0 < neon_hpc.run("c.yaml", "store", use_ray=False)["stages"]["net"]["computed"] < 20
    assert_same_results(read(stage="net"), read("alone", "net"), tolerance=1e-5)


def test_active_learning_over_two_nodes_is_the_same_after_a_kill_in_mid_round(slurm, folder):
    edit(bowl(), "pause: 0,", "pause: 0.02,")
    edit("c.yaml", "variables: {seeds: 2", "report: true\nvariables: {seeds: 1")
    slurm.submit("c.yaml", "--site", site(), "--store", "store")
    wait_until(lambda: done(stage="study_solves") > 30)
    slurm.processes("neon_hpc drive")[0].kill()
    solved = neon_hpc.open("store", "study_solves").load()
    kept = solved.isel(case=solved.status.values > 0)
    assert done(stage="study") < 16
    ended = slurm.ended()
    # The bowl fails beyond x = 0.9, where some of the held-out designs lie, and that makes the run end as failed.
    test = read(stage="study_test")
    assert (ended["state"], ended["stages"]["study"]["done"]) == ("failed", 16)
    assert ended["stages"]["study_test"]["failed"] == 2 * (test.x > 0.9).sum() > 0
    assert all(
        solves().count(f"{x} {y} {c:g}") == 1
        for x, y, c in zip(kept.x.values, kept.y.values, kept.colour.values, strict=True)
    )
    assert Path("store.html").exists()
    neon_hpc.run("c.yaml", "undisturbed", use_ray=False)
    assert_same_study("store", "undisturbed")
