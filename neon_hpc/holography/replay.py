"""Running the same GPU work again and again without Python's cost for each kernel."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_CALLS = 2  # in which plans, caches and gradients come into being


class Replay:
    """A function of one tensor that is recorded as a CUDA graph, once it has warmed up.

    The function must do the same work every time, draw no random numbers, and write to no tensor that is later
    replaced.
    """

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self._function = function
        self._calls = 0

    def __call__(self, values: Tensor) -> Tensor:
        """Give the function's result, which lasts only until the next call."""
        self._calls += 1
        if self._calls <= WARM_UP_CALLS:
            return self._function(values)
        if self._calls == WARM_UP_CALLS + 1:
            self._record(values)
        self._input.copy_(values)
        self._graph.replay()
        return self._output

    def _record(self, values: Tensor) -> None:
        self._graph = torch.cuda.CUDAGraph()
        self._input = values.clone()
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._output = self._function(self._input)
