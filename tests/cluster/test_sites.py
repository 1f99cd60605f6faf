"""Site files, and what is made of them before any site is asked."""

import json
from pathlib import Path

import pytest

import neon_hpc
from neon_hpc.campaign.site_file import read_site
from neon_hpc.campaign.submissions import Submission
from neon_hpc.errors import InputError
from neon_hpc.runtime.site import Pool
from neon_hpc.runtime.slurm import batch_script
from tests.helpers import ROOT, python_campaign, write


def test_the_batch_script():
    pool = Pool(
        partition="gpu",
        account="a b",
        nodes=3,
        cpus=8,
        gpus=2,
        gpu_type="h100",
        memory="10G",
        walltime="1-00:30:00",
        options=["--qos=high"],
        setup=["module load gcc"],
    )
    script = batch_script('say "$x"', pool, Path("/data/run"), Path("/data/run/50%.log"), ["/opt/my python", "it's"])
    assert script == (Path(__file__).parent / "golden.sbatch").read_text()


def test_a_short_job_is_warned_a_sixth_of_its_time_before_the_limit():
    script = batch_script("c", Pool(cpus=1, walltime="1 min"), Path("/run"), Path("/run/0.log"), ["true"])
    assert "#SBATCH --time=1\n#SBATCH --signal=B:USR2@10\n" in script


def test_a_submission_of_an_earlier_release_is_read_and_written_as_it_was(folder):
    released = (Path(__file__).parent / "released_job.json").read_text()
    record = write("store/_run/jobs/0001/job.json", released)
    write(record.with_name("0.json"), '{"state": "finished", "detail": ""}')
    write(record.with_name("1.json"), '{"state": "stopped", "detail": "The disk is full."}')
    submission = Submission.read(record.parent)
    assert [(job.stages, job.pool.gpus, job.handle) for job in submission.jobs] == [
        (["solve"], None, "41"),
        (["train"], 4, "42"),
    ]
    assert submission.jobs[1].command[-3:] == ["job", "store/_run/jobs/0001", "1"]
    assert (submission.status().state, submission.status().detail) == ("stopped", "The disk is full.")
    submission.save()
    assert json.loads(record.read_text()) == json.loads(released)


@pytest.mark.parametrize("path", sorted((ROOT / "cluster").glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_sites_are_found_by_name_and_a_dry_run_writes_nothing(folder, path):
    python_campaign("def f(x): pass")
    assert "neon_hpc job" in neon_hpc.submit("c.yaml", path.stem, dry_run=True)["jobs"][0]["script"]
    assert not Path("runs").exists()


def test_stages_go_to_their_pools_in_jobs_that_wait_only_for_their_inputs(folder):
    write("model.py", "def f(**inputs): pass")
    write(
        "c.yaml",
        """
        problems:
          f: {kind: python, function: "model:f"}
        stages:
          solve: {kind: sweep, problem: f}
          train: {kind: sweep, problem: f, inputs: {data: solve}, resources: {gpus: 0.5}}
          check: {kind: sweep, problem: f, inputs: {model: train}}
          more: {kind: sweep, problem: f, inputs: {data: solve}}
        """,
    )
    jobs = neon_hpc.submit("c.yaml", "slurm-gpu", dry_run=True)["jobs"]
    assert [(job["stages"], "--gres=gpu:4" in job["script"]) for job in jobs] == [
        (["solve"], False),
        (["train"], True),
        (["more"], False),
        (["check"], False),
    ]
    with pytest.raises(InputError, match=r"line 5.*0\.5 GPUs"):
        neon_hpc.submit("c.yaml", "slurm-cpu", dry_run=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: slurm\ncpus: 4\nwall_time: 1 h", "line 3.*Did you mean 'walltime'"),
        ("kind: slurm\ncpus: 4\nwalltime: 60", "line 3.*'60 min'"),
        ("kind: slurm\ncpus: 4\nwalltime: 4:00", "line 3.*02:00:00"),
        ("kind: slurm\nwalltime: 1 h\npools:\n  a: {nodes: 2}", "line 4.*needs 'cpus'"),
        ('kind: slurm\ncpus: 4\nwalltime: 1 h\noptions: ["--x\\nrm -rf"]', "line 4.*one option"),
        ("kind: local\npartition: big", "line 2.*no use for 'partition'"),
        ("kind: ray\naddress: head:6379", "line 2.*dashboard"),
    ],
)
def test_a_mistake_in_a_site_file_names_its_line(folder, text, message):
    with pytest.raises(InputError, match=message):
        read_site(write("site.yaml", text))
