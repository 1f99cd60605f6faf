"""The coarse solver: the modal method with very few orders, and handles by which a network can adjust it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.problems.cell_outputs import OUTPUTS
from neon_hpc.problems.checks import check_whole
from neon_hpc.problems.departures import departure_from_upright
from neon_hpc.problems.helmholtz import OUTPUT_NAMES, Helmholtz
from neon_hpc.problems.materials import Material, MaterialLike
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.shapes import Rectangle
from neon_hpc.problems.sources import Line, Probe
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers import modal
from neon_hpc.solvers.differentiable import modal_axes
from neon_hpc.surrogates.labels import Columns, row_count, rows_of
from neon_hpc.surrogates.scaling import OutputKind
from neon_hpc.surrogates.structures import batches
from neon_hpc.text.formulas import Formula, element_named
from neon_hpc.text.template import Template

# A problem of one of the built-in solvers, as a function of its parameters.
SolverTemplate = Template[Helmholtz | MetaAtom]

ROWS_AT_ONCE = 1024
PILLAR_HANDLES = 4  # the wavelength, and the pillar's ε, length and width
COMMON_HANDLES = 3  # of a 2D problem: the wavelength, and the ε and the width of all shapes together


def is_built_in(template: Template[object] | SolverTemplate) -> TypeGuard[SolverTemplate]:
    """Tell whether a problem is one whose physics the models know, unlike a function's or a plug-in solver's."""
    return isinstance(template.example, Helmholtz | MetaAtom)


@dataclass(frozen=True, kw_only=True)
class Coarse:
    """The settings of the coarse solver.

    Attributes:
        orders: The highest Fourier order.
        outputs: For each label that the solver knows by no such name, arithmetic on its outputs and the parameters.
    """

    orders: int = 3
    outputs: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_whole(self, "orders", 1, 40)


class CoarseSolver:
    """A cheap, differentiable guess at those outputs that the modal method can give.

    Each handle is the logarithm of a factor on one number of the problem. A pillar has `PILLAR_HANDLES`. A 2D problem
    has `COMMON_HANDLES`, which few labels are enough to learn, and then one for the ε and the width of each shape.

    Args:
        template: The problem, which must be periodic.
        settings: The orders, and how labels follow from the solver's outputs.
        kinds: The outputs that are wanted. Those that are arrays, or that the solver lacks, are left out.
        example: One row of parameters.

    Attributes:
        handles: The number of adjustments that each row takes.
        names: The outputs that it gives.

    Raises:
        InputError: If the problem is not periodic, or the solver gives none of the outputs.
    """

    def __init__(
        self, template: SolverTemplate | None, settings: Coarse, kinds: Mapping[str, OutputKind], example: Columns
    ) -> None:
        template = _checked(template)
        self._template = template
        self._orders = settings.orders
        _, problem = next(batches(template, example, torch.device("cpu")))
        self.handles = PILLAR_HANDLES if isinstance(problem, MetaAtom) else COMMON_HANDLES + 2 * len(problem.shapes)
        solved = self._solve(problem, torch.zeros(1, self.handles))
        singles = {name for name, value in solved.items() if value.ndim == 1} | example.keys()
        self._formulas = _formulas(settings.outputs, kinds, singles, modal_axes(solved))
        self.names = list(self._formulas)
        if not self.names:
            raise InputError(
                f"The coarse solver gives none of the outputs; it gives {', '.join(solved)}. "
                "Say how they follow, as in 'coarse: {outputs: {label: 2 * t}}'."
            )

    def __call__(self, parameters: Columns, adjustments: Tensor) -> dict[str, Tensor]:
        """Give each of `names` for rows of parameters, on the device of the `adjustments` over (row, handle)."""
        device = adjustments.device
        parts = []
        rows_of_parts = []
        for first in range(0, len(adjustments), ROWS_AT_ONCE):
            some = rows_of(parameters, slice(first, first + ROWS_AT_ONCE))
            numeric = {name: values for name, values in some.items() if values.dtype.kind != "U"}
            for rows, problem in batches(self._template, some, device):
                known = {name: torch.tensor(values[rows], device=device) for name, values in numeric.items()}
                solved = self._solve(problem, adjustments[first + rows].double())
                known |= solved
                axes = modal_axes(solved)
                parts.append({name: formula(formula.on(known, axes)) for name, formula in self._formulas.items()})
                rows_of_parts.append(first + rows)
        return in_row_order(parts, rows_of_parts)

    def unadjusted(self, parameters: Columns, device: torch.device | None = None) -> dict[str, Tensor]:
        """Give each of `names` for the problem as it is."""
        return self(parameters, torch.zeros(row_count(parameters), self.handles, device=device))

    def _solve(self, problem: Helmholtz | MetaAtom, adjustments: Tensor) -> dict[str, Tensor]:
        handles = adjustments.T
        changes = {"wavelength": problem.wavelength * handles[0].exp(), "method": "rcwa"}
        if isinstance(problem, MetaAtom):
            adjusted = _with_tensors(problem, **changes, **_pillar_changes(problem, handles))
        else:
            adjusted = _with_tensors(problem, **changes, **_grating_changes(problem, handles))
        return modal.solve_coarsely(adjusted, self._orders)


def _checked(template: SolverTemplate | None) -> SolverTemplate:
    """Give the template if the coarse solver takes each of its cases."""
    example: object = template.example if template else None
    if isinstance(example, UnitCell):
        raise InputError("The coarse solver takes gratings and upright pillars, and no unit cell.")
    if template and isinstance(example, MetaAtom) and (departure := departure_from_upright(template.described())):
        raise InputError(f"The coarse solver takes only upright pillars, and this one {departure}.")
    if template is None or not is_built_in(template) or template.example.period is None:
        raise InputError("The coarse solver needs a periodic problem. A table can name one under 'problem'.")
    return template


def in_row_order(parts: list[dict[str, Tensor]], rows_of_parts: list[Array]) -> dict[str, Tensor]:
    """Join what was worked out for each of `batches`, and put its rows back in the order of the parameters."""
    order = np.concatenate(rows_of_parts).argsort()
    return {name: torch.cat([part[name] for part in parts])[order] for name in parts[0]}


def _formulas(
    given: Mapping[str, str], kinds: Mapping[str, OutputKind], singles: set[str], arrays: Collection[str]
) -> dict[str, Formula]:
    """Give the arithmetic for each single-valued output that follows from the coarse solver's numbers and arrays."""
    formulas = {}
    for name, kind in kinds.items():
        if kind["shape"] or not (name.isidentifier() or element_named(name)):
            continue
        formula = Formula(given.get(name, name), singles=singles)
        indexed = {element.array for element in formula.elements.values()}
        lacking = formula.sources - singles - indexed.intersection(arrays)
        if not lacking:
            formulas[name] = formula
        elif name in given and (unknown := lacking - indexed - {*OUTPUT_NAMES, *OUTPUTS}):
            word = min(unknown)
            raise InputError(f"The coarse solver has no '{word}', which '{name}' needs.{suggestion(word, singles)}")
    return formulas


def _pillar_changes(problem: MetaAtom, handles: Tensor) -> dict[str, object]:
    _, epsilon, length, width = handles

    def side(size: float, handle: Tensor) -> Tensor:
        scaled = torch.as_tensor(size, dtype=torch.float64, device=handles.device) * handle.exp()
        return scaled.minimum(torch.as_tensor(problem.period, dtype=torch.float64, device=handles.device))

    shape = problem.shape
    sides = {"length": side(shape.extent[0], length), "width": side(shape.extent[1], width)}
    return {
        "shape": _with_tensors(shape, kind=shape.upright_kind, diameter=None, **sides),
        "material": _scaled(problem.material, epsilon),
    }


def _grating_changes(problem: Helmholtz, handles: Tensor) -> dict[str, object]:
    shapes = list(problem.shapes)
    for number, shape in enumerate(shapes):
        if isinstance(shape, Rectangle):  # the rest are pixel maps, which stay as they are
            first = COMMON_HANDLES + 2 * number
            epsilon, width = handles[1:COMMON_HANDLES] + handles[first : first + 2]
            shapes[number] = _with_tensors(shape, x=_widened(shape, width), material=_scaled(shape.material, epsilon))
    return {"shapes": tuple(shapes), "probes": tuple(filter(_is_level, problem.probes))}


def _widened(shape: Rectangle, handle: Tensor) -> tuple[Tensor, Tensor] | None:
    if shape.x is None:
        return None
    left, right = shape.x
    growth = (right - left) * handle.expm1() / 2
    return left - growth, right + growth


def _scaled(material: MaterialLike, handle: Tensor) -> Material:
    assert isinstance(material, Material) and material.epsilon is not None  # as `batches` gives it
    return _with_tensors(material, epsilon=material.epsilon * handle.exp())


def _is_level(probe: Probe) -> bool:
    """Tell whether a probe lies at one height. The coarse solve leaves the others out."""
    return not isinstance(probe, Line) or not isinstance(probe.y, tuple | list | None)


def _with_tensors(part: Any, **changes: object) -> Any:
    """Replace fields of a problem, or of a part of one, by batches. They are declared as the floats of one case."""
    return replace(part, **changes)
