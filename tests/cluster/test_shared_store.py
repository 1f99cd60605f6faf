"""How stages are divided into jobs, and how their drivers share a store. None of this needs a site."""

import errno
import fcntl
import itertools
import json
import multiprocessing
import os
import random
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import neon_hpc
from neon_hpc.campaign.backends.base import JobStatus
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.division import divide
from neon_hpc.campaign.run import RunOptions, run
from neon_hpc.campaign.sharing import JobScope, SharedStore
from neon_hpc.campaign.submissions import Submission, most_telling
from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.store import lock
from neon_hpc.store.root import Store
from tests.helpers import cli, edit, read, write, write_model

SITE = "{kind: slurm, cpus: 2, walltime: 1 h, pools: {a: {}, b: {gpus: 1}}}"


def jobs_of(campaign):
    jobs = neon_hpc.submit(write("c.yaml", campaign), write("site.yaml", SITE), dry_run=True)["jobs"]
    return [(job["stages"], job["after"]) for job in jobs]


def reachable(edges, start):
    return {end for middle in edges[start] for end in (middle, *reachable(edges, middle))}


def waits_needlessly(job_of, pools, reads):
    """Tell whether jobs deadlock, or keep a stage waiting for one of another pool that it does not read."""
    waited = {(job_of[name], job_of[source]) for name in reads for source in reads[name]}
    waited = {(late, early) for late, early in waited if late != early}
    for _ in reads:
        waited |= {(late, early) for late, middle in waited for other, early in waited if other == middle}
    return any(late == early for late, early in waited) or any(
        (job_of[name], job_of[other]) in waited and pools[name] != pools[other] and other not in reachable(reads, name)
        for name, other in itertools.permutations(reads, 2)
    )


def test_no_stage_waits_for_another_pool_in_vain_and_no_two_jobs_could_be_one():
    generator = random.Random(0)
    for _ in range(200):
        names = "stuvwxyz"
        reads = {name: [early for early in names[:at] if generator.random() < 0.25] for at, name in enumerate(names)}
        pools = {name: generator.choice("aabc") for name in names}
        stages = {
            name: SimpleNamespace(name=name, own_store_inputs=reads[name], limit_keys=set(), needs_workers=True)
            for name in names
        }
        jobs = divide(stages, pools)
        job_of = {name: number for number, job in enumerate(jobs) for name in job.stages}
        assert sorted(name for job in jobs for name in job.stages) == list(names)
        for number, job in enumerate(jobs):
            assert {pools[name] for name in job.stages} == {job.pool}
            assert set(job.after) == {job_of[source] for name in job.stages for source in reads[name]} - {number}
            assert all(early < number for early in job.after)
        assert not waits_needlessly(job_of, pools, reads)
        for one, other in itertools.combinations(range(len(jobs)), 2):
            joined = {name: one if number == other else number for name, number in job_of.items()}
            assert jobs[one].pool != jobs[other].pool or waits_needlessly(joined, pools, reads)


def test_a_training_waits_only_for_its_data_and_a_table_makes_no_job(folder):
    write("model.py", "def f(**inputs): pass")
    write("t.csv", "x,y\n1,2")
    campaign = """
        problems:
          f: {kind: python, function: "model:f"}
        stages:
          solve: {kind: sweep, problem: f}
          table: {kind: table, file: t.csv, parameters: {x: x}, outputs: {y: y}}
          train: {kind: sweep, problem: f, inputs: {data: solve, more: table}, resources: {gpus: 0.5}}
          check: {kind: sweep, problem: f, inputs: {model: train}}
          more: {kind: sweep, problem: f, inputs: {data: solve}}
    """
    assert jobs_of(campaign) == [(["table", "solve"], []), (["more"], [0]), (["train"], [0]), (["check"], [2])]


def test_jobs_that_need_one_licence_follow_one_another(folder):
    write("model.py", "def f(x): pass")
    campaign = """
        problems:
          f: {kind: python, function: "model:f", max_concurrent: 1}
        stages:
          study:
            <<: &shared {problem: f, ranges: {x: [0, 1]}, objective: {maximize: y}}
            kind: active_learning
            outputs: [y]
            initial: 8
            batch: 2
            rounds: 1
            test: 8
          here: {<<: *shared, kind: screen, surrogate: study}
          there: {<<: *shared, kind: screen, surrogate: study, resources: {pool: b}}
    """
    assert jobs_of(campaign) == [(["study_test", "study", "here"], []), (["there"], [0])]
    unlimited = campaign.replace(", max_concurrent: 1", "")
    assert jobs_of(unlimited) == [(["study_test", "study"], []), (["here"], [0]), (["there"], [0])]


def test_a_job_that_may_still_write_counts_for_more_than_one_that_has_failed():
    assert most_telling([JobStatus("failed"), JobStatus("unknown")]).state == "unknown"
    assert most_telling([JobStatus("failed"), JobStatus("queued"), JobStatus("running")]).state == "running"


def run_as_job(number, stages, beside, stages_beside, meanwhile=lambda: None, **options):
    """Run a job's driver in this process, and call `meanwhile` once while it is writing."""
    Path("store/_run/jobs/0001").mkdir(parents=True, exist_ok=True)
    scope = JobScope(lock.JobPlace("0001", number, frozenset(beside)), frozenset(stages_beside))
    calls = [meanwhile]
    options = RunOptions(only=stages, job=scope, cluster=Cluster(use_ray=False), **options)
    return run(Campaign("c.yaml"), Store("store", must_exist=False), options, lambda _: calls and calls.pop()())


def files_of(*stages):
    paths = [path for stage in stages for path in Path("store", stage).rglob("*")]
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def test_drivers_leave_one_another_s_groups_alone_and_all_that_is_stale_goes_first(folder):
    write_model(
        """
        import time
        def f(x):
            time.sleep(0.15)  # so that a case fills one step of the run
            return {"y": x}
        def total(**inputs):
            return {"y": sum(float(data.y.sum()) for data in inputs.values())}
        """
    )
    write(
        "c.yaml",
        """
        problems:
          f: {kind: python, function: "model:f"}
          total: {kind: python, function: "model:total"}
        stages:
          left: {kind: sweep, problem: f, grid: {x: [1, 2]}}
          right: {kind: sweep, problem: f, grid: {x: [3]}}
          of_right: {kind: sweep, problem: total, inputs: {right: right}}
          both: {kind: sweep, problem: total, inputs: {left: left, right: right}}
        """,
    )
    neon_hpc.run("c.yaml", "store", use_ray=False)
    edit("c.yaml", "[1, 2]", "[1, 2, 10, 200]")
    edit("c.yaml", "[3]", "[2, 3, 4]")
    # A draft of the first driver, which any tidying of its group would delete.
    draft = Path("store/left/y/.draft.partial")

    def the_other_job():
        assert not Path("store/of_right").exists() and not Path("store/both").exists()
        draft.touch()
        store = Store("store")
        shared = SharedStore(store.path, lock.RunLock(store, lock.JobPlace("0001", 1, frozenset({0}))))
        donors = [group.path.name for group in shared.groups_of([store.stage("left").family])]
        assert "right" in donors and "left" not in donors
        outcome = run_as_job(1, ["right", "of_right"], [0], ["left"])
        # Its case x = 2 was carried over from 'left' before that began to run.
        assert (outcome.state, outcome.computed) == ("finished", {"right": 1, "of_right": 1})
        assert draft.exists()
        with pytest.raises(InputError, match="in use"):
            neon_hpc.run("c.yaml", "store", use_ray=False)
        written_by_it.update(files_of("right", "of_right"))

    written_by_it = {}
    assert run_as_job(0, ["left"], [1], ["right", "of_right"], the_other_job).state == "finished"
    assert files_of("right", "of_right") == written_by_it
    assert run_as_job(2, ["both"], [], []).state == "finished"
    assert (read(stage="of_right").y.item(), read(stage="both").y.item()) == (9, 9 + 213)
    numbers = [path.name.split("-")[0] for path in Path("store/_aside").glob("*-*")]
    assert len(set(numbers)) == len(numbers) > 1


def on_another_node(number, **changes):
    """Leave the record of a job of submission 0001 that runs elsewhere."""
    job = lock.JobPlace("0001", number, frozenset())
    other = lock.RunLock(Store("store", must_exist=False), job)
    write(other.path, json.dumps(other.record | {"host": "another-node", "beat": time.time()} | changes))
    return other


def test_a_job_takes_over_from_its_own_earlier_start_and_from_no_job_that_runs(folder):
    def start(job_runs):
        place = lock.JobPlace("0001", 0, frozenset({1}))
        return lock.RunLock(Store("store", must_exist=False), place, lambda _: job_runs)

    earlier_start, beside, awaited = map(on_another_node, range(3))
    with pytest.raises(InputError, match="on another-node"), start(job_runs=True):
        pass
    with start(job_runs=False):
        for shut_out in (earlier_start, awaited):
            with pytest.raises(RunError, match="taken over"):
                shut_out.publish()
        beside.publish()


def test_a_silent_job_keeps_its_turn_while_its_site_says_that_it_runs(folder):
    holder = on_another_node(1).record | {"host": "another-node"}
    claim = write("store/_run/other.store-claim", json.dumps(holder))

    def is_taken(number, job_runs):
        place = lock.JobPlace("0001", number, frozenset({0, 1} - {number}))
        return lock.RunLock(Store("store", must_exist=False), place, lambda _: job_runs).turn.is_taken()

    assert is_taken(0, job_runs=False)
    os.utime(claim, (0, 0))
    assert is_taken(0, job_runs=True)
    assert not is_taken(0, job_runs=False)
    write(claim, json.dumps(holder))
    assert not is_taken(1, job_runs=True)


def _contend(node, barrier, rounds):
    def flock(*_):
        if node % 2:
            raise OSError(errno.ENOSYS, "Function not implemented")

    fcntl.flock = flock
    socket.gethostname = lambda: f"node {node}"
    for number in range(rounds):
        barrier.wait()
        try:
            with lock.RunLock(Store(f"store {number}", must_exist=False)):
                write(f"holders/{number} {node}", "")
                barrier.wait()
        except InputError:
            barrier.wait()


def test_of_runs_that_start_together_on_nodes_with_no_common_flock_one_gets_the_store(folder):
    context = multiprocessing.get_context("spawn")
    rounds = 8
    barrier = context.Barrier(3, timeout=300)
    nodes = [context.Process(target=_contend, args=(node, barrier, rounds)) for node in range(3)]
    for node in nodes:
        node.start()
    for node in nodes:
        node.join()
    assert sorted(int(path.name.split()[0]) for path in Path("holders").iterdir()) == list(range(rounds))


def test_the_queued_job_of_an_earlier_release_follows_the_one_before_it(folder):
    write_model("def f(x): return {'y': x}\ndef g(data): return {'y': 2 * data.y.item()}")
    campaign = write(
        "c.yaml",
        """
        problems: {f: {kind: python, function: "model:f"}, g: {kind: python, function: "model:g"}}
        stages:
          solve: {kind: sweep, problem: f, grid: {x: [7]}}
          train: {kind: sweep, problem: g, inputs: {data: solve}}
        """,
    )
    neon_hpc.run(campaign, "store", only=["solve"], use_ray=False)
    released = json.loads((Path(__file__).parent / "released_job.json").read_text())
    released |= {"kind": "local", "campaign": str(folder / campaign), "overrides": {}}
    for step in released["steps"]:
        step |= {"pool": {"cpus": 1}, "handle": None}
    submitted = write("store/_run/jobs/0001/job.json", json.dumps(released)).parent.resolve()
    for file in ("c.yaml", "model.py"):
        write(f"{submitted}/frozen{folder}/{file}", Path(file).read_text())
    # The first job's node has died, and its record looks alive.
    record = lock.last_run(Store("store")) | {"job": "0001", "host": "another-node", "state": "running"}
    del record["number"]
    write("store/_run/run.json", json.dumps(record))
    submission = Submission.read(submitted)
    assert (submission.jobs[1].after, submission.beside(submission.jobs[1])) == ([0], [])
    assert cli("job", submitted, 1).returncode == 0
    assert read(stage="train").y.item() == 14
    assert [job["state"] for job in neon_hpc.status("store")["jobs"]] == ["died", "finished"]
