"""A store as one HTML page that needs no other file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from neon_hpc.reports import holograms, learning, sweeps
from neon_hpc.reports.drawing import style
from neon_hpc.reports.parts import Part, Table, cell
from neon_hpc.reports.reading import StageResults, loaded
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.failures import failures_by_cause
from neon_hpc.store.layout import FAILED, STATUS_NAMES
from neon_hpc.store.root import Store

# Any other kind of stage is shown as a sweep is.
PARTS: dict[str, Callable[[StageResults], Iterator[Part]]] = {
    "pictures": holograms.pictures_parts,
    "designer": holograms.designer_parts,
    "design": holograms.design_parts,
    "surrogate": learning.surrogate_parts,
    "active_learning": learning.active_parts,
    "screen": learning.screen_parts,
}


@dataclass
class PageSection:
    name: str
    kind: str
    counts: dict[str, int]
    core_hours: float = 0.0
    parts: list[Part] = field(default_factory=list)
    note: str = ""


def page(store: Store) -> str:
    attributes = store.attributes
    with style():
        sections = [
            _section(store, name, described, attributes["campaign"]) for name, described in attributes["stages"].items()
        ]
    sections.sort(key=lambda section: section.name not in attributes["campaign"]["stages"])  # helpers come last
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8")).render(
        campaign=attributes["campaign"],
        versions=attributes["versions"],
        made=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        sections=sections,
        cell=cell,
    )


def _section(store: Store, name: str, described: dict[str, Any], campaign: dict[str, Any]) -> PageSection:
    kind = campaign["stages"].get(name, {}).get("kind", "sweep")
    section = PageSection(name, kind, dict(zip(STATUS_NAMES, (described["cases"], 0, 0), strict=True)))
    if (group := store.stage(name)) is None:
        section.note = "It has not started."
        return section
    try:
        results = StageResults(group)
        section.counts = dict(zip(STATUS_NAMES, np.bincount(results.status, minlength=3).tolist(), strict=True))
        if failures := failures_by_cause(group, np.flatnonzero(results.status == FAILED)):
            rows = [
                own | {"example": ", ".join(f"{key} = {cell(value)}" for key, value in own["example"].items())}
                for own in failures
            ]
            section.parts.append(Table.of("Failures by cause", rows, {"example": "such as"}))
        if len(results.done):
            section.core_hours = float(loaded(results["seconds"].sum())[0]) * described.get("cores", 1) / 3600
            section.parts += PARTS.get(kind, sweeps.sweep_parts)(results)
        else:
            section.note = "No case is done."
    except DamagedError:
        section.note = "Some of its results are damaged. Running the campaign again computes them anew."
    except Exception:
        if group.is_in_place():
            raise
    if not group.is_in_place():
        section.parts, section.note = [], "A run rebuilt this stage while it was read. Make the report again."
    return section
