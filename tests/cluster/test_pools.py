"""Several jobs on one store, on a real Slurm."""

import http.server
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

import neon_hpc
from neon_hpc.api.stores import logs as logs_of
from neon_hpc.errors import InputError
from neon_hpc.holography.glyph_sets import drawn_glyphs
from neon_hpc.stages.holograms import downloads
from neon_hpc.stages.holograms.glyph_sources import EMNIST_IMAGES, EMNIST_LABELS
from neon_hpc.store import lock
from neon_hpc.store.root import Store
from tests.cluster.campaigns import JOB_PROCESSES, done, site
from tests.helpers import edit, read, wait_until, write, write_model
from tests.holography.helpers import photo
from tests.holography.test_campaigns import idx

# Case x of either pool ends only once the other pool has begun its own, and the test has opened the gate x.
MODEL = """
    import os, time
    def meet(x):
        pool = os.environ["POOL"]
        open(f"HERE/{pool} began {x}", "w").close()
        while not all(os.path.exists(f"HERE/{name} {x}") for name in ("a began", "b began", "gate")):
            time.sleep(0.1)
        return {"y": 1 / x if pool == "a" else [x] * (x + 1)}
    def add(left, right):
        return {"y": float(left.y.sum() + right.y.sum())}
"""
CAMPAIGN = """
    report: true
    problems:
      a: {kind: python, function: "model:meet"}
      b: {kind: python, function: "model:meet", depends_on: [site.yaml]}
      add: {kind: python, function: "model:add"}
    stages:
      left: {kind: sweep, problem: a, grid: {x: [1, 2, 4]}}
      right: {kind: sweep, problem: b, grid: {x: [1, 2, 4]}, resources: {pool: b}}
      both: {kind: sweep, problem: add, inputs: {left: left, right: right}}
"""


def submit_to_two_pools(slurm):
    pools = "{a: {setup: export POOL=a}, b: {partition: other, setup: export POOL=b}, wide: {nodes: 2}}"
    return slurm.submit("c.yaml", "--site", site(nodes=1, pools=pools), "--store", "store")


def states(slurm):
    return [job["state"] for job in slurm.status()["jobs"]]


def test_two_pools_run_at_once_through_a_kill_and_a_third_job_reads_both(slurm, folder):
    write_model(MODEL)
    write("c.yaml", CAMPAIGN)
    write("gate 1", "")
    jobs = submit_to_two_pools(slurm)
    wait_until(lambda: done(stage="left") == done(stage="right") == 1)
    status = slurm.status()
    assert [(job["id"], job["stages"], job["after"], job["state"]) for job in status["jobs"]] == [
        (jobs[0], ["left"], [], "running"),
        (jobs[1], ["right"], [], "running"),
        (jobs[2], ["both"], [0, 1], "queued"),
    ]
    wait_until(lambda: all(slurm.status()["stages"][name]["rate"] for name in ("left", "right")))
    assert f"job {jobs[2]} (both): queued" in slurm.cli("status", "store").stdout
    for refused in (
        lambda: neon_hpc.run("c.yaml", "store", use_ray=False),
        lambda: neon_hpc.prune("store"),
        lambda: neon_hpc.submit("c.yaml", "site.yaml", "store"),
    ):
        with pytest.raises(InputError, match="in use by a job that is running"):
            refused()

    spared, killed = (lock.last_run(Store("store"), number) for number in (0, 1))
    next(driver for driver in slurm.processes("neon_hpc drive") if driver.pid == killed["pid"]).kill()
    wait_until(lambda: lock.last_run(Store("store"), 1)["token"] != killed["token"])
    write("gate 2", "")
    write("gate 4", "")
    assert slurm.ended()["state"] == "finished"
    assert lock.last_run(Store("store"), 0)["token"] == spared["token"]
    assert [slurm.job_state(job) for job in jobs] == [("COMPLETED", "0:0")] * 3
    assert read(stage="both").y.item() == (1 + 1 / 2 + 1 / 4) + (1 * 2 + 2 * 3 + 4 * 5)
    assert "29.75" in Path("store.html").read_text()
    logs = "".join(logs_of("store"))
    assert all(f"{name}: finished" in logs for name in ("left", "right", "both"))
    assert "Starting again" in logs and f"== Job {jobs[1]}: right ==" in logs


def test_cancel_ends_all_jobs_and_a_job_whose_input_failed_starts_no_ray(slurm, folder):
    write_model(MODEL)
    write("c.yaml", CAMPAIGN.replace("report: true", "").replace("[1, 2, 4]", "[0]"))
    submit_to_two_pools(slurm)
    wait_until(lambda: states(slurm) == ["running", "running", "queued"])
    assert neon_hpc.cancel("store")
    assert states(slurm) == ["cancelled"] * 3
    wait_until(lambda: not slurm.processes(*JOB_PROCESSES))

    write("gate 0", "")
    edit("c.yaml", "right: right}", "right: right}, resources: {pool: wide}")
    jobs = submit_to_two_pools(slurm)
    status = slurm.ended()
    assert (status["state"], states(slurm)) == ("failed", ["failed", "finished", "failed"])
    assert "'both' did not run: 'left' has 1 failed cases" in status["jobs"][2]["detail"]
    assert "'left' has 1 failed cases" in status["stages"]["both"]["waits_for"]
    assert slurm.job_state(jobs[2]) == ("FAILED", "1:0")
    assert "nodes are up" not in Path("store/_run/jobs/0002/2.log").read_text()  # as Ray on two nodes would say


@pytest.fixture
def archives(folder, monkeypatch):
    """Serves small stand-ins for the public archives, where the cluster cannot reach. Gives the names asked for."""
    glyphs = drawn_glyphs("AB")
    photo("tall.png", 50, 20)
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("tall.png", "DIV2K_valid_HR/0801.png")
        archive.writestr(EMNIST_IMAGES, idx(glyphs.images.repeat(20, axis=0)))
        archive.writestr(EMNIST_LABELS, idx(glyphs.labels.repeat(20)))
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path.partition("?")[2])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(downloads.CACHE, str(folder / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, archive in downloads.ARCHIVES.items():
            url = f"http://127.0.0.1:{server.server_port}/all.zip?{name}"
            monkeypatch.setitem(downloads.ARCHIVES, name, replace(archive, url=url, checksum=None))
        yield asked
        server.shutdown()


def test_a_job_with_no_route_out_and_another_home_finds_what_submit_has_fetched(slurm, folder, archives):
    campaign = """
        problems:
          pillar: {kind: meta_atom, wavelength: 0.532, period: 0.4, height: 0.6, material: TiO2, orders: 4,
                   shape: {length: l, width: w}}
        stages:
          library: {kind: sweep, problem: pillar, grid: {l: &sides [0.06, 0.13, 0.2, 0.27, 0.34], w: *sides}}
          photos: {kind: pictures, source: div2k_valid, count: 1, size: [16, 12]}
          left_out: {kind: pictures, source: div2k_train, count: 1, size: [16, 12]}
          letters:
            {kind: design, library: library, channels: {wavelength: 0.532, depth: 10}, size: [32, 32], refine: 1,
             patches: 0, tolerance: false, targets: {kind: glyphs, source: emnist, count: 1},
             objective: {kind: paper, perceptual: resnet18, dnn_steps: 1}}
    """
    neon_hpc.run(write("c.yaml", campaign), "store", only=["library"], use_ray=False)
    elsewhere = f"[unset NEON_HPC_CACHE HF_HOME HF_HUB_CACHE XDG_CACHE_HOME, \"export HOME='{folder}/node'\"]"
    site(nodes=1, setup=elsewhere)
    only = ["photos", "letters"]
    neon_hpc.plan("c.yaml", "store")
    neon_hpc.submit("c.yaml", "site.yaml", "store", only=only, dry_run=True)
    assert not archives
    neon_hpc.submit("c.yaml", "site.yaml", "store", only=only)
    assert sorted(archives) == ["div2k_valid", "emnist"]
    Path("cache").rename("out of the nodes' sight")
    status = slurm.ended()
    assert status["state"] == "finished", status
    assert read(stage="photos").picture.max() > 200 and read(stage="letters").target.max() > 0
    assert "Downloading" not in "".join(logs_of("store"))
    assert not [*folder.glob("node/.cache/neon-hpc"), *folder.glob("node/.cache/huggingface")]
    assert neon_hpc.prune("store", dry_run=True)["downloads"] > 40e6  # the size of ResNet-18

    edit("site.yaml", "nodes: 1", "nodes: 1\noptions: [--hold]")
    neon_hpc.submit("c.yaml", "site.yaml", "store", only=only)
    neon_hpc.cancel("store")
    assert len(archives) == 2 and not Path("store/_run/downloads").exists()
