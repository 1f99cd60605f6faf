"""What the modal method is as a `Solver`, for gratings and pillars alike."""

from collections.abc import Sequence
from typing import TypeVar

from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.problems.materials import Material
from neon_hpc.problems.meta_atom import Footprint, MetaAtom
from neon_hpc.solvers.base import Solver
from neon_hpc.solvers.estimates import Refinable, aim_of

BATCH_SIZE = 128
# A GPU takes these in parts that fit its memory, on each rung of the ladder.
GPU_BATCH_SIZE = 8192

Periodic = TypeVar("Periodic", bound=Refinable)


class ModalSolver(Solver[Periodic]):
    """Solves on one rank, since the matrices are small and dense, and more cases at once use the cores better.

    The method needs torch, which is imported only once something is solved.
    """

    version = 2
    earlier_versions: tuple[int, ...] = (1,)
    process_bytes = 0.3e9
    uses_gpu = True
    _is_on_gpu = False

    @override
    def start(self, on: Compute) -> None:
        from neon_hpc.solvers import modal

        self._is_on_gpu = on.device != "cpu"
        if self._is_on_gpu:  # CUDA's libraries take seconds to load, which they do at their first use
            modal.solve_together(_small_problems(), on.device)

    @override
    def solve(self, problem: Periodic, on: Compute) -> Values:
        return self.solve_together([problem], on)[0]

    @override
    def batch_size(self, problem: Periodic) -> int:
        """Give the size for the device that the solver was last started on.

        A CPU batches only at fixed `orders`, where a solve is so small that most of its time is that of the calls. A
        refined solve would gain little there, and its last digits would depend on how a run cut its batches.
        """
        if self._is_on_gpu:
            return GPU_BATCH_SIZE
        return BATCH_SIZE if aim_of(problem) is None else 1

    @override
    def solve_together(self, problems: Sequence[Periodic], on: Compute) -> list[Values]:
        from neon_hpc.solvers import modal

        return modal.solve_together(problems, on.device)


def _small_problems() -> list[MetaAtom]:
    """Give a few pillars, with loss and without, that take every kind of step of a solve."""
    shape = Footprint(length=0.2, width=0.1)
    materials = [Material(index=index) for index in (2, 2 + 0.1j)]
    return [MetaAtom(wavelength=0.6, period=0.4, height=0.6, shape=shape, material=each) for each in 16 * materials]
