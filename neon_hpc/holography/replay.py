"""Running the same GPU work again and again without Python's cost for each kernel."""

from collections.abc import Callable

import torch
from torch import Tensor


class Replay:
    """A function of one tensor, recorded as a CUDA graph on its third call. Its result lasts until the next call.

    It must do the same work every time, draw no random numbers, and write to no tensor that is later replaced.
    """

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self._function, self._calls = function, 0

    def __call__(self, values: Tensor) -> Tensor:
        self._calls += 1
        if self._calls < 3:  # plans, caches and gradients come into being here
            return self._function(values)
        if self._calls == 3:
            self._graph, self._input = torch.cuda.CUDAGraph(), values.clone()
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._output = self._function(self._input)
        self._input.copy_(values)
        self._graph.replay()
        return self._output
