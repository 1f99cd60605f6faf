"""Real Slurm, with two nodes."""

import shutil
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np

import neon_hpc
from tests.active.bowl import assert_same_study, bowl, solves
from tests.cluster.faults import survive_kills
from tests.helpers import ROOT, assert_same_results, edit, python_campaign, read, require_petsc, wait_until, write

OURS = ("neon_hpc", "ray::", "raylet", "gcs_server")
SLEEPER = "import time\ndef f(x):\n    time.sleep(%g)\n    return {'y': x}"


def site(name="site.yaml", **settings):
    lines = {"kind": "slurm", "nodes": 2, "cpus": 2, "walltime": "20 min"} | settings
    return write(name, "\n".join(f"{key}: {value}" for key, value in lines.items()))


def done(store="store", stage="scan"):
    return Path(store, stage).exists() and int((neon_hpc.open(store, stage).status == 1).sum())


def test_a_frozen_campaign_runs_on_both_nodes_with_mpi_and_equals_the_local_run(slurm, folder, shared_ray):
    require_petsc()
    write("c.yaml", (ROOT / "campaigns/grating.yaml").read_text())
    edit("c.yaml", "name: grating", 'name: it\'s "$(touch hacked)" `id` %j#1')
    neon_hpc.run("c.yaml", "local")
    edit("c.yaml", "problems:", "problems:\n  where: {kind: python, function: 'model:f', depends_on: [../data.txt]}")
    edit(
        "c.yaml", "stages:", "stages:\n  where: {kind: sweep, problem: where, grid: {x: {start: 1, stop: 40, step: 1}}}"
    )
    write("../data.txt", "7")
    write(
        "model.py",
        """
        import os, time
        def f(x):
            time.sleep(0.3)
            secrets = [value for name, value in os.environ.items() if "AUTH_TOKEN" in name]
            node = int(os.environ["SLURMD_NODENAME"][1])
            return {"node": node, "data": int(open("../data.txt").read()), "secrets": len(secrets)}
        """,
    )
    store = 'runs/it\'s "$(touch hacked)" %j #1'
    (job,) = slurm.submit("c.yaml", "--site", site(options="[--hold]"), "--store", store)
    assert slurm.status(store)["state"] == "queued"
    assert "in use" in slurm.cli("run", "c.yaml", "--store", store).stderr
    for name in ("c.yaml", "model.py", "../data.txt"):
        write(name, "spoilt after submission")
    slurm.call("scontrol", "release", job)
    token = wait_until(lambda: slurm.processes("gcs/gcs_server"))[0].environ()["RAY_AUTH_TOKEN"]
    assert not slurm.processes(token)
    assert slurm.ended(store)["state"] == "finished"
    assert slurm.job_state(job) == ("COMPLETED", "0:0")
    assert_same_results(neon_hpc.open(store, "scan").load(), read("local"))
    where = neon_hpc.open(store, "where")
    assert (set(where.node.values), set(where.data.values), set(where.secrets.values)) == ({1, 2}, {7}, {0})
    assert not any(token.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert not list(folder.parent.rglob("hacked"))
    assert "2 of 2 nodes are up" in slurm.cli("logs", store).stdout
    assert (
        slurm.call("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%j").strip()
        == 'it\'s "$(touch hacked)" `id` %j#1'
    )
    assert not slurm.processes(*OURS)


def test_the_wall_limit_requeues_a_job_that_progresses_and_ends_one_that_does_not(slurm, folder):
    for name, seconds, count in (("long", 1, 110), ("stuck", 500, 1)):
        write(f"{name}.py", SLEEPER % seconds)
        python_campaign("", grid=f"x: {{start: 1, stop: {count}, step: 1}}", name=f"{name}.yaml")
        edit(f"{name}.yaml", "model:f", f"{name}:f")
    short = site(cpus=1, walltime="1 min")
    (long,), (stuck,) = (slurm.submit(f"{name}.yaml", "--site", short, "--store", name) for name in ("long", "stuck"))
    assert slurm.ended("long")["state"] == "finished"
    np.testing.assert_array_equal(read("long").y, np.arange(1, 111))
    assert "goes back in the queue" in slurm.cli("logs", "long").stdout
    assert slurm.job_state(long) == ("COMPLETED", "0:0")
    assert "Raise the site's walltime" in slurm.ended("stuck")["detail"]
    assert slurm.job_state(stuck) == ("FAILED", "3:0")


def test_pools_become_jobs_in_order_and_failed_cases_fail_their_job(slurm, folder):
    write(
        "model.py",
        "import os\ndef f(x): return {'y': 1 / x}\ndef g(first): "
        "return {'y': first.y.sum(), 'other': os.environ['POOL'] == 'b'}",
    )
    write(
        "c.yaml",
        """
        problems:
          f: {kind: python, function: "model:f"}
          g: {kind: python, function: "model:g"}
        stages:
          first: {kind: sweep, problem: f, grid: {x: [0, 1, 2]}}
          second: {kind: sweep, problem: g, inputs: {first: {stage: first, allow_failed: true}}, resources: {pool: b}}
        """,
    )
    pools = site(nodes=1, pools="{a: {partition: cpu}, b: {partition: other, setup: export POOL=b}}")
    first, second = slurm.submit("c.yaml", "--site", pools, "--store", "store")
    status = slurm.ended()
    assert (status["state"], status["stages"]["first"]["failures"][0]["example"]) == ("failed", {"x": 0})
    assert (slurm.job_state(first), slurm.job_state(second)) == (("FAILED", "1:0"), ("COMPLETED", "0:0"))
    assert (read(stage="second").y.item(), read(stage="second").other.item()) == (1.5, 1)


def test_cancel_stops_one_job_and_leaves_another_on_the_same_nodes_alone(slurm, folder):
    python_campaign(SLEEPER % 0.5, grid="x: {start: 1, stop: 40, step: 1}")
    (doomed,), (spared,) = (
        slurm.submit("c.yaml", "--site", site(cpus=1), "--store", name) for name in ("doomed", "spared")
    )
    wait_until(lambda: done("doomed") and done("spared"))
    running = slurm.status("spared")
    assert running["state"] == "running" and running["wall_time_left"]
    assert slurm.cli("cancel", "doomed").stdout == "Cancelled.\n"
    assert slurm.status("doomed")["state"] == "cancelled" and 0 < done("doomed") < 40
    assert slurm.job_state(doomed)[0] == "CANCELLED"
    assert slurm.ended("spared")["state"] == "finished"
    assert slurm.job_state(spared)[0] == "COMPLETED"
    assert "lost" not in slurm.cli("logs", "spared").stdout
    assert not slurm.processes(*OURS)


def test_a_job_that_died_is_not_shown_as_running_and_its_store_is_free(slurm, folder):
    python_campaign(SLEEPER % 0.5, grid="x: {start: 1, stop: 40, step: 1}")
    (job,) = slurm.submit("c.yaml", "--site", site(cpus=1), "--store", "store")
    wait_until(done)
    slurm.processes("neon_hpc job")[0].kill()
    assert slurm.job_state(job)[0] == "FAILED"
    assert slurm.status()["state"] == "died"
    wait_until(lambda: not slurm.processes(*OURS), 30)
    (job,) = slurm.submit("c.yaml", "--site", "site.yaml", "--store", "store")
    before = done()
    wait_until(lambda: done() > before)
    slurm.call("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")  # and a node that fails costs no job
    try:
        assert slurm.ended()["state"] == "finished"
    finally:
        with suppress(CalledProcessError):  # it may have come back by itself
            slurm.call("scontrol", "update", "NodeName=n2", "State=RESUME")
    np.testing.assert_array_equal(read().y, np.arange(1, 41))


def test_what_slurm_refuses_is_bad_input_and_leaves_no_job(slurm, folder):
    python_campaign(SLEEPER % 0)
    refused = slurm.cli("submit", "c.yaml", "--site", site(partition="absent"), "--store", "store")
    assert (refused.returncode, "nvalid partition" in refused.stderr) == (2, True)
    assert slurm.status()["state"] == "idle"


def test_kills_lose_and_change_nothing(slurm, folder):
    require_petsc()
    assert survive_kills(slurm, kills=5, seed=0).total() == 5


def test_ray_train_spans_both_nodes_and_goes_on_after_a_cancel(slurm, folder, shared_ray):
    stages = """
        stages:
          photos: {kind: pictures, source: generated, count: 4, size: [16, 16]}
          library: {kind: sweep, problem: pillar, grid: {l: &sides [0.06, 0.13, 0.2, 0.27, 0.34], w: *sides}}
          net:
            {kind: designer, library: library, channels: {wavelength: 0.532, depth: 10}, size: [16, 16], steps: 1000,
             targets: photos, validation: photos, network: {kind: unrolled, stages: 1}, resources: {workers: 1}}
        problems:
          pillar: {kind: meta_atom, wavelength: 0.532, period: 0.4, height: 0.6, material: TiO2, shape: {length: l,
          width: w}}
    """
    neon_hpc.run(write("c.yaml", stages), "store", only=["photos", "library"])
    shutil.copytree("store", "alone")
    neon_hpc.run("c.yaml", "alone")
    edit("c.yaml", "resources: {workers: 1}", "batch: 3, resources: {workers: 3}")
    assert "3 workers of 1 CPUs" in slurm.cli("submit", "c.yaml", "--site", site(cpus=1), "--store", "store").stderr
    edit("c.yaml", "batch: 3, resources: {workers: 3}", "resources: {workers: 2}")
    slurm.submit("c.yaml", "--site", site(cpus=1), "--store", "store")
    wait_until(lambda: done(stage="net"))
    assert len({worker.parent().pid for worker in slurm.processes("ray::RayTrainWorker")}) == 2
    slurm.cli("cancel", "store")
    wait_until(lambda: not slurm.processes(*OURS))
    edit("c.yaml", "workers: 2", "workers: 1")
    assert 0 < neon_hpc.run("c.yaml", "store")["stages"]["net"]["computed"] < 20
    assert_same_results(read(stage="net"), read("alone", "net"), tolerance=1e-5)


def test_active_learning_over_two_nodes_is_the_same_after_a_kill_in_mid_round(slurm, folder, shared_ray):
    edit(bowl(), "pause: 0,", "pause: 0.02,")
    edit("c.yaml", "variables: {seeds: 2", "report: true\nvariables: {seeds: 1")
    slurm.submit("c.yaml", "--site", site(cpus=1), "--store", "store")
    wait_until(lambda: done(stage="study_solves") > 30)
    slurm.processes("neon_hpc drive")[0].kill()
    ledger = neon_hpc.open("store", "study_solves").load()
    kept = ledger.isel(case=ledger.status.values > 0)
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
    neon_hpc.run("c.yaml", "undisturbed")
    assert_same_study("store", "undisturbed")
