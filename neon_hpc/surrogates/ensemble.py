"""Many small networks as one: each layer is one batched product over all members."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Ensemble(nn.Module):
    """Takes (row, feature), and gives (member, row, output). `start` scales the first outputs."""

    def __init__(self, members: int, widths: Sequence[int], start: float = 1.0) -> None:
        super().__init__()
        pairs, self.members = list(itertools.pairwise(widths)), members
        gains = [*[1.0] * (len(pairs) - 1), start]
        self.weights = nn.ParameterList(
            gain * torch.randn(members, *pair) / pair[0] ** 0.5 for pair, gain in zip(pairs, gains, strict=True)
        )
        self.biases = nn.ParameterList(
            0.3 * gain * torch.randn(members, 1, pair[1]) for pair, gain in zip(pairs, gains, strict=True)
        )

    def forward(self, values: Tensor, tape: list[tuple[Tensor, Tensor]] | None = None) -> Tensor:
        """`tape` gets what goes into each layer, and what comes out."""
        values = values.expand(self.members, -1, -1)
        for layer, (weight, bias) in enumerate(
            zip(self.weights._parameters.values(), self.biases._parameters.values(), strict=True)
        ):
            assert weight is not None and bias is not None
            taken = nn.functional.silu(values, inplace=not values.requires_grad) if layer else values
            values = torch.baddbmm(bias, taken, weight)
            if tape is not None:
                tape.append((taken, values))
        return values
