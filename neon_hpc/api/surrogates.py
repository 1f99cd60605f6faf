"""Predictions from a trained surrogate, with no Ray."""

import csv
import os
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.surrogates.field import FieldModel
from neon_hpc.surrogates.surrogate import Surrogate, designs_needed
from neon_hpc.text.files import Folder
from neon_hpc.text.spreadsheets import as_text, flat_columns
from neon_hpc.text.tables import TextFile

BUNDLED = Path(__file__).parents[1] / "surrogates" / "slab.safetensors"
# The Neon study's names for the bundled model's outputs.
STUDY_NAMES = {"transmittance": "transmission", "reflectance": "reflection", "peak_intensity": "intensity"}


class RangeWarning(UserWarning):
    """A prediction for parameters beyond those that the model learned."""


def _rebuild(problem: dict[str, Any], folder: Folder, case: dict[str, Any]) -> Any:
    from neon_hpc.config.templates import stored_template

    return stored_template(problem, folder, case)


class Neon:
    """`parameters` are the keywords that `predict` takes, and `ranges` the values that it learned."""

    def __init__(self, surrogate: Surrogate, names: dict[str, str] | None = None) -> None:
        self._surrogate, self._names, inputs = surrogate, names or {}, surrogate.model.recipe.inputs
        self.parameters, self.ranges, self.choices = inputs.names, inputs.ranges, inputs.choices

    @classmethod
    def from_pretrained(cls, source: str | Path | None = None, stage: str | None = None, **case: Any) -> "Neon":
        """The bundled model of a dielectric slab, a model's file, or a store's stage.

        Keywords such as `model` and `seed` choose along the stage's dimensions; else it is the first of each, on the
        most designs and after the last round.
        """
        if (stage or case) and not (source and os.path.isdir(source)):
            raise InputError(f"A stage, model or seed is chosen from a store, and {source or 'none'} is not one.")
        if source is None:
            return cls(Surrogate.load(BUNDLED, _rebuild), STUDY_NAMES)
        return cls(Surrogate.load(_stage_file(source, stage, case) if os.path.isdir(source) else source, _rebuild))

    def predict(self, interval: float | None = None, /, **parameters: Any) -> dict[str, Any]:
        """Numbers, or arrays with the shape that the parameters broadcast to.

        With an `interval` such as 0.9, also NAME_low and NAME_high; for a complex output, NAME_radius.
        """
        interval = parameters.pop("interval") if "interval" in parameters.keys() - self.parameters else interval
        columns, shape = self._columns(parameters)
        predicted = self._surrogate.predict(columns)
        found = {self._names.get(name, name): values for name, values in predicted.mean.items()}
        for name, radius in self._radii(predicted, interval).items():
            own, mean = self._names.get(name, name), predicted.mean[name]
            ends = (0, 1) if self._surrogate.model.recipe.outputs.is_share(name) else (-np.inf, np.inf)
            if np.iscomplexobj(mean):
                found[f"{own}_radius"] = radius
            else:
                found |= {f"{own}_low": (mean - radius).clip(*ends), f"{own}_high": (mean + radius).clip(*ends)}
        shaped = {name: values.reshape(shape + values.shape[1:]) for name, values in found.items()}
        return {name: values if values.ndim else values.item() for name, values in shaped.items()}

    def field(self, x: Any, y: Any, /, **parameters: Any) -> Array:
        """Of the model `field`, over (y, x), for one value of each parameter."""
        columns, shape = self._columns(parameters)
        if shape or not isinstance(self._surrogate.model, FieldModel):
            raise InputError("A field needs the model 'field', and one value of each parameter.")
        return self._surrogate.model.field(columns, np.atleast_1d(x), np.atleast_1d(y))

    def _radii(self, predicted: Any, level: float | None) -> dict[str, Array]:
        if level is not None and not 0 < level < 1:
            raise InputError(f"An interval is a share between 0 and 1, such as 0.9; got {level}.")
        if level is None or (radii := self._surrogate.radii(predicted, level)):
            return {} if level is None else radii or {}
        warnings.warn(
            f"There is no {level:.0%} interval: that needs {designs_needed(level)} designs to calibrate on, "
            f"and this model had {self._surrogate.calibration_designs}.",
            stacklevel=3,
        )
        return {}

    def _columns(self, given: dict[str, Any]) -> tuple[dict[str, Array], tuple[int, ...]]:
        for name in given.keys() - self.parameters:
            raise InputError(f"The model has no parameter '{name}'.{suggestion(name, self.parameters)}")
        if missing := [name for name in self.parameters if name not in given]:
            raise InputError(f"The model needs {', '.join(missing)} too.")
        arrays = {name: np.asarray(given[name], str if name in self.choices else None) for name in self.parameters}
        for name in self.ranges:
            if arrays[name].dtype.kind not in "iuf" or not np.isfinite(arrays[name]).all():
                raise InputError(f"{name} must hold real, finite numbers; got {str(given[name])[:60]}.")
        try:
            shaped = np.broadcast_arrays(*arrays.values())
        except ValueError:
            raise InputError(
                f"The parameters' shapes do not fit together: {[own.shape for own in arrays.values()]}."
            ) from None
        columns = {
            name: own.ravel() if name in self.choices else own.ravel() * 1.0
            for name, own in zip(arrays, shaped, strict=True)
        }
        for name, is_beyond in self._surrogate.model.recipe.inputs.beyond(columns).items():
            if is_beyond.any():
                low, high = self.ranges[name]
                warnings.warn(
                    f"{is_beyond.sum():,} of {len(is_beyond):,} values of {name}, "
                    f"such as {columns[name][is_beyond][0]:g}, lie "
                    f"outside the {low:g} to {high:g} that the model learned. Its intervals do not hold there.",
                    RangeWarning,
                    stacklevel=3,
                )
        return columns, shaped[0].shape


def _stage_file(store: str | Path, stage: str | None, chosen: dict[str, Any]) -> Path:
    from neon_hpc.stages.surrogate.stored import last_round, model_file
    from neon_hpc.store.root import Store

    root = Store(store)
    groups = {
        name: own for name in root.attributes["stages"] if (own := root.stage(name)) and "test_error" in own.variables
    }
    if (name := stage or (next(iter(groups)) if len(groups) == 1 else "")) not in groups:
        raise InputError(
            f"{store} has no surrogate stage{f' {stage!r}' if stage else ', or several'}.{suggestion(name, groups)}"
        )
    axes = {key: column.values.tolist() for key, column in groups[name].cases.columns.items()}
    case = {key: max(values) if key == "designs" else values[0] for key, values in axes.items()}
    for key, value in chosen.items():
        if value not in axes.get(key, ()):
            raise InputError(f"'{name}' has no {key} {value!r}.{suggestion(value, map(str, axes.get(key, ())))}")
    case = case | chosen if "round" in chosen else last_round(groups[name], case | chosen)
    if not (path := groups[name].file(model_file(case))).exists():
        raise InputError(f"'{name}' has not yet trained {case}.")
    return path


def predict_table(model: Neon, source: str | Path, output: str | Path, interval: float | None = 0.9) -> int:
    """Write a table's rows again with predictions beside them. Gives their number.

    A column that has a prediction's name is kept, as NAME_given.
    """
    from neon_hpc.store.outputs import writing_output

    table = TextFile(source).table(model.parameters)
    places = {name: table.require(name) for name in model.parameters}
    parameters = {
        name: table.values(place) if name in model.choices else table.numbers(place) for name, place in places.items()
    }
    added = {name: own.tolist() for name, own in flat_columns(model.predict(interval, **parameters)).items()}
    headings: list[str] = []
    for name in (own.text for own in table.headings):
        while name in (*added, *headings) and name:
            name += "_given"  # noqa: PLW2901
        headings.append(name)
    kept = [[_as_cell(cell, table.separator) for cell in column] for column in table.columns]
    with writing_output(Path(output)) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([map(_as_cell, [*headings, *added]), *zip(*kept, *added.values(), strict=True)])
    return len(table.lines)


def _as_cell(text: str, separator: str = ",") -> str:
    """A number with a decimal point, or text that no spreadsheet takes for a formula."""
    if "," not in text:
        return as_text(text)
    may_be_thousands = separator != ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text)
    if re.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?\s*\w{0,2}", text) and not may_be_thousands:
        return text.replace(",", ".")
    return as_text(text)
