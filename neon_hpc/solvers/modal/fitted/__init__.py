"""A cell in polynomials that are fitted to its outlines, on the patches of `neon_hpc.solvers.patches`.

`cell_map` lays a grid of squares in (u, v) over the cell, so that each holds one material. On it the fields are
expanded as edge elements are (Nédélec, Numer. Math. 35, 315, 1980), in products of the functions of `polynomials`::

                      along u       along v
    Eu = E · ∂r/∂u    broken        continuous
    Ev = E · ∂r/∂v    continuous    broken
    Ez                continuous    continuous
    curl of (Eu, Ev)  broken        broken

The gradient of Ez and the curl then lie exactly in these bases, and do not depend on the map. No function has to jump
inside a square, so the error falls steadily, as the third power of the number of functions along an axis or faster.
What is left comes from the outlines' edges.

`symmetries` chooses the functions that the light reaches. `mapped` and `separable` give their matrices, `half_spaces`
joins them to plane waves, and `near_field` gives their values at points. `expansion` puts it all together.
"""

from neon_hpc.solvers.modal.fitted.expansion import fitted_grid, fitted_survey, in_polynomials

__all__ = ["fitted_grid", "fitted_survey", "in_polynomials"]
