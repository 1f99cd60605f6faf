"""A store as one HTML page that needs no other file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import cast

import jinja2
import numpy as np

from neon_hpc import plugins
from neon_hpc.reports.drawing import style
from neon_hpc.reports.parts import Part, Table, cell
from neon_hpc.reports.reading import StageResults, loaded
from neon_hpc.reports.sweeps import sweep_parts
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.failures import CommonFailure, failures_by_cause
from neon_hpc.store.group import Group
from neon_hpc.store.layout import FAILED, count_by_status
from neon_hpc.store.records import RootAttributes, kind_in_campaign
from neon_hpc.store.root import Store

TEMPLATE = Path(__file__).with_name("page.html.j2")

PartsOfKind = Callable[[StageResults], Iterable[Part]]


@dataclass
class PageSection:
    """What the page shows of one stage.

    Attributes:
        name: The stage's name.
        kind: Its kind.
        counts: The number of its cases that are "pending", "done" and "failed".
        core_hours: What the done cases took.
        parts: Its tables and pictures.
        note: Why some or all of those are missing.
    """

    name: str
    kind: str
    counts: dict[str, int]
    core_hours: float = 0.0
    parts: list[Part] = field(default_factory=list)
    note: str = ""


def page(store: Store) -> str:
    """Give the HTML that shows every stage of a store as it is at this moment."""
    root = store.attributes
    # The groups that stages keep beside their own come last.
    names = sorted(root["stages"], key=lambda name: name not in root["campaign"]["stages"])
    with style():
        sections = [_section(store, root, name) for name in names]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        campaign=root["campaign"],
        versions=root["versions"],
        made=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        sections=sections,
        cell=cell,
    )


def _section(store: Store, root: RootAttributes, name: str) -> PageSection:
    size = root["stages"][name]
    all_pending = {"pending": size["cases"], "done": 0, "failed": 0}
    group = store.stage(name)
    if group is None:
        return PageSection(name, kind_in_campaign(root, name), all_pending, note="It has not started.")
    section = PageSection(name, group.kind, all_pending)
    try:
        _fill(section, group, size.get("cores", 1))
    except DamagedError:
        section.note = "Some of its results are damaged. Running the campaign again computes them anew."
    except Exception:
        if group.is_in_place():  # else any error may come from reading two groups as one
            raise
    if not group.is_in_place():
        section.parts = []
        section.note = "A run rebuilt this stage while it was read. Make the report again."
    return section


def _fill(section: PageSection, group: Group, cores: float) -> None:
    """Add a group's results to its section bit by bit, so that all that precedes any damage is shown."""
    results = StageResults(group)
    section.counts = count_by_status(results.status)
    if failures := failures_by_cause(group, np.flatnonzero(results.status == FAILED)):
        section.parts.append(Table.of("Failures by cause", list(map(_failure_row, failures))))
    if not len(results.done):
        section.note = "No case is done."
        return
    section.core_hours = float(loaded(results["seconds"].sum())) * cores / 3600
    section.parts.extend(_parts_of_kind(group.kind)(results))


def _failure_row(failure: CommonFailure) -> dict[str, object]:
    example = ", ".join(f"{name} = {cell(value)}" for name, value in failure["example"].items())
    return {"cause": failure["cause"], "count": failure["count"], "such as": example}


def _parts_of_kind(kind: str) -> PartsOfKind:
    """Give the function that is installed to show a kind of stage, or else the general view."""
    if kind not in plugins.offered(plugins.REPORTS):
        return sweep_parts
    return cast(PartsOfKind, plugins.load(plugins.REPORTS, kind))
