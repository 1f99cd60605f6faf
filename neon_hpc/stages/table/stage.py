"""`kind: table`: imported results, stored as a sweep's are."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.shapes import Span
from neon_hpc.runtime.resources import Request
from neon_hpc.stages.base import Stage
from neon_hpc.stages.table.reader import Imported
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import FAILED, PENDING, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Rows, write_rows
from neon_hpc.text.template import Template


def from_ports_to_faces(template: Template[Any], cases: Cases, ports: Span) -> Array:
    """The factor that refers each case's transmission to its problem's reference planes."""
    if not isinstance(template.example, MetaAtom):
        raise InputError("Phases can be moved from the ports for a problem of 'kind: meta_atom' only.")
    used = {
        path: placeholder for path, placeholder in template.placeholders.items() if path[0] not in ("shape", "material")
    }
    layers = Template(template.example, used)
    relevant = Cases(cases.sizes, {name: cases.columns[name] for name in layers.parameters})
    alike, which = np.unique(relevant.find_in(relevant, np.arange(len(cases))), return_inverse=True)
    factors = []
    for number in alike.tolist():
        problem: MetaAtom = template(cases.one(number))
        if ports[0] > 0 or ports[1] < problem.height:
            raise InputError(f"The ports must lie outside the pillar, which reaches from 0 to {problem.height:g}.")
        lower, upper = problem.reference_planes or (0, problem.height)
        below, above = (np.sqrt(permittivity(medium, problem.wavelength)) for medium in (problem.below, problem.above))
        factors.append(
            np.exp(-2j * np.pi / problem.wavelength * (below * (lower - ports[0]) + above * (ports[1] - upper)))
        )
    return np.array(factors)[which]


class TableStage(Stage):
    def __init__(self, name: str, imported: Imported, files: list[str], template: Template[Any] | None) -> None:
        self.name, self.count, self.inputs, self.files = name, len(imported.cases), {}, files
        self.request, self.seconds = Request(), 0.0
        self._imported, self._attributes = imported, {"problem": template.described()} if template else {}
        self.problem = (template, imported.cases) if template and template.example.kind != "python" else None

    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        imported = self._imported
        content = {name: hashlib.sha256(values.tobytes()).hexdigest() for name, values in imported.values.items()}
        variables = {
            name: Variable(values.dtype.name, units=imported.units.get(name))
            for name, values in imported.values.items()
        }
        identity = {"the table's values": content, "the table's rows": imported.cases.digest()}
        return Layout(identity, imported.cases, variables, units=imported.units, attributes=self._attributes)

    def install(self, store: Store, layout: Layout, *, retry_failed: bool) -> Group:
        group, gaps = store.install(self.name, layout), self._imported.gaps
        pending = np.flatnonzero(group.status(verify=False) == PENDING)
        missing = np.isin(pending, list(gaps))
        if len(pending):
            done, failed = pending[~missing], pending[missing]
            values = {name: column[done] for name, column in self._imported.values.items()} | {
                "seconds": np.zeros(len(done))
            }
            causes = np.array([gaps[number] for number in failed.tolist()], np.dtypes.StringDType())
            write_rows(group, [Rows(done, values), Rows(failed, {"error": causes}, FAILED)])
        return group
