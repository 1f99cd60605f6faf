"""A sweep while it runs: batches go out, and results go into the store."""

import json
import logging
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import RunError
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, CaseResults, Task
from neon_hpc.runtime.work import Work
from neon_hpc.stages.sweep.problem import Twins
from neon_hpc.stages.task import FILES_DROPPED, FILES_READ, Destination
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, PENDING, WRITTEN_BY_THE_CASES, Layout, Variable, is_valid_name
from neon_hpc.store.open_ended import MisfitError, fitted, merged
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Derive, Rows, Writer, failed_rows

log = logging.getLogger(__name__)


class StageWork(Work):
    def __init__(
        self,
        store: Store,
        group: Group,
        layout: Layout,
        derive: Derive | None,
        task: Task[Any],
        request: Request,
        limits: Mapping[str, int],
        twins: Twins | None = None,
    ) -> None:
        pending = np.flatnonzero(group.status(verify=False) == PENDING)
        # Of two pending twins the first is solved, and its results serve both.
        self._names, self._also_serves = twins.names if twins else {}, np.full(group.count if twins else 0, -1)
        if twins:
            other = twins.numbers[pending]
            leads = (other > pending) & (twins.numbers[other] == pending) & np.isin(other, pending)
            self._also_serves[pending[leads]] = other[leads]
            pending = np.setdiff1d(pending, other[leads])
        self._twins_left = int((self._also_serves >= 0).sum())
        super().__init__(group.path.name, pickle.dumps(task), request, pending, limits)
        self._store, self._layout, self._derive = store, layout, derive
        self.scratch = store.run_folder / "teams" / self.name
        self.dependent_groups: list[Group] = []  # whose own results rest on these
        self._has_noted_dropped_files = False
        self._write_to(group)

    @property
    def cases_left(self) -> int:
        return self.unanswered + self._twins_left

    def batch(self, numbers: Array, seconds: float) -> Assignment:
        return Assignment(numbers, self._layout.cases.take(numbers), seconds, self._destination)

    def record(self, results: CaseResults) -> None:
        values = {name: column for name, column in results.values.items() if column is not None}
        if self._layout.open_ended:
            for digests in values.pop(FILES_READ, np.zeros(0)).tolist():
                self._note_files_read(json.loads(digests))
            if FILES_DROPPED in values:
                self._note_dropped_files(values.pop(FILES_DROPPED)[0])
            try:
                self._make_room(values)
            except MisfitError as error:
                self.record_failures(dict.fromkeys(results.numbers.tolist(), str(error)))
                return
            if not self._all_stored(results):
                self.unanswered += len(results.numbers)
                self.put_back(results.numbers)
                return
            values = self._fitted(values, results)
        self._keep(Rows(results.numbers, values | {"seconds": results.seconds}))
        if self._names and (has_twin := self._also_serves[results.numbers] >= 0).any():
            turned = {self._names.get(name, name): column[has_twin] for name, column in values.items()}
            self._keep(
                Rows(self._also_serves[results.numbers[has_twin]], turned | {"seconds": np.zeros(has_twin.sum())})
            )
            self._twins_left -= int(has_twin.sum())

    def record_failures(self, causes: Mapping[int, str]) -> None:
        twins = {
            int(self._also_serves[n]): cause for n, cause in causes.items() if self._names and self._also_serves[n] >= 0
        }
        causes = {**causes, **twins}
        self.failed, self._twins_left = self.failed + len(causes), self._twins_left - len(twins)
        self._writer.add(failed_rows(causes))

    def save(self) -> None:
        self._writer.tick()

    def close(self) -> None:
        self._writer.close()

    def _note_files_read(self, digests: Mapping[str, str]) -> None:
        """Before any result that rests on them is stored."""
        for group in (self._group, *self.dependent_groups):
            for name, digest in digests.items():
                if len({digest, group.files_read.get(name, digest)} - {WRITTEN_BY_THE_CASES}) > 1:
                    raise RunError(f"{name} changed during the run. Run again to use it as it is now.")
            group.note_files_read(digests)

    def _note_dropped_files(self, names: str) -> None:
        if not self._has_noted_dropped_files:
            log.warning(
                "Note: %s: Each case has a scratch folder, so %s will not be kept. "
                "To keep a file, return its pathlib.Path.",
                self.name,
                names,
            )
        self._has_noted_dropped_files = True

    def _keep(self, rows: Rows) -> None:
        self._writer.add(rows)

    def _write_to(self, group: Group) -> None:
        self._group, self._writer = group, Writer(group, self._derive)
        bulky = {name: (v.dtype, v.shape) for name, v in group.variables.items() if v.is_bulky}
        self._destination = Destination(str(group.path), group.record["id"], bulky)

    def _all_stored(self, results: CaseResults) -> bool:
        """Not so if a worker wrote to the group just before it was rebuilt."""
        for name, column in results.values.items():
            if column is None:
                if not all(map(self._group.arrays[name].is_whole, results.numbers.tolist())):
                    return False
            elif (
                name not in (FILES_READ, FILES_DROPPED)
                and _holds_files(column)
                and not all(self._group.file(file).exists() for file in column.tolist())
            ):
                return False
        return True

    def _fitted(self, values: Mapping[str, Array], results: CaseResults) -> dict[str, Array]:
        """Gives rows for every variable that the worker has not stored. An output that a case lacks is blank."""
        return {
            name: fitted(values[name], variable) if name in values else variable.blank_rows(len(results.numbers))
            for name, variable in self._group.variables.items()
            if name in values or name not in results.values
        }

    def _make_room(self, values: Mapping[str, Array]) -> None:
        """Widens the group for outputs that no earlier case had, or had in so large a shape or type."""
        held = self._group.variables
        wider = merged(held, {name: _variable(name, column) for name, column in values.items()})
        if wider == held:
            return
        dims = [dim for variable in wider.values() for dim in variable.dims]
        taken = {*BOOKKEEPING, *self._layout.cases.columns, *self._layout.cases.sizes, *dims}
        if bad := [name for name in wider if name in taken or not is_valid_name(name)]:
            raise MisfitError(
                f"An output cannot be called {bad[0]!r}: that is a parameter, a name that the store uses, "
                "or no name for a folder."
            )
        self._writer.close()
        if held:
            self._write_to(self._store.install(self.name, self._layout, variables=wider))
        else:
            self._group.declare(wider)
            self._write_to(self._group)
        if any(variable.is_file for variable in wider.values()):
            self._group.make_room_for_files()


def _holds_files(column: Array) -> bool:
    return column.dtype.kind in "UT"


def _variable(name: str, column: Array) -> Variable:
    if _holds_files(column):
        return Variable("str", is_file=True)
    shape = column.shape[1:]
    return Variable(column.dtype.name, tuple(f"{name}_dim{axis}" for axis in range(len(shape))), shape)
