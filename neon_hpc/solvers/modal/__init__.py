"""The modal method, in torch: the field is expanded across the cell, and carried exactly through each layer.

`stack` carries a field through layers in any basis. `grating` gives it the layers of a 2D problem in Fourier orders,
and `bases` those of a cell. `refinement` enlarges the basis until the answer settles, and `together` sorts
plain problems into batches.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import torch

from neon_hpc.arrays import Values
from neon_hpc.errors import InputError, NeonError
from neon_hpc.problems.cell_outputs import AXES, OUTPUTS, incident_of
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.solvers.estimates import Refinable
from neon_hpc.solvers.modal.bases import Expandable
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.coarse import solve_pillar_by_fourier
from neon_hpc.solvers.modal.grating import solve_grating
from neon_hpc.solvers.modal.near_field import ModalCellSolution
from neon_hpc.solvers.modal.refinement import FINAL_ORDERS, climb_ladder, failures_to_settle, shared_ladder
from neon_hpc.solvers.modal.together import solve_in_batches
from neon_hpc.solvers.outcomes import Outcome, all_solved

__all__ = ["solve", "solve_coarsely", "solve_together"]


def solve(problem: Refinable, incident: Literal["x", "y"] | None = None) -> dict[str, torch.Tensor]:
    """Solve a grating, a unit cell or a meta-atom by the modal method, in batches and with gradients.

    Each length, wavelength, angle, index, permittivity or amplitude of the problem may be a tensor. The tensors
    broadcast to a batch, and the outputs have a gradient for each one that requires it. The `values` of a pixel map may
    be a tensor too, whose axes before y and x are the batch. The work is in double precision, on the tensors' device.

    Each member is refined until its `error_estimate` is within the problem's `tolerance`, or else within 0.003 for a
    grating and 0.01 for a cell. With `orders` and no tolerance it is solved once, just as asked. Set that where
    the outputs must be smooth in the parameters, as for a line search.

    Args:
        problem: A `UnitCell`, a `MetaAtom`, or a `Helmholtz` problem that has a period and only rectangles and pixel
            maps. Lengths are in µm and angles in degrees. Its `method` is ignored.
        incident: For a cell, the one polarisation whose outputs are wanted. Only those are refined, and where a mirror
            keeps the two apart, that halves the work. Default: both.

    Returns:
        The outputs by name, each with the shape of the batch and then any axes of its own. Those of a cell are in
        `neon_hpc.problems.cell_outputs`. A grating under a plane wave has `t`, `r`,
        `transmittance`, `reflectance`, `absorptance`, and the heights `lower_plane` and `upper_plane` that `t` and `r`
        refer to. Its `transmitted_orders` and `reflected_orders` have one more axis, with order 0 in the middle. With
        other sources it has `power_above`, `power_below` and `absorbed_power`. Each probe adds its own outputs, and
        a refined solve adds `error_estimate`.

    Raises:
        InputError: The modal method cannot take this problem, or a material is not known at a wavelength.
        SolveError: A member does not settle, or its answer does not conserve power.

    Example:
        >>> length = torch.tensor([0.15, 0.2], dtype=torch.float64, requires_grad=True)
        >>> shape = Footprint(length=length, width=0.2)
        >>> atom = MetaAtom(wavelength=0.532, period=0.4, height=0.6, shape=shape, material="TiO2", below="SiO2")
        >>> solve(atom)["jxx"].angle().sum().backward()
    """
    if incident not in (None, *AXES) or (incident and isinstance(problem, Helmholtz)):
        raise InputError(f"incident is 'x' or 'y', and for a cell alone; got {incident!r}.")
    problem = _by_modes(problem)
    batch = ProblemBatch(problem, incident=2 * incident if incident else "xy")
    ladder = shared_ladder(problem, batch)
    outputs = climb_ladder(problem, batch, ladder)
    if failures := failures_to_settle(problem, outputs, ladder):
        raise next(iter(failures.values()))
    unwanted = {FINAL_ORDERS, *(name for name in OUTPUTS if incident not in (None, incident_of(name)))}
    return batch.restored({name: values for name, values in outputs.items() if name not in unwanted})


def solve_together(problems: Sequence[Refinable], device: str = "cpu") -> list[Values]:
    """Solve problems of plain numbers, in batches of those that differ only in their numbers.

    Each gets the basis, the layers and the refinement that it would get alone. So it has the same outputs, with arrays
    of the same lengths and with numbers that differ only by rounding, whatever the other problems are. However many
    there are, only as many are solved at once as fit a bounded share of memory.

    Args:
        problems: Gratings and cells in any mix and order, with no tensors.
        device: The torch device to compute on.

    Returns:
        For each problem, the outputs that `solve` describes, as numbers and NumPy arrays.

    Raises:
        PartlySolvedError: Some of several problems fail. Its `outcomes` hold the outputs or the error of each. A
            single problem raises its error as `solve` does.
    """
    with torch.inference_mode():
        expandable = [_by_modes(problem) for problem in problems]
        outcomes = solve_in_batches(expandable, torch.device(device))
    return all_solved([_finished(*pair, device) for pair in zip(expandable, outcomes, strict=True)])


def solve_coarsely(problem: Helmholtz | MetaAtom, orders: int) -> dict[str, torch.Tensor]:
    """Solve in Fourier orders up to `orders`, unchecked, for a cheap and smooth guess that a surrogate corrects.

    It takes tensors and gives outputs as `solve` does. Stored surrogates have learned the errors of exactly these
    numbers, so they must never change.
    """
    batch = ProblemBatch(problem)
    if isinstance(problem, MetaAtom):
        return batch.restored(solve_pillar_by_fourier(problem, batch, orders))
    return batch.restored(solve_grating(problem, batch, orders, checked=False))


def _finished(problem: Expandable, outcome: Outcome, device: str) -> Outcome:
    """Give a cell's outputs the means to find its field."""
    if isinstance(outcome, NeonError):
        return outcome
    orders = outcome.pop(FINAL_ORDERS)
    return outcome if isinstance(problem, Helmholtz) else ModalCellSolution(outcome, problem, orders, device)


def _by_modes(problem: Refinable) -> Expandable:
    if isinstance(problem, MetaAtom):
        problem = problem.cell()
    return problem if problem.method == "rcwa" else replace(problem, method="rcwa")
