"""A sweep while it runs: batches go out, and results go into the store."""

import pickle
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Batch, Results, Task
from neon_hpc.runtime.work import Work
from neon_hpc.stages.model import Twins
from neon_hpc.stages.sweep_task import Destination
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, PENDING, Layout, Variable, is_valid_name
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Derive, Rows, Writer, failed_rows


class SweepWork(Work):
    def __init__(
        self,
        store: Store,
        group: Group,
        layout: Layout,
        derive: Derive | None,
        task: Task,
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
        self._write_to(group)

    @property
    def cases_left(self) -> int:
        return self.unanswered + self._twins_left

    def batch(self, numbers: Array, seconds: float) -> Batch:
        return Batch(numbers, self._layout.cases.take(numbers), seconds, self._destination)

    def record(self, results: Results) -> None:
        values = {name: column for name, column in results.values.items() if column is not None}
        if self._layout.open_ended:
            if cause := self._make_room(results):
                self.record_failures(dict.fromkeys(results.numbers.tolist(), cause))
                return
            if not self._all_stored(results):
                self.unanswered += len(results.numbers)
                self.put_back(results.numbers)
                return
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

    def _keep(self, rows: Rows) -> None:
        self._writer.add(rows)

    def _write_to(self, group: Group) -> None:
        self._group, self._writer = group, Writer(group, self._derive)
        bulky = {name: (v.dtype, v.shape) for name, v in group.variables.items() if v.is_bulky}
        self._destination = Destination(str(group.path), group.record["id"], bulky)

    def _all_stored(self, results: Results) -> bool:
        """Not so if a worker wrote to the group just before it was rebuilt."""
        arrays = [self._group.arrays[name] for name, column in results.values.items() if column is None]
        return all(array.is_whole(number) for array in arrays for number in results.numbers.tolist())

    def _make_room(self, results: Results) -> str:
        """Fit the group to outputs that were not known before. Gives the cause if they cannot be stored."""
        held = self._group.variables
        found = {
            name: held[name] if column is None else _variable(name, column) for name, column in results.values.items()
        }
        if not held:
            dims = [dim for variable in found.values() for dim in variable.dims]
            taken = {*BOOKKEEPING, *self._layout.cases.columns, *self._layout.cases.sizes, *dims}
            if bad := [name for name in found if name in taken or not is_valid_name(name)]:
                return (
                    f"An output cannot be called {bad[0]!r}: that is a parameter, a name that the store uses, "
                    "or no name for a folder."
                )
            self._writer.close()
            self._group.declare(found)
            self._write_to(self._group)
        elif found.keys() != held.keys():
            return (
                f"It returned {sorted(map(str, found))}, and earlier cases {sorted(held)}. "
                "All must return the same outputs."
            )
        elif odd := [name for name in held if found[name].shape != held[name].shape]:
            return (
                f"Its '{odd[0]}' has the shape {found[odd[0]].shape}, and that of earlier cases {held[odd[0]].shape}."
            )
        elif turned := [name for name in held if not np.can_cast(found[name].dtype, held[name].dtype)]:
            self._writer.close()
            widened = {name: replace(v, dtype="complex128") if name in turned else v for name, v in held.items()}
            self._write_to(self._store.install(self.name, self._layout, variables=widened))
        return ""


def _variable(name: str, column: Array) -> Variable:
    shape = column.shape[1:]
    return Variable(column.dtype.name, tuple(f"{name}_dim{axis}" for axis in range(len(shape))), shape)
