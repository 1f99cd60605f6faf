"""A stage while it runs: its pending cases go out to workers, and their results go into the store."""

import json
import logging
import pickle
from collections.abc import Mapping

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import RunError
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, CaseResults, Task, WorkerReport
from neon_hpc.runtime.work import Work
from neon_hpc.stages.task import FILES_DROPPED, FILES_READ, Destination, changed_during_run
from neon_hpc.stages.twins import Twins
from neon_hpc.store.donors import indexed_by_formulas
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, PENDING, WRITTEN_BY_THE_CASES, Layout, Variable, is_valid_name
from neon_hpc.store.loans import Loans
from neon_hpc.store.open_ended import MisfitError, fitted, merged
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Derive, Rows, Writer, failed_rows

log = logging.getLogger(__name__)


class StageWork(Work):
    """The pending cases of one group.

    Attributes:
        dependent_groups: Other groups whose results rest on these, and which so depend on the same files.
    """

    def __init__(
        self,
        store: Store,
        group: Group,
        layout: Layout,
        derive: Derive | None,
        task: Task[Destination],
        request: Request,
        limits: Mapping[str, int],
        twins: Twins | None = None,
    ) -> None:
        pending = np.flatnonzero(group.status(verify=False) == PENDING)
        if twins:
            pending = twins.to_solve(pending)
        super().__init__(group.path.name, pickle.dumps(task), request, pending, limits)
        self.scratch = store.run_folder / "training" / self.name
        self.dependent_groups: list[Group] = []
        self._store = store
        self._layout = layout
        self._derive = derive
        self._twins = twins
        self._indexed = indexed_by_formulas(layout.variables)
        self._has_noted_dropped_files = False
        self._write_to(group)

    @property
    @override
    def cases_left(self) -> int:
        return self.unanswered + (self._twins.waiting if self._twins else 0)

    @override
    def batch(self, numbers: Array, seconds: float) -> Assignment:
        loans = {name: self._loans.lend(name, numbers) for name in self._loans.outputs if not self._needs_values(name)}
        destination = Destination(str(self._group.path), self._group.record["id"], loans)
        return Assignment(numbers, self._layout.cases.take(numbers), seconds, destination)

    @override
    def settle(self, numbers: Array, report: WorkerReport) -> Array:
        # After any fault, a process may be left that still writes.
        if not (report.busy or report.crash or report.cut_short or report.failures or report.fatal):
            self._loans.take_back(numbers[report.answered :])
        return super().settle(numbers, report)

    @override
    def record(self, results: CaseResults) -> None:
        values = {name: column for name, column in results.values.items() if column is not None}
        self._take_news_of_files(values)
        if not self._layout.open_ended:
            self._check_as_declared(results)
        elif misfit := self._make_room(values):
            self.record_failures(dict.fromkeys(results.numbers.tolist(), misfit))
            return
        stored = [name for name, column in results.values.items() if column is None]
        places = self._loans.redeem(results.numbers, stored)
        if places is None or not self._has_files(values):  # the group was rebuilt after the worker stored them
            self.unanswered += len(results.numbers)
            self.put_back(results.numbers)
            return
        if self._layout.open_ended:
            values = self._fitted(values, results)
        rows = Rows(results.numbers, values | {"seconds": results.seconds}, places=places)
        self._keep(rows)
        if self._twins and (served := self._twins.served_by(rows)):
            self._keep(served)

    @override
    def record_failures(self, causes: Mapping[int, str]) -> None:
        if self._twins:
            causes = {**causes, **self._twins.failing_with(causes)}
        self._loans.write_off(causes)
        self.failed += len(causes)
        self._writer.add(failed_rows(causes))

    @override
    def save(self) -> None:
        self._writer.tick()

    @override
    def close(self) -> None:
        self._writer.close()

    def _needs_values(self, output: str) -> bool:
        """Say whether a bulky output must pass through the driver, to be stored for a twin too or for a formula."""
        return self._twins is not None or output in self._indexed

    def _keep(self, rows: Rows) -> None:
        self._writer.add(rows)

    def _write_to(self, group: Group) -> None:
        self._group = group
        self._writer = Writer(group, self._derive)
        self._loans = Loans(group)
        if any(variable.is_file for variable in group.variables.values()):
            group.make_room_for_files()

    def _take_news_of_files(self, values: dict[str, Array]) -> None:
        """Take from the results what their cases say of the files that they read and wrote."""
        if FILES_READ in values:
            for digests in values.pop(FILES_READ).tolist():
                self._note_files_read(json.loads(digests))
        if FILES_DROPPED in values:
            self._note_dropped_files(values.pop(FILES_DROPPED)[0])

    def _note_files_read(self, digests: Mapping[str, str]) -> None:
        """Record the files that cases have read. This must come before any result that rests on them is stored."""
        for group in (self._group, *self.dependent_groups):
            for name, digest in digests.items():
                contents = {digest, group.files_read.get(name, digest)} - {WRITTEN_BY_THE_CASES}
                if len(contents) > 1:
                    raise changed_during_run(name)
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

    def _check_as_declared(self, results: CaseResults) -> None:
        """Stop at results that the layout does not describe. Storing them could drop an imaginary part unseen."""
        declared = {name: variable for name, variable in self._layout.variables.items() if not variable.formula}
        missing = [name for name, variable in declared.items() if name not in results.values and not variable.optional]
        if missing:
            raise RunError(f"Stage '{self.name}' declares the output '{missing[0]}', and a case did not give it.")
        for name, column in results.values.items():
            if name not in declared:
                raise RunError(f"A case of stage '{self.name}' gave the output '{name}', which is not declared.")
            if column is not None and not _fits(column, declared[name]):
                raise RunError(
                    f"Stage '{self.name}' declares '{name}' as {declared[name].dtype} of shape {declared[name].shape}, "
                    f"and a case gave {column.dtype} of shape {column.shape[1:]}."
                )

    def _has_files(self, values: Mapping[str, Array]) -> bool:
        """Say whether the group holds the files that these results name."""
        for name, column in values.items():
            if self._group.arrays[name].variable.is_file:
                files = map(self._group.file, column.tolist())
                if not all(file.exists() for file in files):
                    return False
        return True

    def _fitted(self, values: Mapping[str, Array], results: CaseResults) -> dict[str, Array]:
        """Give rows for every variable that the worker has not stored. An output that a case lacks is blank."""
        rows = {}
        for name, variable in self._group.variables.items():
            if name in values:
                rows[name] = fitted(values[name], variable)
            elif name not in results.values:
                rows[name] = variable.blank_rows(len(results.numbers))
        return rows

    def _make_room(self, values: Mapping[str, Array]) -> str | None:
        """Widen an open-ended group for outputs that are new, larger or of a wider type, or say why that cannot be."""
        held = self._group.variables
        try:
            wider = merged(held, {name: _variable_for(name, column) for name, column in values.items()})
        except MisfitError as error:
            return str(error)
        if wider == held:
            return None
        dims = [dim for variable in wider.values() for dim in variable.dims]
        taken = {*BOOKKEEPING, *self._layout.cases.columns, *self._layout.cases.sizes, *dims}
        if bad := [name for name in wider if name in taken or not is_valid_name(name)]:
            return (
                f"An output cannot be called {bad[0]!r}: that is a parameter, a name that the store uses, "
                "or no name for a folder."
            )
        self._writer.close()
        if held:
            self._write_to(self._store.install(self.name, self._layout, variables=wider))
        else:
            self._group.declare(wider)
            self._write_to(self._group)
        return None


def _is_text(column: Array) -> bool:
    return column.dtype.kind in "UT"


def _fits(column: Array, variable: Variable) -> bool:
    if column.shape[1:] != variable.shape:
        return False
    return _is_text(column) if variable.dtype == "str" else np.can_cast(column.dtype, variable.dtype, "same_kind")


def _variable_for(name: str, column: Array) -> Variable:
    """Describe a function's output from its values. The only text that it can give is the name of a file."""
    if _is_text(column):
        return Variable("str", is_file=True)
    shape = column.shape[1:]
    return Variable(column.dtype.name, tuple(f"{name}_dim{axis}" for axis in range(len(shape))), shape)
