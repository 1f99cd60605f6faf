"""Network namespaces with no route out, in which tests run Slurm or a Ray cluster."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

from tests.helpers import ROOT, cli, processes_where, wait_until

SLURM_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged")


def why_no_sandbox(programs=()):
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    if missing := [name for name in (*programs, "unshare", "nsenter", "ip") if not shutil.which(name, path=path)]:
        return f"not installed: {', '.join(missing)} (Debian's slurmctld, slurmd, slurm-client, munge, iproute2)"
    if subprocess.run(["unshare", "--net", "true"], capture_output=True, check=False).returncode:
        return "a network namespace needs root"
    return ""


class Sandbox:
    def __init__(self, pid, environment):
        self.prefix = ["nsenter", f"--target={pid}", "--net", "env", *environment]
        self._network = os.readlink(f"/proc/{pid}/ns/net")
        assert self._network != os.readlink("/proc/self/ns/net")

    def cli(self, *arguments):
        return cli(*arguments, prefix=self.prefix)

    def call(self, *command):
        return subprocess.check_output([*self.prefix, *command], text=True)

    def submit(self, *arguments):
        done = self.cli("submit", *arguments)
        assert done.returncode == 0, done.stderr
        return [line.split()[2].rstrip(":") for line in done.stdout.splitlines() if line.startswith("Submitted")]

    def status(self, store="store"):
        return json.loads(self.cli("status", store, "--json").stdout)

    def ended(self, store="store"):
        """The status, once the job has ended."""
        return json.loads(self.cli("status", store, "--watch", "--json").stdout.splitlines()[-1])

    def job_state(self, job):
        """Slurm's state and exit code, once the job has left the queue."""
        wait_until(lambda: not self.call("squeue", "--noheader", f"--jobs={job}", "--states=PD,R,CG,CF").strip())
        fields = dict(word.split("=", 1) for word in self.call("scontrol", "show", "job", job).split() if "=" in word)
        return fields["JobState"], fields["ExitCode"]

    def processes(self, *words):
        """Those in this namespace, and so started by the test, whose command line holds any of the words."""
        inside = processes_where(lambda pid: os.readlink(f"/proc/{pid}/ns/net") == self._network)
        return [process for process in inside if any(word in command_line(process) for word in words)]


def command_line(process):
    try:
        return " ".join(process.cmdline())
    except Exception:
        return ""


@contextmanager
def _held_open(command):
    holder = subprocess.Popen(
        [*command, "bash", "-c", 'echo "$$ ${SLURM_CONF:-}"; read -r _'],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        pid, *configuration = holder.stdout.readline().split()
        yield Sandbox(pid, [f"SLURM_CONF={path}" for path in configuration])
    finally:
        holder.communicate("\n", timeout=90)


def slurm_cluster():
    return _held_open([ROOT / "slurm/test-cluster"])


def empty_network():
    return _held_open(["unshare", "--net", "bash", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "-"])
