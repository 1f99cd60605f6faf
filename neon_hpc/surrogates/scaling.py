"""Parameters and outputs as the vectors that networks take and give. All of it is plain data, kept with a model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.surrogates.labels import Columns

# The names of outputs that add up to one: the transmitted, the reflected and the absorbed power.
BALANCES = tuple(
    tuple(word + suffix for word in words)
    for words in (("transmittance", "reflectance", "absorptance"), ("transmission", "reflection", "absorption"))
    for suffix in ("", "_x", "_y")
)
LOSSLESS_WITHIN = 1e-4
SHARE_WITHIN = 0.05  # by how much the labels of a share of power may leave [0, 1]
LEAST_SCALE = 1e-4  # of an output's size, so that its rounding errors are not blown up into a thing to learn
RANGE_SLACK = 1e-9  # relative, for rounding at the ends of a range


class OutputKind(TypedDict):
    """The `shape` of one case's output, and whether it is `complex`, or a `share` of the incident power."""

    shape: list[int]
    complex: bool
    share: bool


class PowerBalance(TypedDict):
    """The `names` of one of `BALANCES`, with '' for each that is not learned, and whether the labels are `lossless`."""

    names: list[str]
    lossless: bool


@dataclass(frozen=True)
class InputScaling:
    """The map from parameters to a network's features.

    Attributes:
        ranges: The lowest and the highest value of each number that the model learned. They become −1 and 1.
        choices: The values of each parameter that is text. Each value has a feature of its own, which is 0 or 1.
    """

    ranges: dict[str, list[float]]
    choices: dict[str, list[str]]

    @classmethod
    def of(cls, parameters: Columns) -> "InputScaling":
        """Make the scaling that just covers these parameters. Complex ones are refused."""
        ranges = {}
        choices = {}
        for name, values in parameters.items():
            if values.dtype.kind == "c":
                raise InputError(f"The parameter '{name}' is complex. Sweep its two parts as parameters of their own.")
            if values.dtype.kind == "U":
                choices[name] = np.unique(values).tolist()
            else:
                ranges[name] = [float(values.min()), float(values.max())]
        return cls(ranges, choices)

    @property
    def names(self) -> list[str]:
        """The parameters, in the order of their features."""
        return [*self.ranges, *self.choices]

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.ranges) + sum(map(len, self.choices.values()))

    def __call__(self, parameters: Columns) -> Tensor:
        """Give the features over (row, feature), in single precision. Text that was never seen is refused."""
        columns = [(2 * parameters[name] - low - high) / (high - low or 1) for name, (low, high) in self.ranges.items()]
        for name, choices in self.choices.items():
            unknown = np.setdiff1d(parameters[name], choices)
            if len(unknown):
                raise InputError(f"The model has not seen {name} = '{unknown[0]}'.{suggestion(unknown[0], choices)}")
            columns += [parameters[name] == choice for choice in choices]
        return torch.from_numpy(np.stack(columns, 1, dtype=np.float32))

    def beyond(self, parameters: Columns) -> dict[str, Array]:
        """Tell, for each numeric parameter, which rows lie outside its range."""
        return {
            name: abs(2 * parameters[name] - low - high) > high - low + RANGE_SLACK * (abs(low) + abs(high))
            for name, (low, high) in self.ranges.items()
        }


@dataclass(frozen=True)
class OutputScaling:
    """The map between outputs and a network's vector of real numbers, whose entries are (value − centre) / scale.

    Attributes:
        kinds: Each output's kind, in the order in which they lie in the vector. A complex value takes two entries.
        centre: The labels' mean, for each entry.
        scale: The labels' standard deviation, for each entry. All entries of one output share it.
        powers: The sets of outputs that add up to one.
    """

    kinds: dict[str, OutputKind]
    centre: list[float]
    scale: list[float]
    powers: list[PowerBalance]

    @classmethod
    def of(cls, outputs: Columns) -> "OutputScaling":
        """Make the scaling under which these labels have a mean of zero and a spread of one."""
        kinds = {name: _kind_of(name, labels) for name, labels in outputs.items()}
        entries = {name: _real_entries(torch.tensor(labels)) for name, labels in outputs.items()}
        centre = torch.cat(list(entries.values()), 1).mean(0).tolist()
        scale = []
        for name, part in entries.items():
            spread = float(part.var(0, correction=0).mean().sqrt())
            size = max(float(part.abs().max()), 1.0 if kinds[name]["share"] else 0.0)
            scale += [max(spread, LEAST_SCALE * size) or 1.0] * part.shape[1]
        shares = {name: labels for name, labels in outputs.items() if kinds[name]["share"]}
        balances = dict.fromkeys(names for share in shares for names in BALANCES if share in names)
        return cls(kinds, centre, scale, [_power_balance(names, shares) for names in balances])

    @property
    def width(self) -> int:
        """The length of the vector."""
        return len(self.centre)

    def places(self) -> dict[str, slice]:
        """Give the entries of the vector that each output takes."""
        places = {}
        start = 0
        for name, kind in self.kinds.items():
            end = start + math.prod(kind["shape"]) * (2 if kind["complex"] else 1)
            places[name] = slice(start, end)
            start = end
        return places

    def name_of_each_entry(self) -> list[str]:
        """Give, for each entry of the vector, the output that it belongs to."""
        return [name for name, place in self.places().items() for _ in range(place.start, place.stop)]

    def encode(self, values: Mapping[str, Tensor], lead: int = 1) -> Tensor:
        """Give the vectors of outputs whose first `lead` axes are rows. Outputs that are left out are at their mean."""
        some = next(iter(values.values()))
        parts = []
        for name, place in self.places().items():
            if name in values:
                typed = values[name].to(torch.complex128) if self.kinds[name]["complex"] else values[name].real
                entries = _real_entries(typed, lead)
                parts.append(((entries - entries.new_tensor(self.centre[place])) / self.scale[place.start]).float())
            else:
                parts.append(torch.zeros(*some.shape[:lead], place.stop - place.start, device=some.device))
        return torch.cat(parts, -1)

    def encode_columns(self, outputs: Columns, device: torch.device | None = None) -> Tensor:
        """Give the vectors of rows of labels, over (row, entry). Columns that are not learned are ignored."""
        return self.encode({name: torch.tensor(outputs[name], device=device) for name in self.kinds if name in outputs})

    def decode(self, vectors: Array) -> dict[str, Array]:
        """Give the outputs of vectors that lie along the last axis, with no regard for their physical bounds."""
        unscaled = vectors * np.array(self.scale) + self.centre
        outputs = {}
        for name, place in self.places().items():
            entries = unscaled[..., place]
            if self.kinds[name]["complex"]:
                entries = entries.copy().view(complex)
            outputs[name] = entries.reshape(*vectors.shape[:-1], *self.kinds[name]["shape"])
        return outputs

    def physical(self, values: Columns) -> dict[str, Array]:
        """Bring shares of power into [0, 1], and make them add up to one, or to less where some may be absorbed."""
        bounded = {name: value.clip(0, 1) if self.is_share(name) else value for name, value in values.items()}
        for balance in self.powers:
            through, back, lost = balance["names"]
            if through not in bounded or back not in bounded:
                continue
            excess = bounded[through] + bounded[back] - 1
            shift = (excess if balance["lossless"] else excess.clip(min=0)) / 2
            bounded[through] = bounded[through] - shift
            bounded[back] = bounded[back] - shift
            if lost in bounded:
                rest = (1 - bounded[through] - bounded[back]).clip(0, 1)
                bounded[lost] = np.zeros_like(rest) if balance["lossless"] else rest
        return bounded

    def is_share(self, name: str) -> bool:
        """Tell whether an output is a share of the incident power, and so lies in [0, 1]."""
        return self.kinds[name]["share"]


def _kind_of(name: str, labels: Array) -> OutputKind:
    """An output is a share of power by its name, unless its labels are in percent, in dB or in some other unit."""
    is_named = name in ("transmitted_orders", "reflected_orders") or any(name in names for names in BALANCES)
    is_share = is_named and labels.dtype.kind == "f" and bool(abs(labels - 0.5).max() < 0.5 + SHARE_WITHIN)
    return {"shape": list(labels.shape[1:]), "complex": labels.dtype.kind == "c", "share": is_share}


def _power_balance(names: tuple[str, ...], shares: Columns) -> PowerBalance:
    through, back, lost = (shares.get(name) for name in names)
    if lost is None and through is not None and back is not None:
        lost = 1 - through - back
    is_lossless = lost is not None and bool(abs(lost).max() < LOSSLESS_WITHIN)
    return {"names": [name if name in shares else "" for name in names], "lossless": is_lossless}


def _real_entries(values: Tensor, lead: int = 1) -> Tensor:
    """Flatten all but the first `lead` axes, with each real part followed by its imaginary part."""
    real = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values.double()
    return real.reshape(*values.shape[:lead], -1)
