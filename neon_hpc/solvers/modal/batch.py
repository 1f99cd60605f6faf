"""A problem's numbers as flat batches in double precision. Single precision can be off by 0.05."""

import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterator
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from neon_hpc.errors import InputError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.materials import Material, MaterialLike, permittivity
from neon_hpc.problems.shapes import Pixels
from neon_hpc.solvers.estimates import Refinable
from neon_hpc.solvers.faces import structure_faces

# The outputs of a solve by name. The first axis of each counts the members of a flat batch.
BatchOutputs = dict[str, Tensor]
Result = TypeVar("Result")
SomeProblem = TypeVar("SomeProblem", bound=Refinable)

_WAVELENGTH_STEP = 1e-7  # in µm, for the slope of a material's table


class ProblemBatch:
    """The members of a problem whose numbers may be tensors, which broadcast to one shape.

    The solvers work on one flat axis of members. This class reads the problem's numbers onto that axis, and gives the
    outputs their shape back.

    Args:
        problem: A problem without any tensor is a batch of one member.
        device: Where to compute. By default that is where the tensors are, and a GPU if any of them is on one.
        is_independent: Whether each member must be solved by the method that it would get alone. Otherwise, what one
            member needs, such as complex arithmetic, is done for all.
        incident: The polarisations that a cell is lit with, as "xy", or as "xx" or "yy" if only one is wanted.
    """

    def __init__(
        self,
        problem: Refinable,
        device: torch.device | None = None,
        *,
        is_independent: bool = False,
        incident: str = "xy",
    ) -> None:
        tensors = list(_tensors(problem))
        # The solvers take shortcuts that spoil a derivative, unless a number `requires_grad`.
        if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
            raise InputError("The modal method has no forward-mode derivatives. Use requires_grad and backward().")
        shapes = sorted({tuple(tensor.shape) for tensor in tensors})
        try:
            self.shape = torch.Size(np.broadcast_shapes(*shapes))
        except ValueError:
            raise InputError(f"A problem's tensors must broadcast to one batch; got the shapes {shapes}.") from None
        devices = (tensor.device for tensor in tensors)
        self.device = device or max(devices, key=lambda candidate: candidate.type != "cpu", default=None)
        self.has_gradients = any(tensor.requires_grad for tensor in tensors)
        self.is_independent = is_independent
        self.incident = incident
        self.wavelength = self.real(problem.wavelength)
        self._known: dict[Hashable, object] = {}

    @property
    def size(self) -> int:
        """The number of members."""
        return self.shape.numel()

    @property
    def independent_members(self) -> int:
        """The number of members that decide for themselves, which is 1 where the batch decides as a whole."""
        return self.size if self.is_independent else 1

    @property
    def lit_waves(self) -> slice | list[int]:
        """Picks the two incident waves from p and s."""
        return slice(2) if self.incident == "xy" else ["xy".index(axis) for axis in self.incident]

    def real(self, value: object) -> Tensor:
        """Give a field of the problem that holds a real number, or a tensor of them, as [member]."""
        return torch.as_tensor(value, dtype=torch.float64, device=self.device).expand(self.shape).reshape(-1)

    def complex(self, value: object) -> Tensor:
        """Give a field of the problem that holds a complex number, or a tensor of them, as [member]."""
        return torch.as_tensor(value, dtype=torch.complex128, device=self.device).expand(self.shape).reshape(-1)

    @staticmethod
    def needs_gradient(part: object) -> bool:
        """Say whether a gradient is wanted for any number or pixel of a part of the problem."""
        return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in _tensors(part))

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Compute what is the same on every rung once for this batch: once with gradients, and once without."""
        key = (key, self.has_gradients and torch.is_grad_enabled())
        if key not in self._known:
            self._known[key] = compute()
        return cast(Result, self._known[key])

    def arange(self, *ends: int) -> Tensor:
        """Count as `range` does, in double precision and on the batch's device."""
        return torch.arange(*ends, dtype=torch.float64, device=self.device)

    def restored(self, outputs: BatchOutputs) -> dict[str, Tensor]:
        """Give the outputs the shape of the batch in place of their flat first axis."""
        return {name: value.reshape(self.shape + value.shape[1:]) for name, value in outputs.items()}

    def flattened(self, problem: SomeProblem, members: Tensor | slice = slice(None)) -> SomeProblem:
        """Give the problem with tensors that have one axis for the batch, and hold only the chosen members."""
        if not self.shape:
            return problem
        chosen = copy.copy(problem)  # not made anew, since its numbers have been checked
        vars(chosen).update(self._flattened_fields(problem, members))
        return chosen

    def part(self, problem: SomeProblem, members: Tensor | slice) -> tuple[SomeProblem, "ProblemBatch"]:
        """Give the problem of some members, and its batch."""
        chosen = self.flattened(problem, members)
        return chosen, ProblemBatch(chosen, self.device, is_independent=self.is_independent, incident=self.incident)

    def faces(self, problem: Helmholtz) -> tuple[Tensor, Tensor]:
        """Give the heights of the lowest and the highest face of each member's structure."""
        below = self.permittivity(problem.below).detach()
        above = self.permittivity(problem.above).detach()
        heights = [self.real(height) for shape in problem.shapes for height in shape.bounds()[1]]
        return structure_faces(heights or [self.real(0)], below, above)

    def pixel_map(self, shape: Pixels) -> Tensor:
        """Give a map's permittivities as [member, y, x], or with one member if all have the same."""
        maps = self._shades(shape)
        if shape.epsilon is not None:
            black, white = (
                self.complex(end)[:, None, None] if isinstance(end, Tensor) else end for end in shape.epsilon
            )
            maps = black + (white - black) * maps
        shape.check_passive(maps.numpy(force=True))
        return maps

    def permittivity(self, material: MaterialLike) -> Tensor:
        """Give a material's permittivity as [member], with a gradient for the wavelength even if it is a table."""
        return self.once(material, lambda: self._permittivity(material))

    def _permittivity(self, material: MaterialLike) -> Tensor:
        if isinstance(material, Material) and material.index is not None:
            return self.complex(material.index) ** 2
        if isinstance(material, Material) and material.epsilon is not None:
            return self.complex(material.epsilon)
        wavelength = self.wavelength.detach()
        epsilon = self._looked_up(material, wavelength)
        if not self.wavelength.requires_grad:
            return epsilon
        for step in (_WAVELENGTH_STEP, -_WAVELENGTH_STEP):  # a table may end at this very wavelength
            try:
                slope = (self._looked_up(material, wavelength + step) - epsilon) / step
            except InputError:
                continue
            return epsilon + slope * (self.wavelength - wavelength)
        raise InputError("The material's table is too short to give a gradient with respect to wavelength.")

    def _looked_up(self, material: MaterialLike, wavelengths: Tensor) -> Tensor:
        distinct, which = wavelengths.unique(return_inverse=True)
        values = [permittivity(material, wavelength) for wavelength in distinct.tolist()]
        return torch.tensor(values, dtype=torch.complex128, device=self.device)[which]

    def _shades(self, shape: Pixels) -> Tensor:
        maps = torch.as_tensor(shape.shades(), device=self.device).to(torch.complex128)
        if isinstance(shape.values, Tensor):
            maps = maps.expand(*self.shape, *maps.shape[-2:])
        return maps.reshape(-1, *maps.shape[-2:])

    def _flattened_fields(self, owner: object, members: Tensor | slice) -> dict[str, object]:
        fields = {key: self._flattened(part, members) for key, part in fields_but_map(owner).items()}
        if isinstance(owner, Pixels) and isinstance(owner.values, Tensor):
            fields.update(values=self._shades(owner)[members], axes="yx", layer=None)
        return fields

    def _flattened(self, node: object, members: Tensor | slice) -> object:
        if isinstance(node, Tensor):
            return node.to(self.device).expand(self.shape).reshape(-1)[members]
        if isinstance(node, tuple | list):
            return tuple(self._flattened(part, members) for part in node)
        if not dataclasses.is_dataclass(node):
            return node
        chosen = copy.copy(node)
        vars(chosen).update(self._flattened_fields(node, members))
        return chosen


def fields_but_map(owner: object) -> dict[str, object]:
    """Give the fields of a problem or of a part of one, but not a pixel map's values, whose last axes are no batch."""
    if isinstance(owner, Pixels):
        return {key: part for key, part in vars(owner).items() if key != "values"}
    return vars(owner)


def _tensors(node: object) -> Iterator[Tensor]:
    """Yield a tensor with the shape of its batch for each tensor of a problem."""
    if isinstance(node, Tensor):
        yield node
    elif isinstance(node, tuple | list):
        for part in node:
            yield from _tensors(part)
    elif dataclasses.is_dataclass(node):
        for part in fields_but_map(node).values():
            yield from _tensors(part)
        if isinstance(node, Pixels) and isinstance(node.values, Tensor):
            yield torch.as_tensor(node.shades(), device=node.values.device)[..., 0, 0]
