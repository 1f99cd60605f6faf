"""The stand-in refuses what CUDA refuses, and allows what it allows. Where there is a GPU, that is held to the same."""

import numpy as np
import pytest
import torch

from neon_hpc.holography import fields, training
from neon_hpc.problems import Footprint, Material, MetaAtom
from neon_hpc.solvers import modal
from neon_hpc.solvers.modal import matrix_functions
from tests.gpu.stand_in import stand_in

REFUSED = {
    "a sum": lambda here: here + torch.ones(3),
    "a product with an array": lambda here: here * np.ones(3),
    "joining": lambda here: torch.stack([here[0], torch.tensor(1.0)]),
    "an index on the GPU": lambda here: torch.ones(3)[here.long()],
    "a layer": lambda here: torch.nn.Linear(3, 1)(here[None]),
    "numpy": lambda here: here[1:].numpy(),
    "an array": lambda here: np.asarray(here, float),
    "the CPU's generator": lambda here: torch.randn(3, generator=torch.Generator(), device=here.device),
    "the GPU's generator": lambda here: torch.randn(3, generator=torch.Generator(here.device)),
}
ALLOWED = {
    "a single number": lambda here: torch.tensor(1.0) * here,
    "an index on the CPU": lambda here: here[torch.arange(3)][np.arange(3)],
    "a copy": lambda here: torch.empty_like(here).copy_(torch.ones(3)),
    "there and back": lambda here: torch.tensor(here.cpu().numpy()).to(here),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_refuses(on_gpu, name):
    with pytest.raises((RuntimeError, TypeError), match="device"):
        on_gpu(lambda device: REFUSED[name](torch.ones(3, device=device)))


@pytest.mark.parametrize("name", ALLOWED)
def test_it_allows(on_gpu, name):
    def computed(device):
        result = ALLOWED[name](torch.ones(3, device=device))
        return result.device.type, result.tolist()

    assert on_gpu(computed) == ("cuda", [1, 1, 1])


def test_a_stray_tensor_in_a_solver_is_caught(on_gpu, monkeypatch):
    shape = Footprint(length=0.2, width=0.1)
    atom = MetaAtom(wavelength=0.6, period=0.4, height=0.5, shape=shape, material=Material(index=2), orders=2)
    monkeypatch.setattr(
        matrix_functions, "identity_like", lambda matrices: torch.eye(matrices.shape[-1], dtype=matrices.dtype)
    )
    modal.solve_together([atom], "cpu")
    with pytest.raises(RuntimeError, match="device"):
        on_gpu(lambda device: modal.solve_together([atom], str(device)))


def test_a_stray_tensor_in_a_backward_pass_is_caught(on_gpu, monkeypatch):
    def differentiate(device):
        fields.power(torch.ones(3, dtype=torch.complex64, device=device, requires_grad=True)).sum().backward()

    on_gpu(differentiate)
    monkeypatch.setattr(fields, "weighted", lambda field, weights: field * weights * torch.ones(3))
    with pytest.raises(RuntimeError, match="device"):
        on_gpu(differentiate)


def test_a_copy_from_the_cpu_cannot_be_replayed():
    # Only here, since a recording that fails would spoil a real GPU for the tests after it.
    with stand_in() as device:
        replay = training.Replay(lambda values: values + torch.tensor([1.0, 2.0], device=device))
        values = torch.ones(2, device=device)
        assert replay(replay(values)).tolist() == [3, 5]
        with pytest.raises(RuntimeError, match="capturing"):
            replay(values)
