"""Predictions from a trained surrogate, with no Ray."""

import csv
import os
import re
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from neon_hpc.arrays import Array, Values
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.surrogate.loading import load_surrogate
from neon_hpc.surrogates.field import FieldModel
from neon_hpc.surrogates.labels import Columns
from neon_hpc.surrogates.surrogate import Prediction, Surrogate, designs_needed
from neon_hpc.text.spreadsheets import as_text, flat_columns
from neon_hpc.text.tables import TextFile

if TYPE_CHECKING:
    from neon_hpc.store.group import Group

BUNDLED = Path(__file__).parents[1] / "surrogates" / "slab.safetensors"
# The Neon study's names for the bundled model's outputs.
STUDY_NAMES = {"transmittance": "transmission", "reflectance": "reflection", "peak_intensity": "intensity"}


class RangeWarning(UserWarning):
    """A prediction for parameters beyond those that the model learned."""


class Neon:
    """A trained surrogate, which predicts a solver's outputs without solving. Get one from `from_pretrained`.

        model = Neon.from_pretrained()
        model.predict(thickness=0.30, epsilon_real=2.25, wavelength=0.80)["transmission"]

    Parameters and outputs have the units of the labels that the model learned from. For the built-in solvers, lengths
    are in µm, angles in degrees, and powers are shares of the incident power.

    Args:
        surrogate: The trained ensemble.
        names: Other names under which to give some of its outputs.

    Attributes:
        parameters: The keywords that `predict` takes.
        ranges: The lowest and the highest value that the model learned, for each parameter that is a number.
        choices: The values that it learned, for each parameter that is text.
    """

    def __init__(self, surrogate: Surrogate, names: Mapping[str, str] | None = None) -> None:
        self._surrogate = surrogate
        self._names = names or {}
        inputs = surrogate.model.recipe.inputs
        self.parameters = inputs.names
        self.ranges = inputs.ranges
        self.choices = inputs.choices

    @classmethod
    def from_pretrained(cls, source: str | Path | None = None, stage: str | None = None, **case: str | int) -> "Neon":
        """Load the bundled model, a model's file, or a model of a store's stage.

        The bundled model is of a dielectric slab in vacuum at normal incidence. It takes `thickness` (0.1 to 0.5 µm),
        `epsilon_real` (1.5 to 6) and `wavelength` (0.7 to 1 µm). It gives `transmission` and `reflection`, which are
        shares of the power, and `intensity`, the peak of |E|² for an incident amplitude of one.

        Args:
            source: A store's folder or a model's file. Without it, the bundled model is loaded.
            stage: The store's stage of the kind surrogate or active_learning, if it has several.
            **case: Which of the stage's models, by its dimensions, as in model='field' or seed=2. Along the others it
                is the first, but on the most designs and after the last round.

        Returns:
            The model, on the CPU.

        Raises:
            InputError: If there is no such model, it is not yet trained, or its file is damaged.
        """
        if source and os.path.isdir(source):
            return cls(load_surrogate(_model_in_store(source, stage, case)))
        if stage or case:
            raise InputError(f"A stage, model or seed is chosen from a store, and {source or 'none'} is not one.")
        if source is None:
            return cls(load_surrogate(BUNDLED), STUDY_NAMES)
        return cls(load_surrogate(source))

    def predict(self, interval: float | None = None, /, **parameters: ArrayLike) -> Values:
        """Predict every output that the model learned.

        Args:
            interval: The share of true values that intervals should hold, such as 0.9. It may be given as a keyword
                too, unless the model has a parameter of that name.
            **parameters: A number, text or array for each of `parameters`. Arrays broadcast together.

        Returns:
            Each output by its name: a number, or an array with the parameters' shape and then the output's own. With
            an `interval` there are also NAME_low and NAME_high or, for a complex output, NAME_radius.

        Raises:
            InputError: If a parameter is missing, unknown or not finite, or is text that the model has not seen.

        Warns:
            RangeWarning: If a value lies outside `ranges`, where the intervals do not hold.
            UserWarning: If the model was calibrated on too few designs for the `interval`, which is then left out.
        """
        level: object = interval
        if "interval" in parameters and "interval" not in self.parameters:
            level = parameters.pop("interval")
        columns, shape = self._columns(parameters)
        self._warn_beyond_ranges(columns)
        predicted = self._surrogate.predict(columns)
        results = {self._names.get(name, name): values for name, values in predicted.mean.items()}
        if level is not None:
            results |= self._intervals(predicted, level)
        shaped = {name: values.reshape(shape + values.shape[1:]) for name, values in results.items()}
        return {name: values if values.ndim else values.item() for name, values in shaped.items()}

    def field(self, x: ArrayLike, y: ArrayLike, /, **parameters: ArrayLike) -> Array:
        """Predict the field itself. The model must be one of the kind 'field', as the bundled one is.

        Args:
            x: One place or a list of them along the period, in µm.
            y: The same along the direction of the light. They may lie outside the structure.
            **parameters: One value for each of `parameters`.

        Returns:
            The complex Ez or Hz over (y, x), for an incident wave with amplitude one and phase zero at the origin.

        Raises:
            InputError: If the model is of another kind, or the parameters are not those of one case.
        """
        columns, shape = self._columns(parameters)
        self._warn_beyond_ranges(columns)
        if shape or not isinstance(self._surrogate.model, FieldModel):
            raise InputError("A field needs the model 'field', and one value of each parameter.")
        return self._surrogate.model.field(columns, np.atleast_1d(x), np.atleast_1d(y))

    def _intervals(self, predicted: Prediction, level: object) -> dict[str, Array]:
        if not isinstance(level, float | np.floating) or not 0 < level < 1:
            raise InputError(f"An interval is a share between 0 and 1, such as 0.9; got {level}.")
        radii = self._surrogate.radii(predicted, float(level))
        if not radii:
            warnings.warn(
                f"There is no {level:.0%} interval: that needs {designs_needed(float(level))} designs to calibrate on, "
                f"and this model had {self._surrogate.calibration_designs}.",
                stacklevel=3,
            )
            return {}
        intervals = {}
        for name, radius in radii.items():
            mean = predicted.mean[name]
            shown = self._names.get(name, name)
            if np.iscomplexobj(mean):
                intervals[f"{shown}_radius"] = radius
            else:
                bounds = (0, 1) if self._surrogate.model.recipe.outputs.is_share(name) else (-np.inf, np.inf)
                intervals[f"{shown}_low"] = (mean - radius).clip(*bounds)
                intervals[f"{shown}_high"] = (mean + radius).clip(*bounds)
        return intervals

    def _columns(self, given: Mapping[str, ArrayLike]) -> tuple[Columns, tuple[int, ...]]:
        """Check a caller's parameters, and give them as flat columns with the shape that they broadcast to."""
        self._check_names(given)
        arrays = {name: _numbers(name, given[name]) for name in self.ranges}
        arrays |= {name: np.asarray(given[name], str) for name in self.choices}
        try:
            shaped = np.broadcast_arrays(*arrays.values())
        except ValueError:
            shapes = [array.shape for array in arrays.values()]
            raise InputError(f"The parameters' shapes do not fit together: {shapes}.") from None
        return {name: array.flatten() for name, array in zip(arrays, shaped, strict=True)}, shaped[0].shape

    def _check_names(self, given: Collection[str]) -> None:
        if unknown := [name for name in given if name not in self.parameters]:
            raise InputError(f"The model has no parameter '{unknown[0]}'.{suggestion(unknown[0], self.parameters)}")
        if missing := [name for name in self.parameters if name not in given]:
            raise InputError(f"The model needs {', '.join(missing)} too.")

    def _warn_beyond_ranges(self, columns: Columns) -> None:
        for name, is_beyond in self._surrogate.model.recipe.inputs.beyond(columns).items():
            if is_beyond.any():
                low, high = self.ranges[name]
                example = columns[name][is_beyond][0]
                warnings.warn(
                    f"{is_beyond.sum():,} of {len(is_beyond):,} values of {name}, such as {example:g}, lie "
                    f"outside the {low:g} to {high:g} that the model learned. Its intervals do not hold there.",
                    RangeWarning,
                    stacklevel=3,
                )


def _numbers(name: str, given: ArrayLike) -> Array:
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"{name} must hold real, finite numbers; got {str(given)[:60]}.")
    return values * 1.0  # whole numbers become floats, and floats keep their precision


def _model_in_store(store: str | Path, stage: str | None, chosen: Mapping[str, str | int]) -> Path:
    from neon_hpc.stages.surrogate.stored import last_round, model_file

    group = _stage_of_models(store, stage)
    name = group.record["stage"]
    axes = {key: column.values.tolist() for key, column in group.cases.columns.items()}
    for key, value in chosen.items():
        if value not in axes.get(key, ()):
            raise InputError(f"'{name}' has no {key} {value!r}.{suggestion(value, map(str, axes.get(key, ())))}")
    case = {key: max(values) if key == "designs" else values[0] for key, values in axes.items()}
    case.update(chosen)
    if "round" not in chosen:
        case = last_round(group, case)
    path = group.file(model_file(case))
    if not path.exists():
        raise InputError(f"'{name}' has not yet trained {case}.")
    return path


def _stage_of_models(store: str | Path, stage: str | None) -> "Group":
    """Find the named stage among those of a store that train surrogates, or else the only such stage."""
    from neon_hpc.stages.base import kind_provides
    from neon_hpc.store.root import Store

    root = Store(store)

    def models_of(name: str) -> "Group | None":
        group = root.stage(name)
        return group if group and kind_provides(group.kind, "surrogate") else None

    names = root.attributes["stages"]
    # Asking what a kind provides imports it, which a named stage spares the others.
    if stage and stage in names and (named := models_of(stage)):
        return named
    candidates = {name: models_of(name) for name in names}
    groups = {name: group for name, group in candidates.items() if group}
    if stage:
        raise InputError(f"{store} has no surrogate stage {stage!r}.{suggestion(stage, groups)}")
    if len(groups) != 1:
        raise InputError(f"{store} has no surrogate stage, or several.{suggestion('', groups)}")
    return next(iter(groups.values()))


def predict_table(model: Neon, source: str | Path, output: str | Path, interval: float | None = 0.9) -> int:
    """Write a table's rows again with predictions beside them.

    Args:
        model: What predicts.
        source: A table in a text file, with a column for each of the model's parameters.
        output: The CSV file to write. A column that has a prediction's name is kept in it as NAME_given.
        interval: The level of the intervals that are written too, or None for none.

    Returns:
        The number of rows.
    """
    from neon_hpc.store.outputs import writing_output

    table = TextFile(source).table(model.parameters)
    places = {name: table.require(name) for name in model.parameters}
    parameters = {
        name: table.values(place) if name in model.choices else table.numbers(place) for name, place in places.items()
    }
    added = {name: values.tolist() for name, values in flat_columns(model.predict(interval, **parameters)).items()}
    headings: list[str] = []
    for heading in table.headings:
        headings.append(_unused_name(heading.text, [*added, *headings]))
    kept = [[_as_cell(cell, table.separator) for cell in column] for column in table.columns]
    with writing_output(Path(output)) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_cell, [*headings, *added]))
        writer.writerows(zip(*kept, *added.values(), strict=True))
    return len(table.lines)


def _unused_name(heading: str, used: Collection[str]) -> str:
    while heading and heading in used:
        heading += "_given"
    return heading


def _as_cell(text: str, separator: str = ",") -> str:
    """Give a number with a decimal point in place of its comma, or text that no spreadsheet takes for a formula."""
    if "," not in text:
        return as_text(text)
    may_be_thousands = separator != ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text)
    is_decimal = re.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?\s*\w{0,2}", text)
    return text.replace(",", ".") if is_decimal and not may_be_thousands else as_text(text)
