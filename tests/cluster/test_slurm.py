"""Submitting to a real Slurm of two nodes, and cancelling."""

import os
import re
from pathlib import Path

import neon_hpc
from tests.cluster.campaigns import JOB_PROCESSES, done, gated_campaign, open_gates, site
from tests.helpers import (
    ROOT,
    assert_same_results,
    cli,
    edit,
    python_campaign,
    read,
    require_petsc,
    wait_until,
    write,
    write_model,
)


def test_a_frozen_campaign_runs_on_both_nodes_with_mpi_and_equals_the_local_run(slurm, folder):
    require_petsc()
    write("c.yaml", (ROOT / "campaigns/grating.yaml").read_text())
    name = 'it\'s "$(touch hacked)" `id` %j#1'
    edit("c.yaml", "name: grating", f"name: {name}")
    neon_hpc.run("c.yaml", "local", use_ray=False)
    edit("c.yaml", "problems:", "problems:\n  where: {kind: python, function: 'model:f', depends_on: [../data.txt]}")
    edit("c.yaml", "stages:", "stages:\n  where: {kind: sweep, problem: where, grid: {x: [1, 2, 3, 4, 5, 6, 7, 8]}}")
    write("../data.txt", "7")
    write_model(
        """
        import os, time
        def f(x):
            node = int(os.environ["SLURMD_NODENAME"][1])
            os.makedirs(f"HERE/node {node}", exist_ok=True)
            while not all(map(os.path.exists, ["HERE/node 1", "HERE/node 2", "HERE/go"])):
                time.sleep(0.1)
            secrets = [value for name, value in os.environ.items() if "AUTH_TOKEN" in name]
            return {"node": node, "data": int(open("../data.txt").read()), "secrets": len(secrets)}
        """,
    )
    store = 'runs/it\'s "$(touch hacked)" %j #1'
    (job,) = slurm.submit("c.yaml", "--site", site(cpus=2, memory="6G", options="[--hold]"), "--store", store)
    assert "queued (Slurm job" in slurm.cli("status", store).stdout
    assert "in use" in slurm.cli("run", "c.yaml", "--store", store).stderr
    for file in ("c.yaml", "model.py", "../data.txt"):
        write(file, "spoilt after submission")
    slurm.call("scontrol", "release", job)
    token = wait_until(lambda: slurm.processes("gcs/gcs_server"))[0].environ()["RAY_AUTH_TOKEN"]
    assert not slurm.processes(token)
    wait_until(lambda: len(list(folder.glob("node ?"))) == 2)
    for process in slurm.processes("gcs/gcs_server", "raylet/raylet", "neon_hpc drive"):
        soft, hard = re.search(r"open files +(\d+) +(\d+)", Path(f"/proc/{process.pid}/limits").read_text()).groups()
        assert process.uids().real != 0 and int(soft) >= min(int(hard), 65536)
        assert not process.environ().get("CUDA_VISIBLE_DEVICES")
        assert "gone" not in process.environ().get("TMPDIR", "")
    write("go", "")
    assert slurm.ended(store)["state"] == "finished"
    assert slurm.job_state(job) == ("COMPLETED", "0:0")
    assert_same_results(neon_hpc.open(store, "scan").load(), read("local"))
    where = neon_hpc.open(store, "where")
    assert (set(where.node.values), set(where.data.values), set(where.secrets.values)) == ({1, 2}, {7}, {0})
    assert not any(token.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert not list(folder.parent.rglob("hacked"))
    assert "2 of 2 nodes are up" in slurm.cli("logs", store).stdout
    assert slurm.call("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%j").strip() == name
    assert not slurm.processes(*JOB_PROCESSES)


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
    pools = site(nodes=1, pools="{a: {partition: cpu}, b: {partition: other, account: own, setup: export POOL=b}}")
    first, second = slurm.submit("c.yaml", "--site", pools, "--store", "store")
    status = slurm.ended()
    assert (status["state"], status["stages"]["first"]["failures"][0]["example"]) == ("failed", {"x": 0})
    assert (slurm.job_state(first), slurm.job_state(second)) == (("FAILED", "1:0"), ("COMPLETED", "0:0"))
    # The user's profile names a partition and an account, which hold only where the pool names none.
    charged = [(fields["Partition"], fields["Account"]) for fields in map(slurm.job_fields, (first, second))]
    assert charged == [("cpu", "optics"), ("other", "own")]
    assert (read(stage="second").y.item(), read(stage="second").other.item()) == (1.5, 1)


def test_cancel_stops_one_job_and_leaves_another_on_the_same_nodes_alone(slurm, folder):
    gated_campaign(cases=6)
    open_gates(up_to=2)
    (doomed,) = slurm.submit("c.yaml", "--site", site(), "--store", "doomed")
    (spared,) = slurm.submit("c.yaml", "--site", site(), "--store", "spared")
    wait_until(lambda: done("doomed") == done("spared") == 2)
    running = slurm.status("spared")
    assert running["state"] == "running" and running["wall_time_left"]
    assert slurm.cli("cancel", "doomed").stdout == "Cancelled.\n"
    assert slurm.status("doomed")["state"] == "cancelled" and done("doomed") == 2
    assert slurm.job_state(doomed)[0] == "CANCELLED"
    open_gates(up_to=6)
    assert slurm.ended("spared")["state"] == "finished"
    assert slurm.job_state(spared)[0] == "COMPLETED"
    assert "lost" not in slurm.cli("logs", "spared").stdout
    assert not slurm.processes(*JOB_PROCESSES)


def test_what_slurm_refuses_is_bad_input_and_leaves_no_job(slurm, folder):
    gated_campaign(cases=1)
    refused = slurm.cli("submit", "c.yaml", "--site", site(partition="absent"), "--store", "store")
    assert (refused.returncode, "nvalid partition" in refused.stderr) == (2, True)
    assert slurm.status()["state"] == "idle"


def test_a_run_inside_a_job_has_the_cores_and_memory_of_that_job(slurm, folder):
    python_campaign("def f(x): pass", stage="resources: {memory: 2 GB}")
    refused = cli("run", "c.yaml", prefix=[*slurm.login, "salloc", "--cpus-per-task=1", "--mem=1000", "srun"])
    assert (refused.returncode, "1 CPUs, 0 GPUs, 1.0 GB" in refused.stderr) == (2, True), refused.stderr


# Slurm finds another cluster through slurmdbd and its database. In their place, this takes the test cluster for one
# named far, and gives the default cluster no jobs.
ROUTER = """
    #!/bin/bash
    PATH=${PATH#*:}
    program=$(basename "$0")
    options=()
    for word; do [[ $word == --clusters=* ]] && clusters=${word#*=} || options+=("$word"); done
    [[ $clusters == *far* ]] || { echo "Invalid job id specified" >&2; exit 1; }
    [[ $program == sbatch ]] || exec "$program" "${options[@]}"
    echo "$clusters" >>asked
    echo "$(grep -v -e --clusters "${options[-1]}" | sbatch "${options[@]::${#options[@]}-1}");far"
"""


def test_jobs_on_another_cluster_are_followed_chained_and_cancelled_there(slurm, folder, monkeypatch):
    for program in ("sbatch", "squeue", "scancel"):
        write(f"bin/{program}", ROUTER).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
    python_campaign("def f(**inputs): pass")
    edit("c.yaml", "stages:", "stages:\n  later: {kind: sweep, problem: mine, inputs: {a: scan}, resources: {pool: b}}")
    pools = site(nodes=1, options="['--clusters=near,far', --hold]", pools="{a: {}, b: {partition: other}}")
    first, second = slurm.submit("c.yaml", "--site", pools, "--store", "store")
    assert Path("asked").read_text().split() == ["near,far", "far"]
    status = slurm.status()
    assert (status["state"], f"job {first} on far" in status["detail"]) == ("queued", True)
    assert slurm.job_fields(second)["Dependency"].startswith(f"afterany:{first}")
    assert slurm.cli("cancel", "store").returncode == 0
    assert [slurm.job_fields(job)["JobState"] for job in (first, second)] == ["CANCELLED", "CANCELLED"]

    pools = site(nodes=1, pools="{a: {options: [--clusters=far, --hold]}, b: {options: [-M near]}}")
    assert "cannot from another cluster" in slurm.cli("submit", "c.yaml", "--site", pools, "--store", "store").stderr
    assert slurm.job_fields(str(int(second) + 1))["JobState"] == "CANCELLED"
