"""A problem's numbers as flat batches in double precision. Single precision can be off by 0.05."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.materials import Material, MaterialLike, permittivity
from neon_hpc.problems.shapes import Pixels
from neon_hpc.solvers.faces import structure_faces

T = TypeVar("T")


def _is_map(owner: Any, key: str) -> bool:
    """Whether a field holds a pixel map, whose last two axes are no batch."""
    return isinstance(owner, Pixels) and key == "values"


def _tensors(node: Any) -> Iterator[Tensor]:
    """One for each tensor of a problem, with the shape of its batch."""
    if isinstance(node, Tensor):
        yield node
    elif isinstance(node, tuple | list):
        for part in node:
            yield from _tensors(part)
    elif dataclasses.is_dataclass(node):
        for key, part in vars(node).items():
            if not _is_map(node, key):
                yield from _tensors(part)
            elif isinstance(part, Tensor) and isinstance(node, Pixels):
                yield node.shades()[..., 0, 0]


class ProblemBatch:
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

    def flattened(self, node: T, members: Tensor | slice = slice(None)) -> T:
        """A problem, or a part of one, whose tensors have one axis for the batch and hold only the chosen members."""
        if isinstance(node, Tensor):
            return node.to(self.device).expand(self.shape).reshape(-1)[members]  # type: ignore[return-value]
        if isinstance(node, tuple | list):
            return tuple(self.flattened(part, members) for part in node)  # type: ignore[return-value]
        if not self.shape or not dataclasses.is_dataclass(node):
            return node
        chosen = copy.copy(node)  # its numbers have been checked
        vars(chosen).update(
            {key: self.flattened(part, members) for key, part in vars(node).items() if not _is_map(node, key)}
        )
        if isinstance(node, Pixels) and isinstance(node.values, Tensor):
            vars(chosen).update(values=self._shades(node)[members], axes="yx", layer=None)
        return chosen

    def faces(self, problem: Helmholtz) -> list[Tensor]:
        """The lowest and the highest face of each member's structure."""
        below, above = (self.permittivity(side).detach() for side in (problem.below, problem.above))
        heights = [self.real(height) for shape in problem.shapes for height in shape.bounds()[1]]
        return list(structure_faces(heights or [self.real(0)], below, above))

    def pixel_map(self, shape: Pixels) -> Tensor:
        """A map's permittivities as [member, y, x], or with one member if all have the same."""
        maps = self._shades(shape)
        if shape.epsilon is not None:
            black, white = (
                self.complex(end)[:, None, None] if isinstance(end, Tensor) else end for end in shape.epsilon
            )
            maps = black + (white - black) * maps
        shape.check_passive(maps.numpy(force=True))
        return maps

    def _shades(self, shape: Pixels) -> Tensor:
        maps = torch.as_tensor(shape.shades(), device=self.device).to(torch.complex128)
        if isinstance(shape.values, Tensor):
            maps = maps.expand(*self.shape, *maps.shape[-2:])
        return maps.reshape(-1, *maps.shape[-2:])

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
