"""The Fourier modal method, in torch.

Any number of a problem may be a tensor: a batch, or one that needs a gradient.
"""

from typing import Any

import torch

from neon_hpc.errors import SolveError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.solvers.modal.grating import solve_grating
from neon_hpc.solvers.modal.pillar import solve_pillar

__all__ = ["solve", "solve_plainly"]


def solve(problem: Helmholtz | MetaAtom) -> dict[str, torch.Tensor]:
    """The outputs as tensors, with the shape that the problem's numbers broadcast to."""
    return solve_pillar(problem) if isinstance(problem, MetaAtom) else solve_grating(problem)


def solve_plainly(problem: Helmholtz | MetaAtom) -> dict[str, Any]:
    with torch.inference_mode():
        try:
            outputs = solve(problem)
        except torch.linalg.LinAlgError as error:  # type: ignore[attr-defined]
            raise SolveError(f"The modal equations are singular: {error}") from None
        if not all(value.isfinite().all() for value in outputs.values()):
            raise SolveError("The modal solver gave no finite answer.")
        return {name: value.cpu().numpy() if value.ndim else value.item() for name, value in outputs.items()}
