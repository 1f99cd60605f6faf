"""A running Ray cluster of two machines with one core each, which share nothing but a cable and the store."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import neon_hpc
from neon_hpc.errors import RunError
from neon_hpc.runtime.lifetime import kill_tree
from neon_hpc.runtime.ray_node import QUIET, new_token, short_temporary_folder
from tests.cluster.sandbox import empty_network
from tests.cluster.test_ray_jobs import DASHBOARD_TIMEOUTS
from tests.helpers import (
    PATIENCE_SECONDS,
    assert_same_results,
    read,
    require_petsc,
    start_ray_patiently,
    wait_until,
    write,
    write_model,
)

pytestmark = pytest.mark.starts_first

ADDRESSES = {"first": "10.77.0.1", "second": "10.77.0.2"}
# MPI takes processes with one name, or with the same shared memory, for those of one machine. It finds the
# cable in /sys.
OWN_MACHINE = """
    hostname "$0" && mount -t tmpfs none /dev/shm && mount -t tmpfs none "$TMPDIR" &&
    mount -t sysfs none /sys && mount --bind "$HOME/hosts" /etc/hosts && exec "$@"
"""
# Ray's command lets a node join only if it may look up its route to the outside, so it is told the answer.
RAY_COMMAND = """
from ray._private import ray_constants, services
from ray.scripts import scripts
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda *_: "{address}"
scripts.main()
"""
CAMPAIGN = """
    problems:
      wire:
        kind: helmholtz
        wavelength: wavelength
        polarization: Hz
        period: 0.7
        below: {index: 1.45}
        shapes: [{kind: circle, center: [0.1, 0.3], radius: 0.2, material: {index: 2.4}}]
      pillar:
        {kind: meta_atom, method: fem, order: 2, wavelength: 0.633, period: 0.4, height: 0.3, material: {index: 2.4},
         shape: {length: length, width: 0.15}}
    stages:
      wire: {kind: sweep, problem: wire, grid: {wavelength: [0.8, 0.9]}, resources: {ranks: 2}}
      pillar: {kind: sweep, problem: pillar, grid: {length: [0.25]}, resources: {ranks: 2}}
"""
WHERE = """
    import os, socket
    from mpi4py.MPI import COMM_WORLD as comm
    def f(x):
        names = comm.allgather(socket.gethostname())
        gpus = comm.allreduce(len(os.environ["CUDA_VISIBLE_DEVICES"]))
        far = comm.bcast(comm.rank and int(open("far.txt").read()), root=1)
        return {"machines": len(set(names)), "gpus": gpus, "far": far}
"""


@pytest.fixture
def home():
    """A home that both machines see. Each has a temporary folder of its own in it, under one name."""
    home = Path(short_temporary_folder())
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # else the dashboard probes cloud metadata addresses
    names = {"localhost": "127.0.0.1", **ADDRESSES}
    (home / "hosts").write_text("".join(f"{address} {host}\n" for host, address in names.items()))
    (home / "t").mkdir()
    yield home
    shutil.rmtree(home)


@contextmanager
def ray_machine(network, name, home, *options):
    """Keep up Ray's own node, as a site would start it, on a machine with this name."""
    machine = ["unshare", "--uts", "--ipc", "--mount", "bash", "-c", OWN_MACHINE, name]
    start = [sys.executable, "-c", RAY_COMMAND.format(address=ADDRESSES[name]), "start", "--block"]
    start += [f"--node-ip-address={ADDRESSES[name]}", "--num-cpus=1", "--object-store-memory=200000000", *options]
    variables = QUIET | dict.fromkeys(DASHBOARD_TIMEOUTS, str(PATIENCE_SECONDS))
    variables |= {"HOME": str(home), "RAY_TMPDIR": str(home / "t")}
    variables |= {"TMPDIR": str(home / "t"), "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
    node = subprocess.Popen([*network.prefix, *machine, *start], env=os.environ | variables, stdout=subprocess.PIPE)
    try:
        if not any(b"Ray runtime started" in line for line in node.stdout):
            raise RunError("Ray did not start.")
        yield
    finally:
        kill_tree(node.pid)
        print(node.communicate()[0].decode())


@pytest.fixture
def machines(network):
    """Give the networks of both machines, joined by a cable that leads nowhere else."""
    token = [f"{name}={value}" for name, value in new_token().items()]
    with empty_network() as other:
        ip = shutil.which("ip", path=os.environ["PATH"] + ":/sbin")
        inside_other = other.prefix[1].removeprefix("--target=")
        network.call(ip, "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", inside_other)
        for machine, address in zip((network, other), ADDRESSES.values(), strict=True):
            machine.call(ip, "address", "add", f"{address}/24", "dev", "cable")
            machine.call(ip, "link", "set", "cable", "up")
            machine.prefix += token
        yield network, other


def test_two_ranks_on_two_machines_give_the_answers_of_one(machines, home, folder):
    require_petsc()
    first, second = machines
    neon_hpc.run(write("c.yaml", CAMPAIGN), "alone", use_ray=False)
    write_model(WHERE)
    write("far.txt", "7")
    text = CAMPAIGN.replace("problems:", "problems:\n      where: {kind: python, function: 'model:f'}")
    write("c.yaml", text + "      where: {kind: sweep, problem: where, grid: {x: [1]}, resources: {ranks: 2}}")
    with ExitStack() as stack:
        head = ("--head", "--include-dashboard=true", "--num-gpus=1")
        start_ray_patiently(lambda: stack.enter_context(ray_machine(first, "first", home, *head)))
        assert "Each worker needs" in first.cli("submit", "c.yaml", "--site", "ray", "--store", "store").stderr
        write("growing.yaml", "{kind: ray, address: 'http://127.0.0.1:8265', nodes: 2, cpus: 1}")
        first.submit("c.yaml", "--site", "growing.yaml", "--store", "store")
        wait_until(lambda: "cases to compute" in first.cli("logs", "store").stdout)
        join = f"--address={ADDRESSES['first']}:6379"
        start_ray_patiently(lambda: stack.enter_context(ray_machine(second, "second", home, join)))
        ended = first.ended()
        assert ended["state"] == "finished", (ended, first.cli("logs", "store").stdout)
        wait_until(lambda: not any(machine.processes("neon_hpc.runtime") for machine in machines))
    for stage in ("wire", "pillar"):
        assert_same_results(read(stage=stage), read("alone", stage), tolerance=1e-9)
    where = read(stage="where")
    assert (where.machines.item(), where.gpus.item(), where.far.item()) == (2, 0, 7)
    write("far.txt", "8")  # which only the second machine has read
    assert neon_hpc.plan("c.yaml", "store")["stages"]["where"]["new"] == 1
