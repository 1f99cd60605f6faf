"""Many small networks as one: each layer is one batched product over all members.

The members differ only in their random first weights, and their disagreement measures what the labels leave open. See
Lakshminarayanan, Pritzel and Blundell, "Simple and scalable predictive uncertainty estimation using deep ensembles",
Advances in Neural Information Processing Systems 30 (2017).
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

BIAS_SCALE = 0.3  # the standard deviation of the first biases


class LayerValues(NamedTuple):
    """What went into a layer's linear map and what came out, each over (member, row, unit)."""

    inputs: Tensor
    outputs: Tensor


class Ensemble(nn.Module):
    """Perceptrons of one shape, with SiLU between their layers.

    Args:
        members: The number of networks.
        widths: The number of features, then of each hidden layer's units, then of outputs.
        start: The factor on the last layer's first weights, and so on the outputs before any training.
    """

    def __init__(self, members: int, widths: Sequence[int], start: float = 1.0) -> None:
        super().__init__()
        self.members = members
        gains = [1.0] * (len(widths) - 2) + [start]
        layers = list(zip(itertools.pairwise(widths), gains, strict=True))
        self.weights = nn.ParameterList(
            gain * torch.randn(members, fan_in, fan_out) / fan_in**0.5 for (fan_in, fan_out), gain in layers
        )
        self.biases = nn.ParameterList(
            BIAS_SCALE * gain * torch.randn(members, 1, fan_out) for (_, fan_out), gain in layers
        )
        # The same parameters, as a ParameterList is slow to go through beside networks this small.
        self._layers = list(zip(self.weights, self.biases, strict=True))

    def forward(self, values: Tensor, tape: list[LayerValues] | None = None) -> Tensor:
        """Map (row, feature) to (member, row, output), and append each layer's values to the `tape` if there is one."""
        values = values.expand(self.members, -1, -1)
        for number, (weight, bias) in enumerate(self._layers):
            inputs = nn.functional.silu(values, inplace=not values.requires_grad) if number else values
            values = torch.baddbmm(bias, inputs, weight)
            if tape is not None:
                tape.append(LayerValues(inputs, values))
        return values
