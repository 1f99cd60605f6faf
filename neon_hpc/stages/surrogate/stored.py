"""Labels and trained models, as stages keep them."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import TypedDict

import numpy as np

from neon_hpc.arrays import Array, Values
from neon_hpc.errors import InputError
from neon_hpc.stages.stored_elements import StoredOutputs
from neon_hpc.store.cases import is_digest
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, MAX_BYTES_AT_ONCE
from neon_hpc.surrogates.centreline import centreline
from neon_hpc.surrogates.coarse import SolverTemplate
from neon_hpc.surrogates.labels import Columns, Labels

LEARNED = "learned"  # the attribute of a group of models that holds a `Learned`


class Learned(TypedDict):
    """The `parameters` that a stage's models take, and the type of each of their `outputs` that is a single number."""

    parameters: list[str]
    outputs: dict[str, str]


def learned(parameters: Iterable[str], outputs: Columns) -> Learned:
    """Describe models by the names of their parameters and by some rows of their outputs."""
    types = {
        name: "complex128" if np.iscomplexobj(rows) else "float64" for name, rows in outputs.items() if rows.ndim == 1
    }
    return {"parameters": sorted(parameters), "outputs": types}


def model_file(case: Values) -> str:
    """Give the name of a case's model among its group's files, whatever the order of the case's dimensions."""
    return "-".join(f"{key}={case[key]}" for key in sorted(case)).replace(" ", "_") + ".safetensors"


def checkpoint_file(case: Values) -> str:
    """Give the name of the file from which a case's unfinished training goes on."""
    return f"checkpoint-{model_file(case)}"


def training_files(case: Values) -> list[str]:
    """Give the names of all the files that may belong to a case."""
    return [model_file(case), checkpoint_file(case)]


def model_files(group: Group, numbers: Array) -> dict[int, list[str]]:
    """Give the file that each of these trained cases must have, as `Stage.files_needed` does."""
    return {number: [model_file(group.cases.one(number))] for number in numbers.tolist()}


def last_round(group: Group, case: Values) -> Values:
    """Give the latest round of a chain of active learning that has a model. Other stages' cases stay as they are."""
    if "round" in group.sizes:
        for number in reversed(group.cases.columns["round"].values.tolist()):
            trained = case | {"round": number}
            if group.file(model_file(trained)).exists():
                return trained
    return dict(case)


def labels_identity(inputs: Mapping[str, Group], outputs: list[str], template: SolverTemplate | None) -> dict[str, str]:
    """Count each input by the labels that are read from it, so that a further output of its problem changes nothing."""
    identity = {}
    for key, group in inputs.items():
        sources = map(_outputs_of(group).source_of, _label_names(group, outputs, template))
        identity[f"input {key}"] = group.content_digest(set(sources))
    return identity


def read_labels(
    inputs: Mapping[str, Group], outputs: list[str], template: SolverTemplate | None, may_have_failed: Collection[str]
) -> dict[str, Labels]:
    """Read the done cases of each input, in an order that their content alone decides, as their digest does.

    Args:
        inputs: The groups to read.
        outputs: The outputs that are learned.
        template: The problem, whose field along the centreline is read too where a group has it.
        may_have_failed: The keys of the inputs in which a case that gave no number for some output is left out, as a
            failed one is. In the others it is refused.
    """
    return {
        key: _labels_of(group, outputs, template, allow_failed=key in may_have_failed) for key, group in inputs.items()
    }


def _labels_of(group: Group, outputs: list[str], template: SolverTemplate | None, *, allow_failed: bool) -> Labels:
    stage = group.record["stage"]
    _check_outputs(group, outputs)
    done = np.flatnonzero(group.status() == DONE)
    parameters = {name: values for name, values in sorted(group.cases.take(done).items()) if not is_digest(name)}
    if not parameters or not len(done):
        raise InputError(f"'{stage}' has no parameters, or no case that is done.", ("data",))
    labels = Labels(parameters, {name: _read(group, name, done) for name in _label_names(group, outputs, template)})
    for name in outputs:
        is_whole = np.isfinite(labels.outputs[name]).reshape(len(labels), -1).all(1)
        if not is_whole.all() and not (allow_failed and is_whole.any()):
            raise InputError(
                f"'{name}' of '{stage}' is not a number in {(~is_whole).sum():,} cases. "
                "To learn from the others, set allow_failed on that input.",
                ("outputs",),
            )
        labels = labels[is_whole]
    return labels[np.lexsort([values.real for values in labels.parameters.values()])]


def _outputs_of(group: Group) -> StoredOutputs:
    return StoredOutputs(group.variables, group.coordinates)


def _read(group: Group, name: str, numbers: Array) -> Array:
    """Read an output a block of cases at a time, since an element's whole array may not fit the memory."""
    stored = _outputs_of(group)
    array = group.arrays[stored.source_of(name)]
    blocks = np.array_split(numbers, math.ceil(len(numbers) * array.variable.case_bytes / MAX_BYTES_AT_ONCE))
    return np.concatenate([stored.rows_of(name, array.read(block)) for block in blocks])


def _check_outputs(group: Group, outputs: list[str]) -> None:
    stored = _outputs_of(group)
    for index, name in enumerate(outputs):
        try:
            stored.check(name, f"'{group.record['stage']}'")
        except InputError as error:
            raise error.under("outputs", index) from None
        if stored.variables[stored.source_of(name)].is_file:
            raise InputError(f"'{name}' is a file, and only numbers can be learned.", ("outputs", index))


def _label_names(group: Group, outputs: list[str], template: SolverTemplate | None) -> list[str]:
    line = centreline(template)
    if line and f"{line.name}_field" in group.variables:
        return [*outputs, f"{line.name}_field"]
    return outputs
