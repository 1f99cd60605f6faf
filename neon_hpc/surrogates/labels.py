"""Solved cases to learn from, and their split by design."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion

Columns = Mapping[str, Array]


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def rows_of(columns: Columns, rows: Array | slice) -> dict[str, Array]:
    return {name: values[rows] for name, values in columns.items()}


def stacked(parts: Sequence[Columns]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class Labels:
    """One row for each case."""

    parameters: Columns
    outputs: Columns

    def __len__(self) -> int:
        return row_count(self.parameters)

    def __getitem__(self, rows: Array) -> "Labels":
        return Labels(rows_of(self.parameters, rows), rows_of(self.outputs, rows))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        return cls(stacked([part.parameters for part in parts]), stacked([part.outputs for part in parts]))


def design_numbers(labels: Labels, conditions: Collection[str]) -> Array:
    """Rows that differ only in their `conditions`, such as the wavelength, are one design."""
    names = sorted(labels.parameters.keys() - conditions) or sorted(labels.parameters)
    codes = np.stack([np.unique(labels.parameters[name], return_inverse=True)[1] for name in names], 1)
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()


@dataclass(frozen=True, kw_only=True)
class Split:
    """`test` and `calibration` are shares of the designs, or labels of their own.

    A row is out of distribution if any of its parameters lies in one of the ranges under `outside`.
    """

    test: float | Labels
    calibration: float | Labels
    outside: Mapping[str, tuple[float, float]]
    conditions: Collection[str]

    def __call__(self, labels: Labels, seed: int, designs: int | None = None) -> dict[str, Labels]:
        """No design is in two of the first three parts. For one seed, fewer `designs` are the first of more."""
        given = {key: own for key in ("calibration", "test") if isinstance(own := getattr(self, key), Labels)}
        whole = Labels.joined([labels, *given.values()])
        design = design_numbers(whole, self.conditions)
        part = np.full(design.max() + 1, "train", "U12")
        ends = np.cumsum([len(labels), *map(len, given.values())])
        for key, start, end in zip(given, ends, ends[1:], strict=False):
            part[design[start:end]] = key
        part[design[self._is_outside(whole, self.outside.keys() - self.conditions)]] = "outside"
        left = np.random.default_rng(seed).permutation(np.flatnonzero(part == "train"))
        shares = {
            key: round(own * len(left))
            for key in ("test", "calibration")
            if not isinstance(own := getattr(self, key), Labels)
        }
        for key, count in shares.items():
            part[left[:count]], left = key, left[count:]
        if len(left) < (designs or 1):
            raise InputError(
                f"{len(left):,} designs are left to train on, and {designs or 1:,} are needed.", ("designs",)
            )
        part[left[designs or len(left) :]] = "unused"
        of_row = np.where(self._is_outside(whole, self.outside.keys()), "outside", part[design])
        case = design_numbers(whole, ())
        of_row[: len(labels)][np.isin(case[: len(labels)], case[len(labels) :])] = "unused"  # held-out labels win
        if "train" not in of_row:
            raise InputError("Every row is out of distribution.", ("out_of_distribution",))
        return {key: whole[np.flatnonzero(of_row == key)] for key in ("train", "calibration", "test", "outside")}

    def _is_outside(self, labels: Labels, names: Collection[str]) -> Array:
        found = np.zeros(len(labels), bool)
        numeric = [name for name, values in labels.parameters.items() if values.dtype.kind in "if"]
        for name in names:
            if name not in numeric:
                cause = f"'{name}' is no numeric parameter.{suggestion(name, numeric)}"
                raise InputError(cause, ("out_of_distribution", name))
            low, high = self.outside[name]
            found |= (low <= labels.parameters[name]) & (labels.parameters[name] <= high)
        return found
