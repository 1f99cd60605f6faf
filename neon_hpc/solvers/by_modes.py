"""What the modal method is as a `Solver`, for gratings and pillars alike."""

import importlib
from collections.abc import Sequence
from typing import TypeVar

from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.solvers.base import Solver
from neon_hpc.solvers.estimates import aim_of

BATCH_SIZE = 128

Periodic = TypeVar("Periodic", Helmholtz, MetaAtom)


class ModalSolver(Solver[Periodic]):
    """Solves on one rank, since the matrices are small and dense, and more cases at once use the cores better.

    The method needs torch, which is imported only once something is solved.
    """

    version = 2
    earlier_versions = (1,)
    process_bytes = 0.3e9

    @override
    def start(self, on: Compute) -> None:
        importlib.import_module("neon_hpc.solvers.modal")

    @override
    def solve(self, problem: Periodic, on: Compute) -> Values:
        return self.solve_together([problem], on)[0]

    @override
    def batch_size(self, problem: Periodic) -> int:
        """Batch only at fixed `orders`, where a solve is so small that most of its time is that of the calls.

        A refined solve would gain a fifth at most, and its last digits would depend on how a run cut its batches.
        """
        return BATCH_SIZE if aim_of(problem) is None else 1

    @override
    def solve_together(self, problems: Sequence[Periodic], on: Compute) -> list[Values]:
        from neon_hpc.solvers import modal

        return modal.solve_together(problems, on.device)
