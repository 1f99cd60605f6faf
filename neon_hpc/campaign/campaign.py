"""A campaign file, read and checked."""

import graphlib
import os
import pkgutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from neon_hpc.config.context import Context
from neon_hpc.config.document import Document
from neon_hpc.config.validation import validated
from neon_hpc.config.variables import given_from_outside, parse_overrides, portable, variables_in, worked_out
from neon_hpc.errors import InputError, suggestion
from neon_hpc.runtime.resources import Capacity
from neon_hpc.stages.base import Stage
from neon_hpc.stages.sweep.problem import PROBLEM_KINDS
from neon_hpc.store.layout import is_valid_name
from neon_hpc.text.files import Folder

__all__ = ["STAGE_KINDS", "Campaign", "CampaignFile", "parse_overrides"]


class StageKind(NamedTuple):
    """Where to import them from. Some import torch, which is slow."""

    builder: str  # from a stage's name and the `Context` to a list of stages
    settings: str


def _kind(builder: str, settings: str) -> StageKind:
    return StageKind(f"neon_hpc.stages.{builder}", f"neon_hpc.stages.{settings}")


STAGE_KINDS = {
    "sweep": _kind("sweep.building:build_sweep", "sweep.settings:SweepSettings"),
    "table": _kind("table.building:build_table", "table.reader:TableSettings"),
    "pictures": _kind("holograms.building:build_pictures", "pictures.stage:PicturesSettings"),
    "designer": _kind("holograms.building:build_designer", "designer.stage:DesignerSettings"),
    "design": _kind("holograms.building:build_design", "design.stage:DesignSettings"),
    "surrogate": _kind("surrogate.building:build_surrogate", "surrogate.stage:SurrogateSettings"),
    "active_learning": _kind("choosing.building:build_active_learning", "choosing.settings:ActiveSettings"),
    "screen": _kind("choosing.building:build_screen", "choosing.settings:ScreenSettings"),
}
PRESET = "preset"


@dataclass(frozen=True, kw_only=True)
class CampaignFile:
    name: str | int | None = None
    description: str = ""
    report: bool = False
    variables: dict[str, Any] = field(default_factory=dict)
    presets: dict[str, dict[str, Any]] = field(default_factory=dict)
    problems: dict[str, dict[str, Any]] = field(default_factory=dict)
    stages: dict[str, dict[str, Any]]


class Campaign:
    """`stages` come in an order in which each follows its inputs. `notes` name what was given and is not used."""

    def __init__(self, path: str | Path, overrides: Mapping[str, Any] | None = None, mirror: str | None = None) -> None:
        self.path = Path(os.path.abspath(path))
        self.folder = Folder(str(self.path.parent), mirror)
        self.document = Document.read(self.folder.locate(self.path.name) if mirror else path)
        with self.document.at():
            file = validated(CampaignFile, self.document.data)
            self.name = self.path.stem if file.name is None else str(file.name)
            if not is_valid_name(self.name):
                raise InputError(
                    "The name becomes a folder's: it cannot hold a slash, nor start with . or _.", ("name",)
                )
            _check_kinds(file.problems, PROBLEM_KINDS, "problems")
            _check_kinds(file.stages, STAGE_KINDS, "stages")
            if not file.stages:
                raise InputError("A campaign needs at least one stage.", ("stages",))
        known = file.variables | ({PRESET: None} if file.presets else {})
        given = {name: self._override(name, value, file, known) for name, value in (overrides or {}).items()}
        self.overrides = {name: portable(value) for name, value in given.items()}
        typed = file.variables | self._preset(file, given) | given
        variables = worked_out(typed, self.document, self.folder)
        context = Context(self.document, self.folder, variables, typed, file.problems, file.stages)
        stages: dict[str, Stage] = {}
        self._written_as: dict[str, str] = {}  # one entry of the file may make several stages
        for name, raw in file.stages.items():
            for stage in pkgutil.resolve_name(STAGE_KINDS[raw["kind"]].builder)(name, context):
                for taken in stage.groups.keys() & file.stages.keys() - {name}:
                    raise self.document.error(
                        f"This stage also makes one called '{taken}', which is taken.", ("stages", name)
                    )
                stages[stage.name], self._written_as[stage.name] = stage, name
        self.stages = {name: stages[name] for name in self._order(stages)}
        self.notes = context.notes
        self.resolved = {**self.document.data, "name": self.name, "variables": typed}

    @property
    def groups(self) -> dict[str, dict[str, float]]:
        return {name: own for stage in self.stages.values() for name, own in stage.groups.items()}

    def default_store(self) -> Path:
        return Path("runs", f"{self.name}.zarr")

    def selected(self, only: Collection[str]) -> list[Stage]:
        for name in only:
            if name not in self.stages:
                raise InputError(f"{self.document.name} has no stage '{name}'.{suggestion(name, self.stages)}")
        return [stage for name, stage in self.stages.items() if not only or {name, self._written_as[name]} & set(only)]

    def check_fits(self, stage: Stage, nodes: Collection[Capacity], where: str) -> None:
        """Refuse a stage whose worker no node could hold."""
        need = stage.request.capacity
        if stage.request.fits(nodes):
            return
        largest = max(nodes, key=lambda node: (node.gpus >= need.gpus, node.cpus >= need.cpus, node.memory))
        if room := sum(node.room_for(need) for node in nodes):
            cause = f"{stage.request.workers} workers of {need} must run at once, and there is room for {room}."
        elif stage.request.memory is None and largest.holds(Capacity(need.cpus, need.gpus)):
            cause = (
                f"Its largest problem needs about {need.memory / 1e9:,.0f} GB of memory, "
                f"and {where} has {largest.memory / 1e9:.1f} GB. "
                "Are all lengths in µm or typed with a unit? If so, lower the resolution or use a larger node."
            )
        else:
            cause = f"Each worker needs {need} on one node, and {where} has {largest}. Ask for less under resources."
        raise self.document.error(cause, ("stages", self._written_as[stage.name], "resources"))

    def _preset(self, file: CampaignFile, given: Mapping[str, Any]) -> dict[str, Any]:
        for preset, values in file.presets.items():
            for name in values.keys() - file.variables.keys():
                cause = f"There is no variable '{name}'.{suggestion(name, file.variables)}"
                raise self.document.error(cause, ("presets", preset, name))
        if not file.presets or (chosen := given.get(PRESET, file.variables.get(PRESET))) is None:
            return {}
        if str(chosen) not in file.presets:
            raise InputError(f"{self.document.name} has no preset '{chosen}'.{suggestion(chosen, file.presets)}")
        return file.presets[str(chosen)]

    def _override(self, name: str, value: Any, file: CampaignFile, variables: Mapping[str, Any]) -> Any:
        if name not in variables:
            hint = suggestion(name, variables) or " It has no 'variables'."
            raise InputError(f"--set {name}: {self.document.name} has no such variable.{hint}")
        uses = variables_in([file.problems, file.stages], file.variables)
        return value if name == PRESET else given_from_outside(value, uses.get(name, ()), self.folder)

    def _order(self, stages: Mapping[str, Stage]) -> list[str]:
        needs = {
            name: [source.stage for source in stage.inputs.values() if source.store is None]
            for name, stage in stages.items()
        }
        try:
            return list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1]
            raise self.document.error(
                f"These stages wait for one another: {' → '.join(cycle)}.", ("stages", cycle[0], "inputs")
            ) from None


def _check_kinds(entries: Mapping[str, Mapping[str, Any]], kinds: Collection[str], section: str) -> None:
    for name, entry in entries.items():
        if not is_valid_name(name):
            raise InputError("This name cannot hold a slash, nor start with . or _.", (section, name))
        if "kind" not in entry:
            raise InputError(f"The key 'kind' is missing. Choose from: {', '.join(kinds)}.", (section, name))
        if str(entry["kind"]) not in kinds:
            raise InputError(
                f"Unknown kind '{entry['kind']}'.{suggestion(entry['kind'], kinds)}", (section, name, "kind")
            )
