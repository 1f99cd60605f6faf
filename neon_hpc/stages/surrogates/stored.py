"""Labels and trained models, as stages keep them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.problems.template import Template
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE
from neon_hpc.surrogates.centreline import centreline
from neon_hpc.surrogates.labels import Labels

HOW_IT_IS_SOLVED = (
    "method",
    "order",
    "orders",
    "resolution",
    "tolerance",
    "solver",
    "domain",
    "absorber",
    "edge_layers",
)


def model_file(case: Mapping[str, Any]) -> str:
    """The same for a case whatever the order of its dimensions."""
    return "-".join(f"{key}={case[key]}" for key in sorted(case)).replace(" ", "_") + ".safetensors"


def without_model(group: Group, numbers: Array) -> Array:
    return np.array([n for n in numbers.tolist() if not group.file(model_file(group.cases.one(n))).exists()], int)


def last_round(group: Group, case: Mapping[str, Any]) -> dict[str, Any]:
    """Of active learning, the latest round of this chain that has a model. Other stages' cases stay as they are."""
    rounds = group.cases.columns["round"].values[::-1].tolist() if "round" in group.sizes else []
    found = (own for number in rounds if group.file(model_file(own := {**case, "round": number})).exists())
    return next(found, dict(case))


def check_same_problem(problems: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
    """From stages' names and attributes. Accuracy and method may differ."""
    named = [
        (name, {key: value for key, value in own["problem"].items() if key not in HOW_IT_IS_SOLVED})
        for name, own in problems
        if "problem" in own
    ]
    if odd := [name for name, physics in named if physics != named[0][1]]:
        raise InputError(f"'{odd[0]}' and '{named[0][0]}' are results of different problems.")


def read_labels(group: Group, outputs: list[str], template: Template[Any] | None) -> Labels:
    for name in set(outputs) - group.variables.keys():
        cause = f"'{group.record['stage']}' has no output '{name}'.{suggestion(name, group.variables)}"
        raise InputError(cause, ("outputs", outputs.index(name)))
    done, line = np.flatnonzero(group.status() == DONE), centreline(template)
    names = [*outputs, *({f"{line.name}_field"} & group.variables.keys() if line else ())]
    parameters = {name: own for name, own in sorted(group.cases.take(done).items()) if not name.endswith("_digest")}
    labels = Labels(parameters, {name: group.arrays[name].read(done) for name in names})
    for name in outputs:
        if bad := int((~np.isfinite(labels.outputs[name])).sum()):
            raise InputError(
                f"'{name}' of '{group.record['stage']}' holds {bad:,} values that are not numbers.", ("outputs",)
            )
    if not parameters or not len(done):
        raise InputError(f"'{group.record['stage']}' has no parameters, or no case that is done.", ("data",))
    # In an order that the content alone decides, as a stage's digest does.
    return labels[np.lexsort([own.real if own.dtype.kind == "c" else own for own in parameters.values()])]
