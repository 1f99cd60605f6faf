"""Whether this installation works. Each part is tried for real, in a process of its own, as a broken one may crash."""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from neon_hpc.errors import NeonError
from neon_hpc.runtime.gang import gang_environment, mpi_launcher
from neon_hpc.runtime.resources import Request
from neon_hpc.solvers.linear.installation import HOW_TO_INSTALL, has_petsc

Finding = tuple[str, str, str]  # 'ok', 'missing' or 'broken'; what was found; how to mend it
SECONDS = 120
SLURM_CONFIGURATIONS = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")

_SOLVE = """
import neon_hpc, petsc4py
from neon_hpc.problems import Helmholtz, Material
glass = Helmholtz(wavelength=1, period=0.2, above=Material(index=1.5), solver="mumps")
assert abs(neon_hpc.solve(glass)["reflectance"] - 0.04) < 1e-6, "MUMPS gave a wrong answer"
print(f"{petsc4py.__version__}, with complex numbers and MUMPS")
"""
_RANKS = """
from mpi4py import MPI
assert MPI.COMM_WORLD.allreduce(1) == 2, "mpiexec and mpi4py belong to different MPI libraries"
if MPI.COMM_WORLD.rank == 0:
    print(" ".join(MPI.Get_library_version().splitlines()[0].split())[:60] + "; two ranks met")
"""
_RAY = """
from neon_hpc.runtime import ray_node, resources
machine = resources.this_machine()
with ray_node.local_ray(machine):
    import ray
    assert ray.get(ray.remote(lambda: 2).remote()) == 2
print(f"{ray.__version__} ran a task; this machine has {machine}")
"""
_GPUS = """
import torch
devices = range(torch.cuda.device_count())
assert all(torch.ones(2, device=f"cuda:{number}").sum() == 2 for number in devices)
print(", ".join(map(torch.cuda.get_device_name, devices)) or f"none: torch {torch.__version__} sees no GPU")
"""


def doctor() -> list[dict[str, str]]:
    """For each `part`: its `state`, what was `found`, and the `remedy`. A part that is missing is one to do without."""
    checks: dict[str, Callable[[], Finding]] = {
        "PETSc": _petsc,
        "MPI": _mpi,
        "Ray": _ray,
        "GPUs": _gpus,
        "Slurm": _slurm,
    }
    with ThreadPoolExecutor() as pool:
        findings = list(pool.map(lambda check: check(), checks.values()))
    return [
        dict(zip(("part", "state", "found", "remedy"), (part, *own), strict=True))
        for part, own in zip(checks, findings, strict=True)
    ]


def _tried(command: list[str], remedy: str, environment: dict[str, str] | None = None) -> Finding:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS, check=False, env=environment)
    except subprocess.TimeoutExpired:
        return "broken", f"no answer in {SECONDS} s", remedy
    if done.returncode:
        return (
            "broken",
            ((done.stderr or done.stdout).strip().splitlines() or [f"exit code {done.returncode}"])[-1],
            remedy,
        )
    return "ok", done.stdout.strip().splitlines()[-1], ""


def _python(program: str, remedy: str, ranks: int = 1) -> Finding:
    launcher = [*mpi_launcher(), "-n", str(ranks)] if ranks > 1 else []
    return _tried([*launcher, sys.executable, "-P", "-c", program], remedy, gang_environment(Request(ranks=ranks)))


def _petsc() -> Finding:
    if not has_petsc():
        return "missing", "no PETSc with complex numbers and MUMPS; solves use SciPy on one rank", HOW_TO_INSTALL
    return _python(_SOLVE, HOW_TO_INSTALL)


def _mpi() -> Finding:
    if not importlib.util.find_spec("mpi4py"):
        return "missing", "no mpi4py; a solve has one rank", HOW_TO_INSTALL
    try:
        return _python(_RANKS, HOW_TO_INSTALL, ranks=2)
    except NeonError as error:
        return "missing", str(error), HOW_TO_INSTALL


def _ray() -> Finding:
    return _python(_RAY, "Install neon-hpc again, and see that the temporary folder and /dev/shm can be written to.")


def _gpus() -> Finding:
    if not importlib.util.find_spec("torch"):
        return "broken", "torch is not installed; holograms, surrogates and rcwa need it", "pip install torch"
    remedy = "Install a build of torch for this driver's CUDA version, which nvidia-smi shows."
    state, found, _ = finding = _python(_GPUS, remedy)
    if state == "ok" and found.startswith("none"):
        return (
            "missing",
            found,
            remedy if shutil.which("nvidia-smi") else "Training runs on CPUs. A site can have GPUs of its own.",
        )
    return finding


def _slurm() -> Finding:
    remedy = "Submit to Slurm from a cluster's login node; it may need 'module load slurm'."
    if not (shutil.which("sbatch") and (scontrol := shutil.which("scontrol"))):
        return "missing", "no sbatch on the PATH", remedy
    # With no configuration, Slurm's commands would search the DNS for a controller.
    places = (*SLURM_CONFIGURATIONS, str(Path(scontrol).resolve().parents[1] / "etc/slurm.conf"))
    if not (os.environ.get("SLURM_CONF") or os.environ.get("SLURM_CONF_SERVER") or any(map(os.path.exists, places))):
        return "missing", "sbatch is there, and no slurm.conf", "If 'sinfo' works, so will submit. Else set SLURM_CONF."
    return _tried([scontrol, "ping"], "See that slurmctld and munge run, or ask the cluster's administrator.")
