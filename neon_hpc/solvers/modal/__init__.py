"""The modal method, in torch: the field is expanded across the cell, and carried exactly through each layer.

Any number of a problem may be a tensor: a batch, or one that needs a gradient.
"""

from dataclasses import replace
from typing import Any

import torch

from neon_hpc.errors import SolveError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.grating import solve_grating
from neon_hpc.solvers.modal.pillar import solve_pillar_by_fourier
from neon_hpc.solvers.modal.refinement import solve_until_settled

__all__ = ["solve", "solve_coarsely", "solve_plainly"]


def solve(problem: Helmholtz | MetaAtom) -> dict[str, torch.Tensor]:
    """The outputs as tensors, with the shape that the problem's numbers broadcast to.

    Unless `orders` is set, each member of a batch is refined until its `error_estimate` is within the aim, and a
    `SolveError` is raised if one does not get there.
    """
    problem = problem if problem.method == "rcwa" else replace(problem, method="rcwa")
    batch = ProblemBatch(problem)
    return batch.restored(solve_until_settled(problem, batch))


def solve_coarsely(problem: Helmholtz | MetaAtom, orders: int) -> dict[str, torch.Tensor]:
    """The outputs from Fourier orders up to `orders`, unchecked: a cheap, smooth guess for a surrogate to correct.

    Stored surrogates have learned the errors of exactly these numbers, so they must never change.
    """
    batch = ProblemBatch(problem)
    if isinstance(problem, MetaAtom):
        return batch.restored(solve_pillar_by_fourier(problem, batch, orders))
    return batch.restored(solve_grating(problem, batch, orders, checked=False))


def solve_plainly(problem: Helmholtz | MetaAtom) -> dict[str, Any]:
    """The outputs of `solve` as numbers and NumPy arrays."""
    with torch.inference_mode():
        try:
            outputs = solve(problem)
        except torch.linalg.LinAlgError as error:  # type: ignore[attr-defined]
            raise SolveError(f"The modal equations are singular: {error}") from None
        if not all(value.isfinite().all() for value in outputs.values()):
            raise SolveError("The modal solver gave no finite answer.")
        return {name: value.cpu().numpy() if value.ndim else value.item() for name, value in outputs.items()}
