from contextlib import nullcontext

import pytest
import torch

from tests.gpu.stand_in import stand_in


@pytest.fixture(params=["stand-in", "cuda"])
def on_gpu(request):
    """Calls a function with a GPU as its first argument, and gives the result."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("There is no GPU.")

    def call(function, *arguments):
        with stand_in() if request.param == "stand-in" else nullcontext(torch.device("cuda")) as device:
            return function(device, *arguments)

    return call
