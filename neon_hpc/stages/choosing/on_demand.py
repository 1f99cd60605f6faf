"""A sweep whose cases are asked for while it runs. None that the store holds is solved again.

Its group begins with blank cases, which are named as they are asked for. At the end it is an ordinary sweep's.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from neon_hpc.arrays import SIGNIFICANT_DIGITS, Array, row_keys
from neon_hpc.errors import RunError
from neon_hpc.runtime.task import Assignment, CaseResults, WorkerReport
from neon_hpc.stages.sweep.sampling import CASE, combine
from neon_hpc.stages.sweep.stage import Sweep
from neon_hpc.stages.work import StageWork
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, PENDING, Layout, Variable
from neon_hpc.store.open_ended import fitted
from neon_hpc.store.reuse import can_donate, covers, note_migration, read_onto_axes, share_files, solved, usable
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Rows

Answer = Callable[[dict[str, Array]], None]  # takes outputs, which are NaN where a solve failed


class _Donor:
    def __init__(self, group: Group, outcome: int) -> None:
        numbers = np.flatnonzero(group.status() == outcome)
        self.group, self.outcome = group, outcome
        self._keys, first = np.unique(row_keys(group.cases.take(numbers)), return_index=True)
        self._numbers = numbers[first]

    def find(self, keys: Array) -> Array:
        """Its case for each key, or -1."""
        if not len(self._keys):
            return np.full(len(keys), -1)
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self._numbers[places], -1)


@dataclass(eq=False)
class _Question:
    numbers: Array
    answer: Answer
    missing: int = 0


class OnDemandSweep(StageWork):
    """`wanted` gives the type and shape of the outputs that answers hold, as arrays with no rows."""

    def __init__(
        self, store: Store, sweep: Sweep, capacity: int, wanted: Mapping[str, Array], *, retry_failed: bool
    ) -> None:
        layout, self._sweep = sweep.recorded_layout(store, {}), sweep
        self._types = {name: column.values.dtype for name, column in layout.cases.columns.items()}
        blank = {
            name: np.full(capacity, *(("", own) if own.kind == "U" else (np.nan,))) for name, own in self._types.items()
        }
        layout = replace(
            layout, cases=Cases({CASE: capacity}, {name: Column((CASE,), own) for name, own in blank.items()})
        )
        store.set_aside(sweep.name)  # and so becomes a donor like any other
        self._donors = _donors(store, layout, (DONE,) if retry_failed else (DONE, FAILED))
        group, derived = store.install(sweep.name, layout), sweep.derived.over(layout.cases)
        super().__init__(store, group, layout, derived, sweep.task(store, layout, {}), sweep.request, sweep.limits)
        self._queue.clear()
        self.queued = self.unanswered = self.computed = 0
        self._numbers: dict[bytes, int] = {}
        self._is_answered = np.zeros(capacity, bool)
        self._values = {name: np.full((capacity, *own.shape[1:]), np.nan, own.dtype) for name, own in wanted.items()}
        self._waiting: dict[int, list[_Question]] = defaultdict(list)

    def ask(self, cases: Mapping[str, Array], answer: Answer) -> None:
        """Values must have been rounded. `answer` is called once all are solved, which may be at once."""
        keys, known = row_keys(cases), len(self._numbers)
        numbers = np.array([self._numbers.setdefault(key, len(self._numbers)) for key in keys.tolist()])
        distinct, rows = np.unique(numbers, return_index=True)
        new, rows = distinct[distinct >= known], rows[distinct >= known]
        if len(new):
            for name, column in self._layout.cases.columns.items():
                column.values[new] = cases[name][rows]
            self._writer.add(Rows(new, self._layout.cases.take(new), PENDING))
            self.enqueue(self._not_donated(new, keys[rows]))
        question = _Question(numbers, answer)
        for number in distinct[~self._is_answered[distinct]].tolist():
            self._waiting[number].append(question)
            question.missing += 1
        if not question.missing:
            self._reply(question)

    def batch(self, numbers: Array, seconds: float) -> Assignment:
        batch = super().batch(numbers, seconds)
        return replace(
            batch, parameters={name: own.astype(self._types[name]) for name, own in batch.parameters.items()}
        )

    def settle(self, numbers: Array, report: WorkerReport) -> Array:
        self.computed += report.answered
        return super().settle(numbers, report)

    def record_failures(self, causes: Mapping[int, str]) -> None:
        super().record_failures(causes)
        self._answered(np.array(list(causes)))

    def close(self) -> None:
        super().close()
        compact(self._store, self._sweep)

    def _keep(self, rows: Rows) -> None:
        super()._keep(rows)
        assert self._derive
        values = {**rows.values, **self._derive(rows.numbers, rows.values)}
        for name, own in self._values.items():
            if name not in self._group.arrays:
                continue  # these cases returned early, and later ones may give it
            if name not in values:  # a bulky one, which its worker has stored
                own[rows.numbers] = self._group.arrays[name].read(rows.numbers)
            elif np.can_cast(values[name].dtype, own.dtype) and values[name].shape[1:] in ((), own.shape[1:]):
                own[rows.numbers] = fitted(values[name], Variable(own.dtype.name, shape=own.shape[1:]))
            else:
                raise RunError(f"'{name}' has another shape or type in '{self.name}' than in the test set.")
        self._answered(rows.numbers)

    def _answered(self, numbers: Array) -> None:
        self._is_answered[numbers] = True
        for question in [question for number in numbers.tolist() for question in self._waiting.pop(number, ())]:
            question.missing -= 1
            if not question.missing:
                self._reply(question)

    def _reply(self, question: _Question) -> None:
        if self._group.variables and (missing := sorted(self._values.keys() - self._group.variables.keys())):
            raise RunError(
                f"The surrogate learns '{missing[0]}', and the problem of '{self.name}' gives no such output."
            )
        question.answer({name: own[question.numbers] for name, own in self._values.items()})

    def _not_donated(self, numbers: Array, keys: Array) -> Array:
        for donor in self._donors:
            with suppress(DamagedError):
                is_left = ~self._take_over(donor, numbers, keys)
                numbers, keys = numbers[is_left], keys[is_left]
        return numbers

    def _take_over(self, donor: _Donor, numbers: Array, keys: Array) -> Array:
        """Records those of the cases that a donor can give, and says which they are."""
        group, counterparts = donor.group, donor.find(keys)
        is_held = counterparts >= 0
        is_held[is_held] = usable(group, counterparts[is_held], donor.outcome, self._layout)
        if not is_held.any():
            return is_held
        numbers, counterparts = numbers[is_held], counterparts[is_held]
        if donor.outcome == FAILED:
            values = {"error": group.arrays["error"].read(counterparts)}
        elif self._layout.open_ended:
            values = {name: group.arrays[name].read(counterparts) for name in ("seconds", *group.variables)}
        elif covers(group, self._group.variables):
            names = ["seconds", *solved(self._group.variables)]
            values = {name: read_onto_axes(group, self._group, name, counterparts) for name in names}
        else:
            return np.zeros_like(is_held)
        if not group.is_in_place():
            return np.zeros_like(is_held)
        note_migration(group, self._layout)
        self._note_files_read(group.files_read)
        share_files(group.file_names(), group, self._group)
        if donor.outcome == FAILED:
            self.record_failures(dict(zip(numbers.tolist(), values["error"].tolist(), strict=True)))
        else:
            seconds = values.pop("seconds")
            self.record(CaseResults(numbers, dict(values), seconds))
        return is_held


def _donors(store: Store, layout: Layout, outcomes: Collection[int]) -> list[_Donor]:
    groups = [
        group
        for group in store.groups_of(layout.families)
        if can_donate(group, layout) and set(group.record["parameters"]) == layout.cases.columns.keys()
    ]
    groups.sort(key=lambda group: group.family != layout.family)
    donors = []
    for outcome in outcomes:
        for group in groups:
            with suppress(DamagedError):
                donors.append(_Donor(group, outcome))
    return donors


def _finished(store: Store, sweep: Sweep, layout: Layout, columns: Mapping[str, Array]) -> dict[str, Array]:
    """Gives those of the cases that the store holds a result or a failure for."""
    cases = combine(columns, {})
    if not len(cases):
        return dict(columns)
    return cases.take(np.flatnonzero(store.reuse(sweep.name, replace(layout, cases=cases)).status))


def _stored_type(values: Array) -> type:
    """Floats are rounded, so whole numbers with more digits than that leaves must stay integers."""
    if values.dtype.kind == "U":
        return str
    return int if values.dtype.kind == "i" and abs(values).max() >= 10**SIGNIFICANT_DIGITS else float


def compact(store: Store, sweep: Sweep, asked_for: Mapping[str, Array] | None = None) -> None:
    """Keep only the finished cases, in an order that does not depend on when they were asked for.

    They are those of its group or else, wherever the store holds them, those `asked_for`.
    """
    layout, group = sweep.recorded_layout(store, {}), store.stage(sweep.name)
    if asked_for is not None:
        columns = _finished(store, sweep, layout, asked_for)
    elif group and can_donate(group, layout) and group.cases.columns.keys() == layout.cases.columns.keys():
        columns = _finished(store, sweep, layout, group.cases.take(np.flatnonzero(group.status())))
    else:
        columns = layout.cases.take(np.zeros(0, int))
    if not len(distinct := np.unique(row_keys(columns), return_index=True)[1]):
        store.set_aside(sweep.name)
        return
    order = distinct[np.lexsort([columns[name][distinct] for name in sorted(columns, reverse=True)])]
    types = {name: _stored_type(column.values) for name, column in layout.cases.columns.items()}
    cases = combine({name: columns[name][order].astype(kind) for name, kind in types.items()}, {})
    store.install(sweep.name, replace(layout, cases=cases), sweep.derived.over(cases))
