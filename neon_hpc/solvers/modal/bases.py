"""Which basis a cell is expanded in: fitted polynomials where its survey gives a grid, and otherwise plane waves."""

from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.fitted import fitted_grid, fitted_survey, in_polynomials
from neon_hpc.solvers.modal.light import CellLight
from neon_hpc.solvers.modal.plane_waves import in_plane_waves
from neon_hpc.solvers.modal.sectors import Expansion
from neon_hpc.solvers.patches.survey import GridChoices

# A meta-atom is solved as the cell that it is short for.
Expandable = Helmholtz | UnitCell


def in_best_basis(cell: UnitCell, batch: ProblemBatch, light: CellLight, orders: int, is_lossless: bool) -> Expansion:
    """Expand a batch of cells, as a `Basis` does."""
    basis = in_polynomials if fitted_grid(cell, batch) else in_plane_waves
    return basis(cell, batch, light, orders, is_lossless)


def fitted_choices(problem: Expandable, batch: ProblemBatch) -> list[GridChoices | None]:
    """Give what each member's grid would be alone, or None for one that would have none."""
    survey = fitted_survey(problem, batch) if isinstance(problem, UnitCell) else None
    return survey.choices(batch.size) if survey else [None] * batch.size
