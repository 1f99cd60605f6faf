"""A problem's numbers as flat batches in double precision. Single precision can be off by 0.05."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.problems.materials import Material, MaterialLike, permittivity


def _tensors(node: Any) -> Iterator[Tensor]:
    if isinstance(node, Tensor):
        yield node
    elif dataclasses.is_dataclass(node) or isinstance(node, tuple | list):
        for part in node if isinstance(node, tuple | list) else vars(node).values():
            yield from _tensors(part)


class Batch:
    def __init__(self, problem: Any) -> None:
        tensors = list(_tensors(problem))
        self.shape = torch.broadcast_shapes(*(tensor.shape for tensor in tensors)) if tensors else torch.Size()
        self.device = max((tensor.device for tensor in tensors), key=lambda device: device.type != "cpu", default=None)
        self.wavelength = self.real(problem.wavelength)

    def real(self, value: Any) -> Tensor:
        return torch.as_tensor(value, dtype=torch.float64, device=self.device).expand(self.shape).reshape(-1)

    def complex(self, value: Any) -> Tensor:
        return torch.as_tensor(value, dtype=torch.complex128, device=self.device).expand(self.shape).reshape(-1)

    def arange(self, *ends: int) -> Tensor:
        return torch.arange(*ends, dtype=torch.float64, device=self.device)

    def restored(self, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: value.reshape(self.shape + value.shape[1:]) for name, value in outputs.items()}

    def permittivity(self, material: MaterialLike) -> Tensor:
        if isinstance(material, Material) and material.file is None:
            return self.complex(material.epsilon) if material.index is None else self.complex(material.index) ** 2
        wavelength = self.wavelength.detach()
        epsilon = self._looked_up(material, wavelength)
        if not self.wavelength.requires_grad:
            return epsilon
        for step in (1e-7, -1e-7):  # a table may end at this very wavelength
            try:
                slope = (self._looked_up(material, wavelength + step) - epsilon) / step
                return epsilon + slope * (self.wavelength - wavelength)
            except InputError:
                continue
        raise InputError("The material's table is too short to give a gradient with respect to wavelength.")

    def _looked_up(self, material: MaterialLike, wavelengths: Tensor) -> Tensor:
        distinct, which = wavelengths.unique(return_inverse=True)
        values = [permittivity(material, wavelength) for wavelength in distinct.tolist()]
        return torch.tensor(values, dtype=torch.complex128, device=self.device)[which]
