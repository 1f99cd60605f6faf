"""A problem as a function from parameters to outputs, with gradients and in batches, by the modal method."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Values
from neon_hpc.errors import InputError
from neon_hpc.problems import cell_outputs, helmholtz
from neon_hpc.solvers import modal
from neon_hpc.solvers.estimates import Refinable
from neon_hpc.solvers.unit_cell.swept_orders import ORDER_AXES
from neon_hpc.text.elements import OutputAxis
from neon_hpc.text.formulas import Formula, with_formulas
from neon_hpc.text.template import Template


@dataclass(frozen=True)
class DifferentiableProblem:
    """The `template` of a periodic problem, with the `formulas` of its derived outputs."""

    template: Template[Refinable]
    formulas: Mapping[str, Formula]

    def __call__(self, parameters: Mapping[str, object]) -> dict[str, Tensor]:
        """Give the outputs of `modal.solve` and those of the formulas. Any parameter may be a tensor or an array."""
        values = in_double_precision(parameters)
        solved = modal.solve(self.template(values))
        results = with_formulas(solved | values, self.formulas, modal_axes(solved))
        example = next(iter(solved.values()))
        batch = _batch_shape(solved)
        for name in self.formulas:
            # A formula that names no output has neither the batch's shape nor its device.
            result = torch.as_tensor(_as_tensor(results[name]), device=example.device)
            solved[name] = result.expand(torch.broadcast_shapes(result.shape, batch))
        return solved


def modal_axes(solved: Mapping[str, Tensor]) -> dict[str, list[OutputAxis]]:
    """Give the axes of those outputs of the modal method that are arrays, as far as this solve has made them reach."""
    axes = {}
    batch = _batch_shape(solved)
    for name, values in solved.items():
        if values.shape == batch:
            continue
        if name in cell_outputs.BY_ORDER:
            axes[name] = list(map(_order_axis, ORDER_AXES, values.shape[-2:]))
        elif name in cell_outputs.BY_LAYER:
            axes[name] = [OutputAxis("layer", 1 + np.arange(values.shape[-1]))]
        elif name in helmholtz.BY_ORDER:
            axes[name] = [_order_axis("diffraction_order", values.shape[-1])]
        else:  # a line probe's profile
            axes[name] = [OutputAxis("sample", np.arange(values.shape[-1]))]
    return axes


def _batch_shape(solved: Mapping[str, Tensor]) -> torch.Size:
    return min((values.shape for values in solved.values()), key=len)


def _order_axis(name: str, length: int) -> OutputAxis:
    return OutputAxis(name, np.arange(length) - length // 2, beyond=0.0)


def in_double_precision(parameters: Mapping[str, object]) -> Values:
    """Give each array and tensor as a tensor of doubles, all on one device. Plain numbers and text stay."""
    plain = str | int | float | complex | np.generic
    tensors = {}
    for name, value in parameters.items():
        try:
            if not isinstance(value, plain):
                tensors[name] = _as_tensor(value)
        except (TypeError, ValueError):
            raise InputError(f"{name} must be a number, or an array or tensor of them; got {value!r:.60}.") from None
    device = max((tensor.device for tensor in tensors.values()), key=lambda place: place.type != "cpu", default=None)
    return {**parameters, **{name: tensor.to(device) for name, tensor in tensors.items()}}


def _as_tensor(value: object) -> Tensor:
    tensor = value if isinstance(value, Tensor) else torch.tensor(np.array(value))
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)
