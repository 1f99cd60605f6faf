"""A sweep whose cases are asked for while it runs. None that the store holds is solved again.

Its group begins with blank cases, which are named as they are asked for. At the end it is an ordinary sweep's.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import SIGNIFICANT_DIGITS, Array, KeyIndex, row_keys
from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime.task import Assignment, CaseResults, WorkerReport
from neon_hpc.stages.stored_elements import StoredOutputs
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.stages.sweep.stage import Sweep
from neon_hpc.stages.work import StageWork
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.carrying import carried_arrays, read_onto_axes, share_files
from neon_hpc.store.cases import CASE, Cases, Column
from neon_hpc.store.donors import Donor, Transfer, can_donate, donors_among, note_migration
from neon_hpc.store.group import Group
from neon_hpc.store.layout import FAILED, PENDING, Layout, Variable
from neon_hpc.store.open_ended import fitted
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Rows

Answer = Callable[[dict[str, Array]], None]  # takes outputs, which are NaN where a solve failed


@dataclass(eq=False)
class _Question:
    """Cases that were asked for together, and how many different ones of them are still missing."""

    numbers: Array
    answer: Answer
    missing: int


class OnDemandSweep(StageWork):
    """The work of a sweep that has no cases until `ask` names them.

    Args:
        store: The store that holds its group, and its donors.
        sweep: The problem, and how it is solved. Its own cases give only the names and types of the parameters.
        capacity: The most different cases that will be asked for.
        wanted: The type and shape of the outputs that answers hold, as arrays with no rows.
        retry_failed: Whether cases that failed in earlier runs are solved again.

    Attributes:
        computed: The number of cases that workers have solved, or failed at, in this run.
    """

    def __init__(
        self, store: Store, sweep: Sweep, capacity: int, wanted: Mapping[str, Array], *, retry_failed: bool
    ) -> None:
        layout = sweep.recorded_layout(store, {})
        self._sweep = sweep
        self._parameter_types = {name: column.values.dtype for name, column in layout.cases.columns.items()}
        layout = replace(layout, cases=_blank_cases(self._parameter_types, capacity))
        store.set_aside(sweep.name)  # and so becomes a donor like any other
        self._donors = _indexed_donors(store, layout, retry_failed=retry_failed)
        group = store.install(sweep.name, layout)
        derive = sweep.derived.over(layout.cases)
        super().__init__(store, group, layout, derive, sweep.task(store, layout, {}), sweep.request, sweep.limits)
        # A blank case is queued only once it has been named.
        self._queue.clear()
        self.queued = 0
        self.unanswered = 0
        self.computed = 0
        self._number_by_key: dict[bytes, int] = {}
        self._is_answered = np.zeros(capacity, bool)
        self._outputs = {
            name: np.full((capacity, *empty.shape[1:]), np.nan, empty.dtype) for name, empty in wanted.items()
        }
        self._questions_by_case: dict[int, list[_Question]] = defaultdict(list)

    def ask(self, cases: Mapping[str, Array], answer: Answer) -> None:
        """Have cases solved, unless they were asked for before or a donor holds them.

        Args:
            cases: Each parameter's values, which must have been rounded.
            answer: Is called with a row of outputs for each case once all are known, which may be at once.
        """
        keys = row_keys(cases)
        first_new = len(self._number_by_key)
        numbers = np.array([self._number_by_key.setdefault(key, len(self._number_by_key)) for key in keys.tolist()])
        distinct, first_rows = np.unique(numbers, return_index=True)
        new_rows = first_rows[distinct >= first_new]
        if len(new_rows):
            self._name(numbers[new_rows], {name: values[new_rows] for name, values in cases.items()})
            self.enqueue(self._not_donated(numbers[new_rows], keys[new_rows]))
        missing = distinct[~self._is_answered[distinct]].tolist()
        question = _Question(numbers, answer, len(missing))
        for number in missing:
            self._questions_by_case[number].append(question)
        if not missing:
            self._reply(question)

    @override
    def batch(self, numbers: Array, seconds: float) -> Assignment:
        batch = super().batch(numbers, seconds)
        typed = {name: values.astype(self._parameter_types[name]) for name, values in batch.parameters.items()}
        return replace(batch, parameters=typed)

    @override
    def settle(self, numbers: Array, report: WorkerReport) -> Array:
        self.computed += report.answered
        return super().settle(numbers, report)

    @override
    def record_failures(self, causes: Mapping[int, str]) -> None:
        super().record_failures(causes)
        self._mark_answered(np.array(list(causes)))

    @override
    def close(self) -> None:
        super().close()
        compact(self._store, self._sweep)

    @override
    def _needs_values(self, output: str) -> bool:
        return super()._needs_values(output) or output in map(self._stored.source_of, self._outputs)

    @property
    def _stored(self) -> StoredOutputs:
        return StoredOutputs(self._group.variables, self._layout.coordinates)

    @override
    def _keep(self, rows: Rows) -> None:
        super()._keep(rows)
        assert self._derive
        values = {**rows.values, **self._derive(rows.numbers, rows.values)}
        stored = self._stored
        for name, kept in self._outputs.items():
            try:
                column = stored.rows_of(name, values[stored.source_of(name)])
            except (KeyError, InputError):
                continue  # these cases returned early or gave a shorter array, and later ones may give it
            if np.can_cast(column.dtype, kept.dtype) and column.shape[1:] in ((), kept.shape[1:]):
                kept[rows.numbers] = fitted(column, Variable(kept.dtype.name, shape=kept.shape[1:]))
            else:
                raise RunError(f"'{name}' has another shape or type in '{self.name}' than in the test set.")
        self._mark_answered(rows.numbers)

    def _name(self, numbers: Array, parameters: Mapping[str, Array]) -> None:
        """Give parameters to blank cases, here and in the store."""
        for name, column in self._layout.cases.columns.items():
            column.values[numbers] = parameters[name]
        self._writer.add(Rows(numbers, self._layout.cases.take(numbers), PENDING))

    def _mark_answered(self, numbers: Array) -> None:
        """Reply to the questions that waited only for these cases. A reply may ask the next question at once."""
        self._is_answered[numbers] = True
        waiting = [question for number in numbers.tolist() for question in self._questions_by_case.pop(number, ())]
        for question in waiting:
            question.missing -= 1
            if not question.missing:
                self._reply(question)

    def _reply(self, question: _Question) -> None:
        lacking = [name for name in sorted(self._outputs) if name not in self._stored]
        if lacking and self._group.variables:  # an open-ended group has none while all its cases have failed
            raise RunError(
                f"The surrogate learns '{lacking[0]}', and the problem of '{self.name}' gives no such output."
            )
        question.answer({name: kept[question.numbers] for name, kept in self._outputs.items()})

    def _not_donated(self, numbers: Array, keys: Array) -> Array:
        """Take over all that the donors hold of these cases, and give the numbers of the rest."""
        for donor, index in self._donors:
            with suppress(DamagedError):
                transfer = donor.offer(numbers, index.find(keys))
                if len(transfer.numbers) and donor.has_outputs(self._group.variables) and self._take_over(transfer):
                    is_left = ~np.isin(numbers, transfer.numbers)
                    numbers = numbers[is_left]
                    keys = keys[is_left]
        return numbers

    def _take_over(self, transfer: Transfer) -> bool:
        """Record a donor's cases as if a worker had just done them, and tell whether the donor was still there."""
        donor = transfer.donor
        values = self._donated_values(transfer)
        if not donor.is_in_place():
            return False
        note_migration(donor, self._layout)
        self._note_files_read(donor.files_read)
        share_files(donor.file_names(), donor, self._group)
        if transfer.status == FAILED:
            self.record_failures(dict(zip(transfer.numbers.tolist(), values["error"].tolist(), strict=True)))
        else:
            seconds = values.pop("seconds")
            self.record(CaseResults(transfer.numbers, dict(values), seconds))
        return True

    def _donated_values(self, transfer: Transfer) -> dict[str, Array]:
        donor = transfer.donor
        if self._layout.open_ended and transfer.status != FAILED:  # `record` makes room for whatever they are
            return {name: donor.arrays[name].read(transfer.donor_numbers) for name in ("seconds", *donor.variables)}
        names = carried_arrays(transfer, self._group)
        return {name: read_onto_axes(donor, self._group, name, transfer.donor_numbers) for name in names}


def _blank_cases(types: Mapping[str, np.dtype[np.generic]], count: int) -> Cases:
    """Make a list of cases whose texts are empty and whose numbers are NaN, and so floats whatever their type."""
    columns = {
        name: Column((CASE,), np.full(count, "", dtype) if dtype.kind == "U" else np.full(count, np.nan))
        for name, dtype in types.items()
    }
    return Cases({CASE: count}, columns)


def _indexed_donors(store: Store, layout: Layout, *, retry_failed: bool) -> list[tuple[Donor, KeyIndex]]:
    """Give each donor with an index of its cases, in which a question takes no longer as the donor gets larger."""
    indexed = []
    for donor in donors_among(store.groups_of(layout.families), layout, retry_failed=retry_failed):
        with suppress(DamagedError):
            numbers = np.flatnonzero(donor.has_outcome)
            indexed.append((donor, KeyIndex(row_keys(donor.group.cases.take(numbers)), numbers)))
    return indexed


def compact(store: Store, sweep: Sweep, asked_for: Mapping[str, Array] | None = None) -> None:
    """Rebuild a sweep's group with only finished cases, in an order that does not depend on when they were asked for.

    They are those of its group or else, wherever the store holds them, those `asked_for`.
    """
    layout = sweep.recorded_layout(store, {})
    candidates = _tried_cases(store.stage(sweep.name), layout) if asked_for is None else asked_for
    columns = _finished(store, sweep, layout, candidates)
    _, distinct = np.unique(row_keys(columns), return_index=True)
    if not len(distinct):
        store.set_aside(sweep.name)
        return
    last_name_first = sorted(columns, reverse=True)  # lexsort goes by its last key first
    order = distinct[np.lexsort([columns[name][distinct] for name in last_name_first])]
    types = {name: _stored_type(column.values) for name, column in layout.cases.columns.items()}
    cases = combine({name: columns[name][order].astype(kind) for name, kind in types.items()}, {})
    store.install(sweep.name, replace(layout, cases=cases), sweep.derived.over(cases))


def _tried_cases(group: Group | None, layout: Layout) -> dict[str, Array]:
    """Give the parameters of a group's done and failed cases. One that answers another question has none."""
    if group and can_donate(group, layout) and group.cases.columns.keys() == layout.cases.columns.keys():
        return group.cases.take(np.flatnonzero(group.status() != PENDING))
    return layout.cases.take(np.zeros(0, int))


def _finished(store: Store, sweep: Sweep, layout: Layout, columns: Mapping[str, Array]) -> dict[str, Array]:
    """Give those of the cases that the store holds a result or a failure for."""
    cases = combine(columns, {})
    if not len(cases):
        return dict(columns)
    status = store.reuse(sweep.name, replace(layout, cases=cases)).status
    return cases.take(np.flatnonzero(status != PENDING))


def _stored_type(values: Array) -> type:
    """Choose a parameter's type. Floats are rounded, so whole numbers with more digits than that must stay integers."""
    if values.dtype.kind == "U":
        return str
    return int if values.dtype.kind == "i" and abs(values).max() >= 10**SIGNIFICANT_DIGITS else float
