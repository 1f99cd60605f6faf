"""The coarse solver: the modal method with very few orders, and handles by which a network can adjust it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neon_hpc.errors import InputError, suggestion
from neon_hpc.problems.checks import check_whole
from neon_hpc.problems.helmholtz import OUTPUT_NAMES, Helmholtz
from neon_hpc.problems.materials import Material
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.shapes import Rectangle
from neon_hpc.problems.sources import Line
from neon_hpc.solvers import modal
from neon_hpc.surrogates.labels import Columns
from neon_hpc.surrogates.structures import batches
from neon_hpc.text.expressions import Expression
from neon_hpc.text.template import Template

ROWS_AT_ONCE = 1024


@dataclass(frozen=True, kw_only=True)
class Coarse:
    """`orders` is the highest Fourier order. `outputs` gives a label that has another name as arithmetic."""

    orders: int = 3
    outputs: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_whole(self, "orders", 1, 40)


def is_periodic(template: Template[Any] | None) -> bool:
    return template is not None and getattr(template.example, "period", None) is not None


class CoarseSolver:
    """A row's adjustments are the logarithms of factors: on the wavelength, and on each shape's ε and width."""

    def __init__(
        self, template: Template[Any] | None, settings: Coarse, kinds: Mapping[str, Any], example: Columns
    ) -> None:
        if template is None or not is_periodic(template):
            raise InputError("The coarse solver needs a periodic problem. A table can name one under 'problem'.")
        self._template, self._orders = template, settings.orders
        problem = next(batches(template, example, torch.device("cpu")))[1]
        self.handles = 4 if isinstance(problem, MetaAtom) else 3 + 2 * len(problem.shapes)
        solved = modal.solve_coarsely(self._adjusted(problem, torch.zeros(1, self.handles)), self._orders)
        formulas = {name: Expression(settings.outputs.get(name, name)) for name in kinds if name.isidentifier()}
        known = {name for name, value in solved.items() if value.ndim == 1} | example.keys()
        for name in settings.outputs.keys() & formulas.keys():
            for word in formulas[name].names - known - set(OUTPUT_NAMES):
                raise InputError(f"The coarse solver has no '{word}', which '{name}' needs.{suggestion(word, known)}")
        self._formulas = {
            name: own for name, own in formulas.items() if own.names <= known and not kinds[name]["shape"]
        }
        if not self._formulas:
            raise InputError(
                f"The coarse solver gives none of the outputs; it gives {', '.join(solved)}. "
                "Say how they follow, as in 'coarse: {outputs: {label: 2 * t}}'."
            )

    @property
    def names(self) -> list[str]:
        return list(self._formulas)

    def __call__(self, parameters: Columns, adjustments: Tensor) -> dict[str, Tensor]:
        parts, order, device = [], [], adjustments.device
        for first in range(0, len(adjustments), ROWS_AT_ONCE):
            some = {name: values[first : first + ROWS_AT_ONCE] for name, values in parameters.items()}
            for rows, problem in batches(self._template, some, device):
                numbers = {
                    name: torch.tensor(own[rows], device=device) for name, own in some.items() if own.dtype.kind != "U"
                }
                adjusted = self._adjusted(problem, adjustments[first + rows].double())
                solved = numbers | modal.solve_coarsely(adjusted, self._orders)
                parts.append({name: formula(solved) for name, formula in self._formulas.items()})
                order.append(first + rows)
        back = np.concatenate(order).argsort()
        return {name: torch.cat([part[name] for part in parts])[back] for name in self._formulas}

    def _adjusted(self, problem: Helmholtz | MetaAtom, adjustments: Tensor) -> Helmholtz | MetaAtom:
        own: Any = adjustments.T
        changes = {"wavelength": problem.wavelength * own[0].exp(), "method": "rcwa"}
        if isinstance(problem, MetaAtom):
            length, width, period = (
                torch.as_tensor(size, dtype=torch.float64, device=adjustments.device)
                for size in (problem.shape.length, problem.shape.width, problem.period)
            )
            sides = {"length": (length * own[2].exp()).minimum(period), "width": (width * own[3].exp()).minimum(period)}
            return replace(
                problem, material=_scaled(problem.material, own[1]), shape=replace(problem.shape, **sides), **changes
            )  # type: ignore[arg-type]
        shapes: list[Any] = list(problem.shapes)
        for number, shape in enumerate(shapes):
            if isinstance(shape, Rectangle):
                # The first handles move all shapes together, which few labels are enough to learn.
                epsilon, width = own[1:3] + own[3 + 2 * number : 5 + 2 * number]
                growth = shape.x and (shape.x[1] - shape.x[0]) * width.expm1() / 2
                x = shape.x and (shape.x[0] - growth, shape.x[1] + growth)  # type: ignore[operator]
                shapes[number] = replace(shape, x=x, material=_scaled(shape.material, epsilon))
        probes = tuple(p for p in problem.probes if not isinstance(p, Line) or not isinstance(p.y, tuple | list | None))
        return replace(problem, shapes=tuple(shapes), probes=probes, **changes)


def _scaled(material: Any, logarithm: Tensor) -> Material:
    return Material(epsilon=material.epsilon * logarithm.exp())
