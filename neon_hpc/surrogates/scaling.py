"""Parameters and outputs as the vectors that networks take and give. All of it is plain data, kept with a model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.surrogates.labels import Columns

POWERS = (("transmittance", "reflectance", "absorptance"), ("transmission", "reflection", "absorption"))
LOSSLESS_WITHIN, SHARE_WITHIN = 1e-4, 0.05


@dataclass(frozen=True)
class InputScaling:
    """`ranges` of the numbers that it was trained on, and the `choices` of those that are text."""

    ranges: dict[str, list[float]]
    choices: dict[str, list[str]]

    @classmethod
    def of(cls, parameters: Columns) -> "InputScaling":
        if odd := [name for name, values in parameters.items() if values.dtype.kind == "c"]:
            raise InputError(f"The parameter '{odd[0]}' is complex. Sweep its two parts as parameters of their own.")
        texts = {name: np.unique(values).tolist() for name, values in parameters.items() if values.dtype.kind == "U"}
        ranges = {name: [float(v.min()), float(v.max())] for name, v in parameters.items() if name not in texts}
        return cls(ranges, texts)

    @property
    def names(self) -> list[str]:
        return [*self.ranges, *self.choices]

    @property
    def width(self) -> int:
        return len(self.ranges) + sum(map(len, self.choices.values()))

    def __call__(self, parameters: Columns) -> Tensor:
        columns = [(2 * parameters[name] - low - high) / (high - low or 1) for name, (low, high) in self.ranges.items()]
        for name, choices in self.choices.items():
            if len(unknown := np.setdiff1d(parameters[name], choices)):
                raise InputError(f"The model has not seen {name} = '{unknown[0]}'.{suggestion(unknown[0], choices)}")
            columns += [parameters[name] == choice for choice in choices]
        return torch.from_numpy(np.stack(columns, 1, dtype=np.float32))

    def beyond(self, parameters: Columns) -> dict[str, Array]:
        """For each number, which rows lie outside its range."""
        return {
            name: abs(2 * parameters[name] - low - high) > high - low + 1e-9 * (abs(low) + abs(high))
            for name, (low, high) in self.ranges.items()
        }


@dataclass(frozen=True)
class OutputScaling:
    """`kinds` holds each output's shape, and if it is complex or a share. `powers` add up to one."""

    kinds: dict[str, dict[str, Any]]
    centre: list[float]
    scale: list[float]
    powers: list[dict[str, Any]]

    @classmethod
    def of(cls, outputs: Columns) -> "OutputScaling":
        kinds = {
            name: {"shape": list(v.shape[1:]), "complex": v.dtype.kind == "c", "share": _is_share(name, v)}
            for name, v in outputs.items()
        }
        shares = {name: values for name, values in outputs.items() if kinds[name]["share"]}
        parts = [_flat(torch.tensor(values)) for values in outputs.values()]
        spreads = [float(part.var(0, correction=0).mean().sqrt()) for part in parts]
        # An output that is constant but for rounding is not blown up into a thing to learn.
        sizes = [max(float(part.abs().max()), float(name in shares)) for name, part in zip(outputs, parts, strict=True)]
        scale = [
            max(spread, 1e-4 * size) or 1.0
            for spread, size, part in zip(spreads, sizes, parts, strict=True)
            for _ in range(part.shape[1])
        ]
        powers = []
        for group in dict.fromkeys(filter(None, map(_power, shares))):
            names = [name if name in shares else "" for name in group]
            through, back, lost = (shares.get(name) for name in names)
            loss = lost if lost is not None else None if through is None or back is None else 1 - through - back
            powers.append({"names": names, "lossless": loss is not None and bool(abs(loss).max() < LOSSLESS_WITHIN)})
        return cls(kinds, torch.cat(parts, 1).mean(0).tolist(), scale, powers)

    @property
    def width(self) -> int:
        return len(self.centre)

    def places(self) -> dict[str, slice]:
        ends = np.cumsum([math.prod(kind["shape"]) * (1 + kind["complex"]) for kind in self.kinds.values()]).tolist()
        return {name: slice(start, end) for name, start, end in zip(self.kinds, [0, *ends], ends, strict=False)}

    def encode(self, values: dict[str, Tensor], lead: int = 1) -> Tensor:
        """Outputs that are left out stand at their mean. The first `lead` axes are rows."""
        parts, some = [], next(iter(values.values()))
        for name, place in self.places().items():
            if name in values:
                own = _flat(
                    values[name].to(torch.complex128) if self.kinds[name]["complex"] else values[name].real, lead
                )
                parts.append(((own - own.new_tensor(self.centre[place])) / self.scale[place.start]).float())
            else:
                parts.append(torch.zeros(*some.shape[:lead], place.stop - place.start, device=some.device))
        return torch.cat(parts, -1)

    def decode(self, vectors: Array) -> dict[str, Array]:
        values, found = vectors * np.array(self.scale) + self.centre, {}
        for name, place in self.places().items():
            own = values[..., place].copy().view(complex) if self.kinds[name]["complex"] else values[..., place]
            found[name] = own.reshape(*vectors.shape[:-1], *self.kinds[name]["shape"])
        return found

    def physical(self, values: dict[str, Array]) -> dict[str, Array]:
        """Shares of power lie in [0, 1], and add up to one, or to less where some may be absorbed."""
        values = {name: own.clip(0, 1) if self.is_share(name) else own for name, own in values.items()}
        for group in self.powers:
            through, back, lost = group["names"]
            if through in values and back in values:
                excess = values[through] + values[back] - 1
                shift = (excess if group["lossless"] else excess.clip(min=0)) / 2
                values[through], values[back] = values[through] - shift, values[back] - shift
                if lost in values:
                    values[lost] = (1 - values[through] - values[back]).clip(0, 1) * (not group["lossless"])
        return values

    def is_share(self, name: str) -> bool:
        return bool(self.kinds[name]["share"])


def _is_share(name: str, labels: Array) -> bool:
    """By its name, unless its labels are in percent, in dB or in some other unit."""
    is_named = name in ("transmitted_orders", "reflected_orders") or _power(name) is not None
    return is_named and labels.dtype.kind == "f" and bool(abs(labels - 0.5).max() < 0.5 + SHARE_WITHIN)


def _power(name: str) -> tuple[str, ...] | None:
    """The names of its group: transmitted, reflected and absorbed."""
    groups = (tuple(word + suffix for word in words) for words in POWERS for suffix in ("", "_x", "_y"))
    return next((group for group in groups if name in group), None)


def _flat(values: Tensor, lead: int = 1) -> Tensor:
    real = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values.double()
    return real.reshape(*values.shape[:lead], -1)
