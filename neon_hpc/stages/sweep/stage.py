"""`kind: sweep`: one problem, solved for many cases."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.input_identity import inputs_identity, with_inputs
from neon_hpc.stages.sweep.derived import Derived
from neon_hpc.stages.sweep.problem import OutputLayout, SweptProblem
from neon_hpc.stages.sweep.settings import CaseTable
from neon_hpc.stages.task import SweepTask, watched_inputs
from neon_hpc.stages.work import StageWork
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, Layout
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.reuse import covers
from neon_hpc.store.root import Store
from neon_hpc.text.files import digest
from neon_hpc.text.pictures import picture_digest
from neon_hpc.text.template import Text

MAX_SWEPT_FILES = 100_000


class Sweep(Stage):
    derived: Derived

    def __init__(
        self, name: str, model: SweptProblem, derived: Derived, inputs: Mapping[str, Input], units: Mapping[str, str]
    ) -> None:
        settings = model.settings
        self.name, self.count, self.inputs, self.pool = name, len(model.cases), inputs, settings.resources.pool
        self.request, self.seconds = replace(settings.resources.request(model.memory), ranks=model.ranks), model.seconds
        self.model, self.derived, self.units = model, derived, units
        self.problem = None if model.open_ended else (model.template, model.cases)
        self.limits = settings.resources.limits(name)
        self.limits |= {f"problem {settings.problem}": model.max_concurrent} if model.max_concurrent else {}
        self._fixed_files: dict[str, str] = {}
        self._digests = {path: digest(path) for path in model.files}
        self._swept_files: dict[str, Text] = {}
        self.files = [*model.files, *([settings.cases.file] if isinstance(settings.cases, CaseTable) else [])]
        columns = dict(model.cases.columns)
        for path, text in sorted(model.template.files.items(), key=lambda item: repr(item[0])):
            key = "_".join(map(str, path))
            try:
                if text.names:  # the file's content is part of each case's identity, so that one edit costs one case
                    columns[f"{key}_digest"], self._swept_files[f"{key}_digest"] = self._digest_column(text), text
                else:
                    self._digests[text({})] = digest(text({}))
                    self._fixed_files[f"file of {key}"] = picture_digest(text({}))
                    self.files.append(text({}))
            except InputError as error:
                raise error.under(*path) from None
        self._cases = Cases(model.cases.sizes, columns)
        self._identity = model.identity() | self._fixed_files

    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        identity = self._identity | inputs_identity(inputs)
        earlier = [
            replace(entry, identity={**entry.identity, **self._fixed_files})
            for entry in self.model.earlier_identities()
        ]
        earlier = with_inputs([*earlier, EarlierIdentity(self._identity)], inputs)
        outputs = self._outputs(store, Layout(identity, self._cases, earlier=earlier).families)
        units = {**self.units, **{axis: "µm" for axis in outputs.coordinates if axis in ("x", "y", "z")}}
        attributes = outputs.attributes | {"problem": self.model.template.described()}
        variables = outputs.variables | self.derived.variables
        return Layout(
            identity,
            self._cases,
            variables,
            outputs.coordinates,
            units,
            attributes,
            self.model.open_ended,
            earlier=earlier,
            is_unchanged=self.model.is_unchanged,
        )

    def _outputs(self, store: Store, families: list[str]) -> OutputLayout:
        """A kept field stays on the raster of an earlier run, whose fields would otherwise be of no use."""
        outputs = self.model.outputs(None)
        if "field" not in outputs.variables:
            return outputs
        stored = store.stage(self.name)
        relatives = chain(
            [stored] if stored and stored.family == families[0] else [],
            store.groups_of(families[:1]),
            store.groups_of(families[1:]),
        )
        for relative in relatives:
            with suppress(DamagedError):
                if covers(relative, {"field": outputs.variables["field"]}):
                    return self.model.outputs(relative)
        return outputs

    def to_do_again(self, group: Group, retry_failed: bool) -> Array:
        """Gives the cases that have lost a file which their function returned."""
        outputs = [name for name, variable in group.variables.items() if variable.is_file]
        if not outputs:
            return np.zeros(0, int)
        done = np.flatnonzero(group.status(verify=False) == DONE)
        present = {"", *group.file_names()}
        is_lost = [[file not in present for file in group.arrays[name].read(done).tolist()] for name in outputs]
        return done[np.array(is_lost, bool).any(0)]

    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> StageWork:
        task, twins = self.task(layout, inputs), self.model.twins(self._cases)
        return StageWork(store, group, layout, self.derived, task, self.request, self.limits, twins)

    def task(self, layout: Layout, inputs: Mapping[str, Group]) -> SweepTask:
        evaluator = self.model.evaluator(OutputLayout(dict(layout.variables), dict(layout.coordinates)), inputs)
        return SweepTask(evaluator, self._digests | watched_inputs(inputs), self._swept_files)

    def _digest_column(self, text: Text) -> Column:
        cases = self.model.cases
        dims = tuple(dim for dim in cases.sizes if any(dim in cases.columns[name].dims for name in text.names))
        names = Cases({dim: cases.sizes[dim] for dim in dims}, {name: cases.columns[name] for name in text.names})
        if len(names) > MAX_SWEPT_FILES:
            raise InputError(f"A sweep may name {MAX_SWEPT_FILES:,} files; this one names {len(names):,}.")
        values: dict[str, Any] = {name: column.tolist() for name, column in names.take(np.arange(len(names))).items()}
        paths = [text({name: column[row] for name, column in values.items()}) for row in range(len(names))]
        self.files += dict.fromkeys(paths)
        return Column(dims, np.array([picture_digest(path) for path in paths]).reshape(names.shape))
