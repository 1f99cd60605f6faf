"""`kind: table`: imported results, stored as a sweep's are."""

import hashlib
from collections.abc import Mapping

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.cell_outputs import AMPLITUDES
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.shapes import Span
from neon_hpc.solvers.faces import shifts_to_reference_planes
from neon_hpc.stages.base import Stage, StageProblem
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.sweep.template import checked_template
from neon_hpc.stages.table.reader import Imported, read_results
from neon_hpc.stages.table.settings import TableSettings
from neon_hpc.store.cases import CASE, Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, PENDING, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Rows, failed_rows, write_rows
from neon_hpc.text.template import Template


class TableStage(Stage):
    """Imports a table of results. The driver reads it, so no worker is needed."""

    settings_class = TableSettings
    provides = frozenset({"results"})
    needs_workers = False
    seconds = 0.0

    def __init__(self, entry: Entry, settings: TableSettings) -> None:
        problem = entry.problem(settings.problem) if settings.problem else None
        imported = read_results(settings, problem.parameter_types if problem else {})
        super().__init__(entry, len(imported.cases))
        self.files.append(settings.file)
        self._imported = imported
        self._attributes = {}
        for note in imported.notes:
            entry.note(note, "file")
        if problem is None:
            return
        with_units = [name for name, unit in imported.units.items() if unit == "µm"]
        template = checked_template(entry, problem, imported.cases, with_units).template
        self.files += [path({}) for path in template.files.values() if not path.names]
        self._attributes = {"problem": template.described()}
        if not problem.is_function:
            self.problem = StageProblem(template, imported.cases)
        if settings.ports:
            with entry.at("ports"):
                _move_phases(imported, template, settings.ports)

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        settings = entry.read(TableSettings, verbatim=("parameters", "outputs", "units"))
        names = [*settings.parameters, *settings.outputs]
        for name in names:
            is_taken = name in (*BOOKKEEPING, CASE) or names.count(name) > 1
            if is_taken or not name.isidentifier() or name.startswith("_"):
                place = ("outputs" if name in settings.outputs else "parameters", name)
                raise InputError(f"The name '{name}' is taken, or is not made of letters, digits and _.", place)
        return [cls(entry, settings)]

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        imported = self._imported
        content = {name: hashlib.sha256(values.tobytes()).hexdigest() for name, values in imported.values.items()}
        variables = {
            name: Variable(values.dtype.name, units=imported.units.get(name))
            for name, values in imported.values.items()
        }
        identity = {"the table's values": content, "the table's rows": imported.cases.digest()}
        return Layout(identity, imported.cases, variables, units=imported.units, attributes=self._attributes)

    @override
    def install(self, store: Store, layout: Layout, *, retry_failed: bool) -> Group:
        """Write the pending cases. One that the table has no numbers for fails, and would fail again."""
        group = super().install(store, layout, retry_failed=False)
        pending = np.flatnonzero(group.status(verify=False) == PENDING)
        if not len(pending):
            return group
        gaps = self._imported.gaps
        is_gap = np.isin(pending, list(gaps))
        done = pending[~is_gap]
        values = {name: column[done] for name, column in self._imported.values.items()}
        blocks = [Rows(done, values | {"seconds": np.zeros(len(done))})]
        if is_gap.any():
            blocks.append(failed_rows({number: gaps[number] for number in pending[is_gap].tolist()}))
        write_rows(group, blocks)
        return group


def _move_phases(imported: Imported, template: Template[object], ports: Span) -> None:
    """Refer each case's Jones matrices to its problem's reference planes, in place of the heights `ports`."""
    # A real column of another name may hold only a magnitude.
    amplitudes = [
        name
        for name, values in imported.values.items()
        if name in ("jxx", "jyy") or (name in AMPLITUDES and np.iscomplexobj(values))
    ]
    if not amplitudes:
        raise InputError("ports move the phases of the outputs jxx to jyy and rxx to ryy, and this table has none.")
    # The pillar's shape and material do not matter, so most cases share their factor.
    cases = imported.cases
    layers = [
        placeholder for path, placeholder in template.placeholders.items() if path[0] not in ("shape", "material")
    ]
    relevant = Cases(cases.sizes, {name: cases.columns[name] for placeholder in layers for name in placeholder.names})
    distinct, which = np.unique(relevant.find_in(relevant, np.arange(len(cases))), return_inverse=True)
    factors: Array = np.array([_from_ports(template(cases.one(number)), ports) for number in distinct.tolist()])
    of_transmitted, of_reflected = factors[which].T
    for name in amplitudes:
        imported.values[name] = imported.values[name] * (of_reflected if name.startswith("r") else of_transmitted)


def _from_ports(problem: object, ports: Span) -> tuple[complex, complex]:
    if not isinstance(problem, MetaAtom):
        raise InputError("Phases can be moved from the ports for a problem of 'kind: meta_atom' only.")
    if problem.angle:
        raise InputError(
            f"Phases can be moved from the ports at normal incidence only; the angle is {problem.angle:g}."
        )
    if ports[0] > 0 or ports[1] < problem.height:
        raise InputError(f"The ports must lie outside the pillar, which reaches from 0 to {problem.height:g}.")
    return shifts_to_reference_planes(problem, ports)
