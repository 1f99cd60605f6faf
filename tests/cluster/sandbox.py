"""Network namespaces with no route out, in which tests run Slurm or a Ray cluster.

Each has ports of its own and knows its own processes, so any number of them can be in use at once.
"""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import psutil

import neon_hpc
from neon_hpc.runtime import slurm
from tests.helpers import PATIENCE_SECONDS, ROOT, cli, processes_where, wait_until

SLURM_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged")
# Slurm knows this user as nobody. Files treat it as their owner, wherever root has put the tests and their Python.
AS_A_USER = [
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--securebits=+no_setuid_fixup", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
    *("prlimit", "--nofile=1024:"),
]
INTERACTIVE_JOB = ["salloc", "--cpus-per-task=2", "--mem-per-cpu=3000", "--gpus=1", "srun", "--cpu-bind=mask_cpu:3"]
# What a site or a user's profile sets. Each of the last two would hide the tests' jobs from its command.
PROFILE = ["SBATCH_PARTITION=cpu", "SBATCH_ACCOUNT=optics", "SQUEUE_USERS=root", "SCANCEL_PARTITION=absent"]


def why_no_sandbox(programs=()):
    """Say what keeps this machine from making a sandbox that runs these programs, if anything does."""
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    if missing := [name for name in (*programs, "unshare", "nsenter", "ip") if not shutil.which(name, path=path)]:
        return f"not installed: {', '.join(missing)} (Debian's slurmctld, slurmd, slurm-client, munge, iproute2)"
    if subprocess.run(["unshare", "--net", "true"], capture_output=True, check=False).returncode:
        return "a network namespace needs root"
    return ""


class Sandbox:
    """The network namespace of a process. A command that follows `prefix` runs in it, with `environment` added."""

    def __init__(self, pid, environment):
        self.prefix = ["nsenter", f"--target={pid}", "--net", "env", *environment]
        self._network = os.readlink(f"/proc/{pid}/ns/net")
        assert self._network != os.readlink("/proc/self/ns/net")

    def cli(self, *arguments):
        return cli(*arguments, prefix=self.prefix)

    def call(self, *command):
        return subprocess.check_output([*self.prefix, *command], text=True)

    def submit(self, *arguments):
        """Submit a campaign, and give the ids of its jobs."""
        done = self.cli("submit", *arguments)
        assert done.returncode == 0, done.stderr
        return [line.split()[2].rstrip(":") for line in done.stdout.splitlines() if line.startswith("Submitted")]

    def status(self, store="store"):
        return json.loads(self.cli("status", store, "--json").stdout)

    def ended(self, store="store"):
        """Give the status, once the job has ended."""
        return json.loads(self.cli("status", store, "--watch", "--json").stdout.splitlines()[-1])

    def processes(self, *words):
        """Give those in this namespace, and so started by the test, whose command line holds any of the words."""
        inside = processes_where(lambda pid: os.readlink(f"/proc/{pid}/ns/net") == self._network)
        return [process for process in inside if any(word in command_line(process) for word in words)]


class SlurmSandbox(Sandbox):
    """A sandbox with a Slurm in it, which neon_hpc reaches from this process too. That saves starting a Python.

    It is as awkward as a real site. A command that follows `prefix`, as those of `cli` and `submit` do, is a user's,
    with 1,024 open files and the variables of an interactive job. One that follows `login` lacks those variables.
    Those of `call` are root's.
    """

    def __init__(self, pid, environment):
        super().__init__(pid, environment)
        self._as_root = self.prefix
        self._state = Path(environment[0].partition("=")[2]).parent
        self.login = [*self._as_root, *AS_A_USER, "env"]
        job = [*self.login, *INTERACTIVE_JOB, "env", "--null"]
        variables = subprocess.run(job, capture_output=True, text=True, cwd="/", check=True).stdout
        of_the_job = [line for line in variables.split("\0") if line.startswith(("SLURM", "SRUN", "CUDA_VISIBLE"))]
        self.prefix = [*self.login, *of_the_job, *PROFILE, f"TMPDIR={self._state}/gone"]

    def call(self, *command):
        return subprocess.check_output([*self._as_root, *command], text=True)

    def status(self, store="store"):
        return neon_hpc.status(store)

    def ended(self, store="store"):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while neon_hpc.status(store, verify=False)["state"] in ("queued", "running", "unknown"):
            assert time.monotonic() < deadline, "the job did not end"
            time.sleep(0.5)
        return self.status(store)

    def job_fields(self, job):
        """Give what scontrol shows of a job."""
        return dict(word.split("=", 1) for word in self.call("scontrol", "show", "job", job).split() if "=" in word)

    def job_state(self, job):
        """Give Slurm's state and exit code, once the job has left the queue."""
        wait_until(lambda: not self.call("squeue", "--noheader", f"--jobs={job}", "--states=PD,R,CG,CF").strip())
        fields = self.job_fields(job)
        return fields["JobState"], fields["ExitCode"]

    def hurry(self, job):
        """Wait for a job to be requeued, and spare it the two minutes that Slurm may then have it wait."""
        wait_until(lambda: self.job_fields(job)["Restarts"] != "0" and self.job_fields(job)["JobState"] != "COMPLETING")
        command = [*self._as_root, "scontrol", "update", f"JobId={job}", "StartTime=now"]
        subprocess.run(command, capture_output=True, check=False)  # which is refused if it runs already

    def processes_on(self, node):
        """Give a node's slurmd and all that it has started, which share its mounts."""
        mounts = os.readlink(f"/proc/{self._slurmd(node)}/ns/mnt")
        assert mounts != os.readlink("/proc/self/ns/mnt")
        return processes_where(lambda pid: os.readlink(f"/proc/{pid}/ns/mnt") == mounts)

    def call_on(self, node, *command):
        """Run a command as root among a node's own mounts."""
        subprocess.run(["nsenter", f"--target={self._slurmd(node)}", "--mount", *command], check=True)

    @contextmanager
    def node_killed(self, node):
        """Kill a node's slurmd and jobs, with no time for last words, and start it again afterwards.

        Slurm would take five minutes to find it dead, and so is told.
        """
        victims = self.processes_on(node)
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in victims:
                with suppress(psutil.NoSuchProcess):
                    action(process)
        (self._state / f"{node}.pid").unlink()
        self.call("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=killed")
        try:
            yield
        finally:
            self.call(ROOT / "slurm/test-node", node)
            wait_until(lambda: "State=DOWN" not in self.call("scontrol", "--all", "show", "node", node))

    def _slurmd(self, node):
        return int((self._state / f"{node}.pid").read_text())


def command_line(process):
    try:
        return " ".join(process.cmdline())
    except (psutil.Error, OSError):
        return ""


@contextmanager
def _held_open(command, sandbox_class):
    """Keep a command's namespace until its standard input ends, as it does when this process dies.

    It has a process group of its own, so that a Ctrl-C does not hit Slurm before its jobs have been cancelled.
    """
    holder = subprocess.Popen(
        [*command, "bash", "-c", 'echo "$$ ${SLURM_CONF:-}"; read -r _'],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
    )
    try:
        pid, *configuration = holder.stdout.readline().split()
        yield sandbox_class(pid, [f"SLURM_CONF={path}" for path in configuration])
    finally:
        holder.communicate("\n", timeout=PATIENCE_SECONDS)


@contextmanager
def slurm_cluster():
    """Start a Slurm with the hidden partitions cpu (n1 and n2, the default), other (n2) and wide (n1 to n3).

    Outside it, Slurm's commands would search the DNS, so all of ours are sent inside.
    """
    with (
        _held_open([ROOT / "slurm/test-cluster"], SlurmSandbox) as sandbox,
        mock.patch.object(slurm, "call", partial(slurm.call, *sandbox.login)),
    ):
        yield sandbox


def empty_network():
    """Make a network that holds loopback alone."""
    command = ["unshare", "--net", "bash", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "-"]
    return _held_open(command, Sandbox)
