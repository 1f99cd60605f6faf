"""Whether this installation works. Each part is tried for real, in a process of its own, as a broken one may crash."""

import importlib.util
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from neon_hpc.campaign.checkup.findings import NO_PETSC, Finding, Health
from neon_hpc.errors import InputError, NeonError
from neon_hpc.runtime.gang_processes import gang_environment
from neon_hpc.runtime.mpi import mpi_launcher
from neon_hpc.runtime.ray_node import WHAT_A_NODE_NEEDS
from neon_hpc.runtime.resources import Request
from neon_hpc.solvers.linear.installation import HOW_TO_INSTALL, petsc_fault

TRIAL_SECONDS = 120
SLURM_CONFIGURATIONS = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")

# Each program fails, or else prints what it has met as its last line.
_SOLVE = """
import petsc4py
from neon_hpc.campaign.checkup.glass import check_reflectance_of_glass
check_reflectance_of_glass()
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


class _Diagnosis(NamedTuple):
    state: Health
    description: str
    remedy: str = ""


def doctor(site: str | Path | None = None, folder: str | Path | None = None) -> list[Finding]:
    """Try PETSc, MPI, Ray, GPUs and Slurm on this machine, or try a site, and say how to mend what does not work.

    Args:
        site: A site file, or the name of a shipped one. Each of its pools gets a job of about a minute, which tries
            Python, Ray, the limit on open files, the store's file system, PETSc, MPI across nodes and GPUs. This waits
            for the jobs, and cancels them on Ctrl-C.
        folder: With a site, the folder in which a store would lie. By default it is the current one.

    Returns:
        A dict for each part, with the keys `part`, `state` ('ok', 'missing' or 'broken'), `found` and `remedy`, and
        for a site also `pool`. A part that is missing is one that campaigns can do without.

    Raises:
        InputError: The site file is wrong, or the folder cannot be written to.
    """
    if site is not None:
        from neon_hpc.campaign.checkup.visit import visit

        return visit(site, Path(folder or "."))
    if folder is not None:
        raise InputError("A folder is tried from the nodes of a site. Name the site too, such as 'laptop'.")
    checks = {"PETSc": _check_petsc, "MPI": _check_mpi, "Ray": _check_ray, "GPUs": _check_gpus, "Slurm": _check_slurm}
    with ThreadPoolExecutor() as threads:
        diagnoses = list(threads.map(lambda check: check(), checks.values()))
    return [
        Finding(part=part, state=diagnosis.state, found=diagnosis.description, remedy=diagnosis.remedy)
        for part, diagnosis in zip(checks, diagnoses, strict=True)
    ]


def _try_command(command: list[str], remedy: str, environment: dict[str, str] | None = None) -> _Diagnosis:
    """Run a command, and describe the part by the last line that it prints."""
    try:
        trial = subprocess.run(
            command, capture_output=True, text=True, timeout=TRIAL_SECONDS, check=False, env=environment
        )
    except subprocess.TimeoutExpired:
        return _Diagnosis("broken", f"no answer in {TRIAL_SECONDS} s", remedy)
    if trial.returncode:
        complaint = (trial.stderr or trial.stdout).strip() or f"exit code {trial.returncode}"
        return _Diagnosis("broken", complaint.splitlines()[-1], remedy)
    return _Diagnosis("ok", trial.stdout.strip().splitlines()[-1])


def _try_program(program: str, remedy: str, ranks: int = 1) -> _Diagnosis:
    """Run Python source as a worker's gang would be run."""
    launcher = [*mpi_launcher(), "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, sys.executable, "-P", "-c", program]
    return _try_command(command, remedy, gang_environment(Request(ranks=ranks)))


def _check_petsc() -> _Diagnosis:
    if fault := petsc_fault():
        return _Diagnosis("missing", NO_PETSC, fault)
    return _try_program(_SOLVE, HOW_TO_INSTALL)


def _check_mpi() -> _Diagnosis:
    if not importlib.util.find_spec("mpi4py"):
        return _Diagnosis("missing", "no mpi4py; a solve has one rank", HOW_TO_INSTALL)
    try:
        return _try_program(_RANKS, HOW_TO_INSTALL, ranks=2)
    except NeonError as error:
        return _Diagnosis("missing", str(error), HOW_TO_INSTALL)


def _check_ray() -> _Diagnosis:
    return _try_program(_RAY, f"Install neon-hpc again. {WHAT_A_NODE_NEEDS}")


def _check_gpus() -> _Diagnosis:
    if not importlib.util.find_spec("torch"):
        description = "torch is not installed; holograms, surrogates and rcwa need it"
        return _Diagnosis("broken", description, "pip install torch")
    remedy = "Install a build of torch for this driver's CUDA version, which nvidia-smi shows."
    diagnosis = _try_program(_GPUS, remedy)
    if diagnosis.state != "ok" or not diagnosis.description.startswith("none"):
        return diagnosis
    if not shutil.which("nvidia-smi"):
        remedy = "Training runs on CPUs. A site can have GPUs of its own."
    return _Diagnosis("missing", diagnosis.description, remedy)


def _check_slurm() -> _Diagnosis:
    scontrol = shutil.which("scontrol")
    if not scontrol or not shutil.which("sbatch"):
        remedy = "Submit to Slurm from a cluster's login node; it may need 'module load slurm'."
        return _Diagnosis("missing", "no sbatch on the PATH", remedy)
    if not _slurm_is_configured(Path(scontrol)):  # its commands would then search the DNS for a controller
        remedy = "If 'sinfo' works, so will submit. Else set SLURM_CONF."
        return _Diagnosis("missing", "sbatch is there, and no slurm.conf", remedy)
    return _try_command([scontrol, "ping"], "See that slurmctld and munge run, or ask the cluster's administrator.")


def _slurm_is_configured(scontrol: Path) -> bool:
    if os.environ.get("SLURM_CONF") or os.environ.get("SLURM_CONF_SERVER"):
        return True
    beside_programs = scontrol.resolve().parents[1] / "etc/slurm.conf"
    return any(os.path.exists(path) for path in (*SLURM_CONFIGURATIONS, beside_programs))
