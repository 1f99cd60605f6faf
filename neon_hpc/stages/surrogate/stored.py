"""Labels and trained models, as stages keep them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.sweep.problem import physics_of
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE
from neon_hpc.surrogates.centreline import centreline
from neon_hpc.surrogates.labels import Labels
from neon_hpc.text.template import Template

LEARNED = "learned"


def model_file(case: Mapping[str, Any]) -> str:
    """The same for a case whatever the order of its dimensions."""
    return "-".join(f"{key}={case[key]}" for key in sorted(case)).replace(" ", "_") + ".safetensors"


def checkpoint_file(case: Mapping[str, Any]) -> str:
    return f"checkpoint-{model_file(case)}"


def training_files(case: Mapping[str, Any]) -> list[str]:
    return [model_file(case), checkpoint_file(case)]


def learned(parameters: Iterable[str], outputs: Mapping[str, Array]) -> dict[str, Any]:
    """Gives the attribute that says what a stage's models take, and the type of each single number that they give."""
    types = {
        name: "complex128" if np.iscomplexobj(rows) else "float64" for name, rows in outputs.items() if rows.ndim == 1
    }
    return {LEARNED: {"parameters": sorted(parameters), "outputs": types}}


def model_files(group: Group, numbers: Array) -> dict[int, list[str]]:
    """Give the name of the model's file of each of these cases, as `Stage.files_needed` does."""
    return {number: [model_file(group.cases.one(number))] for number in numbers.tolist()}


def last_round(group: Group, case: Mapping[str, Any]) -> dict[str, Any]:
    """Of active learning, the latest round of this chain that has a model. Other stages' cases stay as they are."""
    rounds = group.cases.columns["round"].values[::-1].tolist() if "round" in group.sizes else []
    found = (own for number in rounds if group.file(model_file(own := {**case, "round": number})).exists())
    return next(found, dict(case))


def check_same_problem(problems: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
    """From stages' names and attributes. Accuracy and method may differ."""
    named = [(name, physics_of(attributes["problem"])) for name, attributes in problems if "problem" in attributes]
    if odd := [name for name, physics in named if physics != named[0][1]]:
        raise InputError(f"'{odd[0]}' and '{named[0][0]}' are results of different problems.")


def label_names(group: Group, outputs: list[str], template: Template[Any] | None) -> list[str]:
    """Gives the variables that training reads: the outputs, and the field along the problem's centreline."""
    line = centreline(template)
    return [*outputs, *({f"{line.name}_field"} & group.variables.keys() if line else ())]


def labels_identity(inputs: Mapping[str, Group], outputs: list[str], template: Template[Any] | None) -> dict[str, str]:
    """An input counts by the labels that are read from it, so a further output of its problem changes nothing."""
    return {
        f"input {key}": group.content_digest(label_names(group, outputs, template)) for key, group in inputs.items()
    }


def read_labels(group: Group, outputs: list[str], template: Template[Any] | None, *, allow_failed: bool) -> Labels:
    """With `allow_failed`, a case that gave no number for one of the outputs is left out, as a failed one is."""
    for name in set(outputs) - group.variables.keys():
        cause = f"'{group.record['stage']}' has no output '{name}'.{suggestion(name, group.variables)}"
        raise InputError(cause, ("outputs", outputs.index(name)))
    for name in outputs:
        if group.variables[name].is_file:
            raise InputError(f"'{name}' is a file, and only numbers can be learned.", ("outputs", outputs.index(name)))
    done, names = np.flatnonzero(group.status() == DONE), label_names(group, outputs, template)
    parameters = {name: own for name, own in sorted(group.cases.take(done).items()) if not name.endswith("_digest")}
    labels = Labels(parameters, {name: group.arrays[name].read(done) for name in names})
    if not parameters or not len(done):
        raise InputError(f"'{group.record['stage']}' has no parameters, or no case that is done.", ("data",))
    for name in outputs:
        is_whole = np.isfinite(labels.outputs[name]).reshape(len(labels), -1).all(1)
        if not is_whole.all() and not (allow_failed and is_whole.any()):
            raise InputError(
                f"'{name}' of '{group.record['stage']}' is not a number in {(~is_whole).sum():,} cases. "
                "To learn from the others, set allow_failed on that input.",
                ("outputs",),
            )
        labels = labels[is_whole]
    # In an order that the content alone decides, as a stage's digest does.
    return labels[np.lexsort([own.real if own.dtype.kind == "c" else own for own in labels.parameters.values()])]
