"""A campaign file, read and checked."""

import graphlib
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from neon_hpc.config.context import Context, Written
from neon_hpc.config.document import Document
from neon_hpc.config.validation import validated
from neon_hpc.config.variables import given_from_outside, parse_overrides, portable, variables_in, worked_out
from neon_hpc.errors import InputError, suggestion
from neon_hpc.runtime.resources import Capacity, Request
from neon_hpc.stages.base import Stage, stage_class, stage_kinds
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.problem_entry import ProblemEntry, problem_kinds
from neon_hpc.store.layout import is_valid_name
from neon_hpc.text.files import Folder

__all__ = ["Campaign", "CampaignFile", "parse_overrides"]

NAME_RULE = (
    "This name becomes a folder's, so it cannot hold a slash or a character that does not print, "
    "start with . or _, or be longer than 200 bytes."
)
PRESET = "preset"  # the variable that chooses one of the presets


@dataclass(frozen=True, kw_only=True)
class CampaignFile:
    """The keys at the top of a campaign file.

    Attributes:
        name: The campaign's name, which its store takes. By default it is the file's.
        description: Text for the report.
        report: Whether each run ends by writing the report.
        variables: Values that the rest of the file can use, and that --set can replace.
        presets: Sets of values for the variables, of which the variable `preset` chooses one.
        problems: What can be solved, by name.
        stages: What is done, by name.
    """

    name: str | int | None = None
    description: str = ""
    report: bool = False
    variables: Written = field(default_factory=dict)
    presets: dict[str, Written] = field(default_factory=dict)
    problems: dict[str, Written] = field(default_factory=dict)
    stages: dict[str, Written]


class ReadCampaign:
    """A campaign file whose outline has been checked and whose variables have been worked out, but for its stages.

    Args:
        path: The file.
        overrides: Values for its variables, as --set gives them.
        mirror: For a submitted job, the folder under which the frozen files lie by their full paths.
        needs_stages: Whether a file without any is refused.

    Attributes:
        context: What its entries are read with.
        problems: The entries under `problems`.
        overrides: The values of --set, in a form that JSON can hold.
        resolved: The file's content with its name and the values of its variables, as the store records it.
    """

    def __init__(
        self,
        path: str | Path,
        overrides: Mapping[str, object] | None = None,
        mirror: str | None = None,
        *,
        needs_stages: bool = True,
    ) -> None:
        self.path = Path(os.path.abspath(path))
        self.folder = Folder(str(self.path.parent), mirror)
        self.document = Document.read(self.folder.locate(self.path.name) if mirror else path)
        with self.document.at():
            data = self.document.data
            file = validated(
                CampaignFile, data if needs_stages or not isinstance(data, dict) else data | {"stages": {}}
            )
            self.name = self.path.stem if file.name is None else str(file.name)
            _check_outline(self.name, file)
            if needs_stages and not file.stages:
                raise InputError("A campaign needs at least one stage.", ("stages",))
        given = {name: self._override(name, value, file) for name, value in (overrides or {}).items()}
        self.overrides = {name: portable(value) for name, value in given.items()}
        typed = file.variables | self._preset(file, given) | given
        variables = worked_out(typed, self.document, self.folder)
        self.context = Context(self.document, self.folder, variables, typed, file.stages)
        self.problems = {name: ProblemEntry(name, written, self.context) for name, written in file.problems.items()}
        self.resolved = {**self.document.data, "name": self.name, "variables": typed}

    def problem(self, name: str) -> ProblemEntry:
        """Give one of the `problems`."""
        if name not in self.problems:
            raise InputError(f"{self.document.name} has no problem '{name}'.{suggestion(name, self.problems)}")
        return self.problems[name]

    def _preset(self, file: CampaignFile, given: Mapping[str, object]) -> Written:
        """Give the values of the preset that is chosen, if one is."""
        for preset, values in file.presets.items():
            if unknown := [name for name in values if name not in file.variables]:
                cause = f"There is no variable '{unknown[0]}'.{suggestion(unknown[0], file.variables)}"
                raise self.document.error(cause, ("presets", preset, unknown[0]))
        chosen = given.get(PRESET, file.variables.get(PRESET))
        if not file.presets or chosen is None:
            return {}
        if str(chosen) not in file.presets:
            raise InputError(f"{self.document.name} has no preset '{chosen}'.{suggestion(chosen, file.presets)}")
        return file.presets[str(chosen)]

    def _override(self, name: str, value: object, file: CampaignFile) -> object:
        known = [*file.variables, PRESET] if file.presets else list(file.variables)
        if name not in known:
            hint = suggestion(name, known) or " It has no 'variables'."
            raise InputError(f"--set {name}: {self.document.name} has no such variable.{hint}")
        if name == PRESET:
            return value
        keys = variables_in([file.problems, file.stages], file.variables).get(name, ())
        return given_from_outside(value, keys, self.folder)


class Campaign(ReadCampaign):
    """The stages that a campaign file describes. `ReadCampaign` has its arguments.

    Attributes:
        stages: All of them by name, in an order in which each follows its inputs.
        notes: Sentences that name what was given and is not used.
    """

    def __init__(
        self, path: str | Path, overrides: Mapping[str, object] | None = None, mirror: str | None = None
    ) -> None:
        super().__init__(path, overrides, mirror)
        self.stages = self._in_order(_built_stages(self.context, self.problems))
        self.notes = self.context.notes

    @property
    def groups(self) -> dict[str, dict[str, float]]:
        """The groups of all stages, as `Stage.groups` describes them."""
        return {name: sizes for stage in self.stages.values() for name, sizes in stage.groups.items()}

    def default_store(self) -> Path:
        """Give the path of the store where none is named."""
        return Path("runs", f"{self.name}.zarr")

    def selected(self, only: Collection[str]) -> list[Stage]:
        """Give the stages with these names and those that their entries bring along, or all if none is named."""
        for name in only:
            if name not in self.stages:
                raise InputError(f"{self.document.name} has no stage '{name}'.{suggestion(name, self.stages)}")
        return [stage for stage in self.stages.values() if not only or stage.name in only or stage.entry.name in only]

    def check_fits(
        self,
        stage: Stage,
        nodes: list[Capacity],
        where: str,
        as_seen_by: Callable[[Request, list[Capacity]], list[Capacity]] = lambda request, nodes: nodes,
    ) -> None:
        """Refuse a stage whose workers these nodes could not hold.

        Args:
            stage: The stage.
            nodes: All that each node has.
            where: How to speak of the largest node.
            as_seen_by: Gives the nodes that one request must fit, where they depend on it.
        """
        for request in stage.requests:
            seen = as_seen_by(request, nodes)
            if not request.fits(seen):
                raise self.document.error(_why_unfit(request, seen, where), ("stages", stage.entry.name, "resources"))

    def _in_order(self, stages: Mapping[str, Stage]) -> dict[str, Stage]:
        needs = {name: stage.own_store_inputs for name, stage in stages.items()}
        try:
            return {name: stages[name] for name in graphlib.TopologicalSorter(needs).static_order()}
        except graphlib.CycleError as error:
            cycle = error.args[1]
            cause = f"These stages wait for one another: {' → '.join(cycle)}."
            raise self.document.error(cause, ("stages", cycle[0], "inputs")) from None


def _check_outline(name: str, file: CampaignFile) -> None:
    if not is_valid_name(name):
        raise InputError(NAME_RULE, ("name",))
    _check_kinds(file.problems, problem_kinds(), "problems")
    _check_kinds(file.stages, stage_kinds(), "stages")


def _check_kinds(entries: Mapping[str, Written], kinds: Collection[str], section: str) -> None:
    for name, written in entries.items():
        if not is_valid_name(name):
            raise InputError(NAME_RULE, (section, name))
        if "kind" not in written:
            raise InputError(f"The key 'kind' is missing. Choose from: {', '.join(kinds)}.", (section, name))
        kind = written["kind"]
        if str(kind) not in kinds:
            raise InputError(f"Unknown kind '{kind}'.{suggestion(kind, kinds)}", (section, name, "kind"))


def _built_stages(context: Context, problems: Mapping[str, ProblemEntry]) -> dict[str, Stage]:
    """Have each entry's kind build its stages."""
    stages = {}
    for name, written in context.stages.items():
        entry = Entry(name, context, problems)
        with entry.at():
            for stage in stage_class(written["kind"]).build(entry):
                if taken := [group for group in stage.groups if group != name and group in context.stages]:
                    raise InputError(f"This stage also makes one called '{taken[0]}', which is taken.")
                stages[stage.name] = stage
    return stages


def _why_unfit(request: Request, nodes: list[Capacity], where: str) -> str:
    need = request.capacity
    largest = max(nodes, key=lambda node: (node.gpus >= need.gpus, node.cpus >= need.cpus, node.memory))
    if room := sum(node.room_for(need) for node in nodes):
        return f"{request.workers} workers of {need} must run at once, and there is room for {room}."
    if request.memory is None and largest.holds(Capacity(need.cpus, need.gpus)):
        return (
            f"Its largest problem needs about {need.memory / 1e9:,.0f} GB of memory, "
            f"and {where} has {largest.memory / 1e9:.1f} GB. "
            "Are all lengths in µm or typed with a unit? If so, lower the resolution, or use a larger node, "
            "or enough ranks to span several."
        )
    if request.ranks > 1 and len(nodes) > 1:
        return (
            f"Its {request.ranks} ranks need {need} together, which the {len(nodes)} nodes do not hold: "
            f"{where} has {largest}. Ask for less under resources, or for more nodes."
        )
    return f"Each worker needs {need} on one node, and {where} has {largest}. Ask for less under resources."
