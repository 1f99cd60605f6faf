"""The command line, with a Ray of its own wherever that is what is tested."""

import errno
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import neon_hpc
from neon_hpc.errors import InputError, lack_of_room
from neon_hpc.store import lock
from neon_hpc.store.root import Store
from tests.helpers import (
    COMMAND,
    ROOT,
    assert_same_results,
    cli,
    edit,
    processes_where,
    python_campaign,
    read,
    require,
    require_petsc,
    wait_until,
    write,
    write_model,
)

# Cases from 2 up wait, in a child process, for a file whose name is the case's `gate`.
GATED = """
    import subprocess
    def f(x, gate):
        if x >= 2:
            subprocess.run(["sh", "-c", 'until [ -e "$0" ]; do sleep 0.1; done', "HERE/" + gate])
        return {"y": x}
"""


def gated_campaign(name="c.yaml", gate="never"):
    python_campaign(GATED, grid="x: [0, 1, 2, 3]", problem=f"arguments: {{gate: {gate}}}", name=name)


@pytest.fixture
def start():
    """Starts `neon-hpc run` in a session of its own. A run that outlives the test is killed."""
    runs = []

    def start_run(*arguments):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        runs.append(subprocess.Popen([*COMMAND, "run", *arguments], start_new_session=True, **output))
        return runs[-1]

    yield start_run
    for run in runs:
        run.kill()
        run.wait()


def left_behind(run):
    return processes_where(lambda pid: os.getsid(pid) == run.pid)


def done(store="store"):
    return Path(store, "scan").exists() and neon_hpc.status(store)["stages"]["scan"]["done"]


def test_exit_codes_and_json(folder):
    python_campaign("def f(x): return {'[bold]y': 1 / x}", grid="x: [0, 1, 2]")
    assert (
        json.loads(cli("plan", "c.yaml", "--json").stdout)["stages"]["scan"].items() >= {"new": 3, "cached": 0}.items()
    )
    assert not Path("runs").exists()
    failed = cli("run", "c.yaml", "--no-ray")
    assert failed.returncode == 1
    assert "ZeroDivisionError" in failed.stdout and "[bold]y" in failed.stdout
    status = json.loads(cli("status", "runs/c.zarr", "--json").stdout)["stages"]["scan"]
    assert status.items() >= {"done": 2, "failed": 1, "pending": 0}.items()
    edit("c.yaml", "[0, 1, 2]", "[1, 2]")
    assert cli("run", "c.yaml").returncode == 0
    edit("c.yaml", "grid", "gird")
    refused = cli("run", "c.yaml")
    assert (refused.returncode, refused.stderr) == (
        2,
        "Error: c.yaml, line 4: stages.scan.gird: Unknown key 'gird'. Did you mean 'grid'?\n",
    )
    assert cli("status", "nothing").returncode == 2


def test_runs_killed_at_random_moments_end_as_one_left_alone(folder, start):
    write("c.yaml", (ROOT / "campaigns/grating.yaml").read_text().replace("count: 5", "count: 150"))
    neon_hpc.run("c.yaml", "alone", variables={"ranks": 1}, use_ray=False)
    generator = random.Random(0)
    for waits_for_results in (False, True, True):
        before = done()
        run = start("c.yaml", "--store", "store", "--set", "ranks=1")
        wait_until(Path("store").exists)
        if waits_for_results:
            wait_until(lambda before=before: done() > before)
        time.sleep(generator.uniform(0, 0.5))  # the moment of the kill, which waits for nothing
        run.kill()
        run.wait()
        assert not Path("store/zarr.json").exists() or neon_hpc.status("store")["state"] == "died"
        wait_until(lambda run=run: not left_behind(run))
    resumed = neon_hpc.run("c.yaml", "store", variables={"ranks": 1}, use_ray=False)
    assert 0 < resumed["stages"]["scan"]["computed"] < 900
    assert_same_results(read(), read("alone"))


def test_stopping_a_run_leaves_no_process_and_spares_its_neighbour(folder, start):
    gated_campaign()
    gated_campaign("other.yaml", gate="go")
    neighbour = start("other.yaml", "--store", "other")
    wait_until(lambda: done("other") == 2)
    for how in ("ctrl-c", "cancel"):
        run = start("c.yaml", "--store", how)
        wait_until(lambda store=how: done(store) == 2)
        if how == "ctrl-c":
            os.killpg(run.pid, signal.SIGINT)
        else:
            neon_hpc.cancel(how)
        assert "Interrupted" in run.communicate()[0]
        assert (run.returncode, neon_hpc.status(how)["state"], done(how)) == (130, "interrupted", 2)
        wait_until(lambda run=run: not left_behind(run))
    write("go", "")
    assert (neighbour.wait(), done("other")) == (0, 4)
    assert "lost" not in cli("logs", "other").stdout


@pytest.mark.parametrize("daemon", ["gcs_server", "raylet"])
def test_the_death_of_the_local_ray_stops_a_run_with_a_message(folder, start, daemon):
    gated_campaign()
    run = start("c.yaml", "--store", "store")
    wait_until(lambda: done() == 2)
    next(process for process in left_behind(run) if process.name() == daemon).kill()
    assert "Ray died" in run.communicate(timeout=50)[0]  # by itself, Ray would give up after a minute
    assert (run.returncode, done()) == (3, 2)
    wait_until(lambda: not left_behind(run))


def test_a_submission_to_this_machine_returns_at_once_and_outlives_its_driver(folder):
    gated_campaign(gate="go")
    assert cli("submit", "c.yaml", "--site", "laptop", "--store", "store").returncode == 0
    wait_until(done)
    os.kill(lock.last_run(Store("store"))["pid"], signal.SIGKILL)
    write("go", "")
    assert "c: finished" in cli("status", "store", "--watch").stdout
    np.testing.assert_array_equal(read().y, np.arange(4))


def test_a_run_on_another_node_holds_the_store_until_it_falls_silent(folder):
    python_campaign("def f(x): return {'y': x}", grid="x: [0]")
    neon_hpc.run("c.yaml", "store", use_ray=False)
    record = Path("store/_run/run.json")
    elsewhere = json.loads(record.read_text()) | {"host": "another-node", "state": "running", "beat": time.time()}
    record.write_text(json.dumps(elsewhere))
    with pytest.raises(InputError, match="on another-node"):
        neon_hpc.run("c.yaml", "store", use_ray=False)
    record.write_text(json.dumps(elsewhere | {"beat": time.time() - lock.SILENCE_SECONDS}))
    assert neon_hpc.status("store")["state"] == "died"
    assert neon_hpc.run("c.yaml", "store", use_ray=False)["state"] == "finished"


def test_a_local_run_tries_and_listens_on_no_address_beyond_loopback(network, folder):
    require_petsc()
    require(shutil.which("strace"), "strace is not installed")
    trace = [
        "strace",
        "--follow-forks",
        "--seccomp-bpf",
        "--trace=bind,connect,sendto,sendmsg,sendmmsg",
        "--output=trace",
    ]
    assert cli("run", ROOT / "campaigns/grating.yaml", prefix=[*network.prefix, *trace]).returncode == 0
    addresses = set(re.findall(r'inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"', Path("trace").read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.parametrize("size", [10, 40_000], ids=["driver writes", "workers write"])
def test_a_full_disk_stops_the_run_and_what_was_done_stays_right(network, folder, size):
    body = f"import numpy as np\ndef f(x): return {{'y': np.random.default_rng(x).random({size})}}"
    python_campaign(body, grid=f"x: {{start: 1, stop: {400_000 // size}, step: 1}}")
    Path("small").mkdir()
    script = 'mount -t tmpfs -o size=1500k none small && "$@"; code=$?; cp -r small/store store; exit $code'
    stopped = cli("run", "c.yaml", "--store", "small/store", prefix=["unshare", "--mount", "bash", "-c", script, "-"])
    assert stopped.returncode == 3
    assert re.search(r"disk .*is full", stopped.stderr) and "Traceback" not in stopped.stderr
    assert neon_hpc.run("c.yaml", "store", use_ray=False)["state"] == "finished"
    data = read()
    np.testing.assert_array_equal(data.y, [np.random.default_rng(x).random(size) for x in data.x.values])


def test_a_disk_that_takes_no_more_files_is_not_called_full(network, folder):
    python_campaign("def f(x): return {f'y{number}': x for number in range(100)}", grid="x: [1]")
    Path("small").mkdir()
    script = 'mount -t tmpfs -o size=50m,nr_inodes=100 none small && "$@"'
    prefix = ["unshare", "--mount", "bash", "-c", script, "-"]
    stopped = cli("run", "c.yaml", "--no-ray", "--store", "small/store", prefix=prefix)
    assert stopped.returncode == 3
    assert "small/store can take no more files (inodes), though 52 MB are free" in stopped.stderr


def test_a_quota_on_files_is_told_from_one_on_bytes_by_trying_empty_files(folder, monkeypatch):
    def over_quota(**_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    assert f"quota on the disk that holds {folder}/absent is full" in lack_of_room(errno.EDQUOT, folder / "absent")
    assert not list(folder.iterdir())
    monkeypatch.setattr("tempfile.TemporaryFile", over_quota)  # root is bound by no real quota
    assert "allows no more files" in lack_of_room(errno.EDQUOT, folder)


def test_on_a_full_disk_an_export_says_so_and_prune_makes_room(network, folder):
    python_campaign("def f(x): return {'y': [x] * 30_000}", grid="x: [1, 2]")
    neon_hpc.run("c.yaml", "store", use_ray=False)
    edit("model.py", "[x]", "[-x]")
    neon_hpc.run("c.yaml", "store", use_ray=False)
    Path("small").mkdir()
    script = """
        mount -t tmpfs -o size=2m none small && cp -r store small && cat /dev/zero > small/filler
        "$@" export small/store -o small/x.nc; echo "export $?"
        "$@" prune small/store; echo "prune $?"
        ls -A small small/store/_aside
    """
    ended = cli(prefix=["unshare", "--mount", "bash", "-c", script, "-"])
    assert "small/x.nc was not written. The disk that holds" in ended.stderr and "export 3" in ended.stdout
    assert ended.stdout.split("prune 0")[1].split() == ["small:", "filler", "store", "small/store/_aside:", "zarr.json"]


def test_narrow_workers_make_room_for_a_wide_stage_that_becomes_ready(folder):
    write_model(
        """
        import glob, os, time
        def narrow(x):
            saw_wide = os.path.exists("HERE/wide has run")
            if not saw_wide:
                open(f"HERE/narrow {os.getpid()}", "w").close()
                time.sleep(0.2)
            return {"saw_wide": saw_wide}
        def first():
            while len(glob.glob("HERE/narrow *")) < 3:
                time.sleep(0.1)
            return {"y": 1}
        def wide(before):
            open("HERE/wide has run", "w").close()
            return {"y": 1}
        """,
    )
    write(
        "c.yaml",
        """
        problems:
          narrow: {kind: python, function: "model:narrow"}
          first: {kind: python, function: "model:first"}
          wide: {kind: python, function: "model:wide"}
        stages:
          scan: {kind: sweep, problem: narrow, grid: {x: {start: 1, stop: 6000, step: 1}}}
          first: {kind: sweep, problem: first}
          wide: {kind: sweep, problem: wide, inputs: {before: first}, resources: {cpus: 2}}
        """,
    )
    assert cli("run", "c.yaml", "--store", "store", "--cpus", 4).returncode == 0
    assert read().saw_wide.sum() > 1000
