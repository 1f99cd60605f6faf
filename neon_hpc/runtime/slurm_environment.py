"""The environment variables that Slurm's commands are given.

Each command takes options from variables, and sbatch hands all of its own on to the job. A shell that lies inside
another job, as under OnDemand or `srun --pty`, holds dozens that describe that job and are wrong for ours.
"""

import os

# With these, a command would pass over our job: SQUEUE_PARTITION makes it look dead, and SCANCEL_NAME spares it.
_FILTERS = ("SQUEUE_", "SCANCEL_", "SINFO_", "SCONTROL_")
# These name devices of the machine that submits.
_DEVICES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY")
# These would make an array of the job, keep sbatch from returning, split the log, or add GPUs that Ray is not told of.
_UNFIT_DEFAULTS = ("SBATCH_ARRAY_INX", "SBATCH_WAIT=", "SBATCH_ERROR", "SBATCH_GPUS")
_MAY_ADD_GPUS = ("SBATCH_GRES", "SBATCH_TRES_PER_TASK")
# What Slurm and a site's prolog set for a job. Its temporary folders are removed when it ends.
_OF_A_JOB = (
    *("SLURM_", "SLURMD_", "SRUN_", "SBATCH_CPU_BIND", "SBATCH_MEM_BIND", "PMI_", "PMIX_", "CUDA_MPS_"),
    *("TMPDIR=", "TMP=", "TEMP=", "XDG_RUNTIME_DIR="),
)
# What a site sets on purpose among those, to say how its Slurm is reached and how its MPI starts.
_OF_THE_SITE = (
    "SLURM_CONF",
    "SLURM_JWT",
    "SLURM_SACK",
    "SLURM_CLUSTERS",
    "SLURM_ACCOUNT",
    "SLURM_MPI_TYPE",
    "PMIX_MCA",
)
# These would send srun to another cluster, or our exchange with its tasks to files.
_UNFIT_IN_A_JOB = (
    *("SLURM_CLUSTERS", "SLURM_LABELIO", "SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE"),
    *("SRUN_INPUT", "SRUN_OUTPUT", "SRUN_ERROR"),
)


def for_questions() -> dict[str, str]:
    """Give the environment of a command that asks about a job, or cancels it."""
    return _without(_FILTERS)


def for_sbatch() -> dict[str, str]:
    """Give the environment of sbatch, and so of the new job."""
    unwanted: tuple[str, ...] = _DEVICES + _UNFIT_DEFAULTS
    unwanted += tuple(f"{name}=" for name in _MAY_ADD_GPUS if "gpu" in os.environ.get(name, ""))
    if "SLURM_JOB_ID" in os.environ:
        unwanted += _OF_A_JOB
    of_the_site = {name: value for name, value in os.environ.items() if name.startswith(_OF_THE_SITE)}
    return _without(unwanted) | of_the_site


def inside_the_job() -> dict[str, str]:
    """Give the environment of a command that a job runs for itself."""
    return _without(_FILTERS + _UNFIT_IN_A_JOB)


def _without(beginnings: tuple[str, ...]) -> dict[str, str]:
    """Leave out the variables whose names start so. A beginning that ends in '=' is a whole name."""
    return {name: value for name, value in os.environ.items() if not f"{name}=".startswith(beginnings)}
