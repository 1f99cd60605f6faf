"""Whether a process that was given a GPU can use it. One that cannot would compute on one core, and say nothing."""

import socket
import sys
import warnings

from neon_hpc.compute import Compute

NO_GPUS = {"CUDA_VISIBLE_DEVICES": ""}
_INSTALL_CUDA_TORCH = (
    "In a checkout, run 'make setup GPU=yes'; elsewhere, install a CUDA build of torch (pytorch.org/get-started)."
)
_MAX_QUOTED_LENGTH = 250


def why_gpu_is_unusable() -> str | None:
    """Have torch compute on the GPU, and give None if it can. Otherwise give the cause, with its cure."""
    import torch

    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. {_INSTALL_CUDA_TORCH}"
    try:
        with warnings.catch_warnings(action="ignore"):  # the error says the same
            torch.ones(2, device="cuda").sum().item()
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0][:_MAX_QUOTED_LENGTH]
        return f'torch {torch.__version__}, for CUDA {torch.version.cuda}, says: "{cause}" {_cure(cause)}'
    return None


def _cure(cause: str) -> str:
    if "too old" in cause or "no kernel image" in cause or "insufficient" in cause:
        return (
            "Install a torch that suits this GPU and its driver, whose newest CUDA nvidia-smi shows: "
            "in a checkout, as by 'make setup GPU=yes CUDA=12.6'."
        )
    if "out of memory" in cause or "busy" in cause:
        return "Another process holds the GPU: nvidia-smi lists them."
    return "See that nvidia-smi shows a GPU on that node, and that the site's 'gpus' and 'setup' are right."


class GpuCheck:
    """Tries the GPU of a task that was given one.

    A user's function may reach it through JAX or another program, and need no torch. So torch is asked only once the
    task has imported it, or if the driver shows no GPU.

    Args:
        compute: What the task is told. Of the ranks on one node only the first tries, as each try holds GPU memory.
    """

    def __init__(self, compute: Compute) -> None:
        rank = compute.comm.rank if compute.comm else 0
        self._is_settled = compute.device == "cpu" or compute.first_rank_on_this_node() != rank
        self._has_seen_gpu = False

    def fault(self) -> str | None:
        """Give the reason why the run must stop, if there is one by now."""
        if self._is_settled or ("torch" not in sys.modules and self._driver_shows_a_gpu()):
            return None
        self._is_settled = True
        cause = why_gpu_is_unusable()
        if cause is None:
            return None
        return f"A worker on {socket.gethostname()} was given a GPU and cannot use it: {cause}"

    def _driver_shows_a_gpu(self) -> bool:
        from neon_hpc.runtime.machine import visible_gpus

        self._has_seen_gpu = self._has_seen_gpu or visible_gpus() > 0
        return self._has_seen_gpu
