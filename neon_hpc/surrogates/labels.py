"""Solved cases to learn from, and their split by design."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array, row_keys
from neon_hpc.errors import InputError, suggestion

# An array for each name. The first axis of each runs over the same rows.
Columns = Mapping[str, Array]

PARTS = ("train", "calibration", "test", "outside")


def row_count(columns: Columns) -> int:
    """Count the rows of one or more columns."""
    return len(next(iter(columns.values())))


def rows_of(columns: Columns, rows: Array | slice) -> dict[str, Array]:
    """Take the same rows, given as numbers, a mask or a slice, from every column."""
    return {name: values[rows] for name, values in columns.items()}


def stacked(parts: Sequence[Columns]) -> dict[str, Array]:
    """Put the rows of several tables under each other. The first table says which columns there are."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class Labels:
    """Solved cases, with one row for each: its `parameters`, and the `outputs` that the solver gave."""

    parameters: Columns
    outputs: Columns

    def __len__(self) -> int:
        return row_count(self.parameters)

    def __getitem__(self, rows: Array | slice) -> "Labels":
        return Labels(rows_of(self.parameters, rows), rows_of(self.outputs, rows))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        """Put the rows of labels with the same names under each other."""
        return cls(stacked([part.parameters for part in parts]), stacked([part.outputs for part in parts]))


def design_numbers(labels: Labels, conditions: Collection[str]) -> Array:
    """Give each row the number of its design. Rows that differ only in `conditions`, such as the wavelength, share it.

    Designs are numbered from zero in the order of their values, which `row_keys` does not keep. A seed's split is a
    permutation of these numbers, so another order would give other models.
    """
    names = sorted(labels.parameters.keys() - conditions) or sorted(labels.parameters)
    ranks = np.stack([np.unique(labels.parameters[name], return_inverse=True)[1] for name in names], 1)
    return np.unique(ranks, axis=0, return_inverse=True)[1].ravel()


@dataclass(frozen=True, kw_only=True)
class Split:
    """The rule that divides labels into the parts 'train', 'calibration', 'test' and 'outside'.

    Attributes:
        test: A share of the designs, or labels of its own.
        calibration: The same.
        outside: Ranges by parameter. A row is out of distribution if any of its parameters lies in its range.
        conditions: The parameters in which the rows of one design may differ.
    """

    test: float | Labels
    calibration: float | Labels
    outside: Mapping[str, tuple[float, float]]
    conditions: Collection[str]

    def __call__(self, labels: Labels, seed: int, designs: int | None = None) -> dict[str, Labels]:
        """Give the labels of each of `PARTS`. No design is in two of the first three.

        Args:
            labels: The labels to divide, beside those that are held out already.
            seed: The seed that deals the designs out.
            designs: How many to train on, if not all that are left. For one seed, fewer are the first of more.
        """
        held_out = {"calibration": self.calibration, "test": self.test}
        given = {part: source for part, source in held_out.items() if isinstance(source, Labels)}
        whole = Labels.joined([labels, *given.values()])
        design_of_row = design_numbers(whole, self.conditions)

        part_of_design = np.full(design_of_row.max() + 1, "train", "U12")
        start = len(labels)
        for part, source in given.items():
            part_of_design[design_of_row[start : start + len(source)]] = part
            start += len(source)
        # A condition that is out of distribution takes out its rows below, and leaves the rest of their designs.
        part_of_design[design_of_row[self._is_outside(whole, self.outside.keys() - self.conditions)]] = "outside"
        self._deal(part_of_design, seed, designs)

        part_of_row = np.where(self._is_outside(whole, self.outside.keys()), "outside", part_of_design[design_of_row])
        keys = row_keys(whole.parameters)
        is_held_out_too = np.isin(keys[: len(labels)], keys[len(labels) :])
        part_of_row[np.flatnonzero(is_held_out_too)] = "unused"  # of two labels for a case, the held-out one wins
        if "train" not in part_of_row:
            raise InputError("Every row is out of distribution.", ("out_of_distribution",))
        return {part: whole[np.flatnonzero(part_of_row == part)] for part in PARTS}

    def _deal(self, part_of_design: Array, seed: int, designs: int | None) -> None:
        """Move the shares for testing and calibration out of 'train', and all that is more than `designs`."""
        left = np.random.default_rng(seed).permutation(np.flatnonzero(part_of_design == "train"))
        available = len(left)
        for part, share in (("test", self.test), ("calibration", self.calibration)):
            if not isinstance(share, Labels):
                count = round(share * available)
                part_of_design[left[:count]] = part
                left = left[count:]
        needed = designs or 1
        if len(left) < needed:
            raise InputError(f"{len(left):,} designs are left to train on, and {needed:,} are needed.", ("designs",))
        if designs:
            part_of_design[left[designs:]] = "unused"

    def _is_outside(self, labels: Labels, names: Collection[str]) -> Array:
        is_outside = np.zeros(len(labels), bool)
        numeric = [name for name, values in labels.parameters.items() if values.dtype.kind in "if"]
        for name in names:
            if name not in numeric:
                cause = f"'{name}' is no numeric parameter.{suggestion(name, numeric)}"
                raise InputError(cause, ("out_of_distribution", name))
            low, high = self.outside[name]
            is_outside |= (low <= labels.parameters[name]) & (labels.parameters[name] <= high)
        return is_outside
