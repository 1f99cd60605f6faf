"""What a campaign needs from a kind of stage, and the lookup of the kinds that are installed.

A package offers a kind by an entry point in the group `neon_hpc.stages`, whose name is the `kind` in a campaign file.
"""

import dataclasses
import typing
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from neon_hpc import plugins
from neon_hpc.arrays import Array
from neon_hpc.errors import RunError
from neon_hpc.identity import identity_of
from neon_hpc.runtime.resources import Capacity, Request
from neon_hpc.runtime.work import Work
from neon_hpc.stages.input_identity import inputs_identity
from neon_hpc.stages.problem_files import count_problem_files, keep_problem_files
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.task import StageTask, watched_inputs
from neon_hpc.stages.work import StageWork
from neon_hpc.store.cases import Cases
from neon_hpc.store.expected import ExpectedGroup
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Derive
from neon_hpc.text.files import digest
from neon_hpc.text.template import Template
from neon_hpc.text.trees import with_leaves

if TYPE_CHECKING:
    from neon_hpc.stages.entry import Entry
    from neon_hpc.stages.holograms.downloads import Download


@dataclass(frozen=True, kw_only=True)
class Input:
    """A stage whose results another stage reads.

    Attributes:
        stage: Its name.
        store: The path of another campaign's store that holds it. By default it is a stage of this campaign.
        digest: The digest that its content must have, as `neon-hpc plan --json` shows it.
        allow_failed: Whether it may be read although some of its cases have failed.
    """

    stage: str
    store: str | None = None
    digest: str | None = None
    allow_failed: bool = False


class StageProblem(NamedTuple):
    """The problem that a stage solves or describes, with cases of it."""

    template: Template[object]
    cases: Cases


class Stage(ABC):
    """One step of a campaign, with a group of its own in the store.

    A subclass sets `settings_class`, and defines `layout`, `task`, and either `build` or an `__init__` that takes
    just the entry. The campaign then computes only those cases that the store lacks, once all the inputs are finished.

    Args:
        entry: Its entry in the campaign file.
        count: The number of its cases, as far as that is known before its inputs are.
        resources: What each of its workers gets.
        inputs: The stages that it reads, under keys of its own choosing. Each comes from `Entry.input`.
        files: The full paths of the files that it reads. A submission freezes them, and an edit stops a run.
        name: That of its group, if it is not the entry's.

    Attributes:
        settings_class: The frozen dataclass whose fields are the keys of its entry, with `kind: Literal["…"]`.
        provides: What other stages can take from it. Those of this package ask for 'results' (parameters and outputs,
            as a sweep has them), 'pictures', 'designer', 'coupling' or 'surrogate'.
        version: Raise it whenever the same settings give other results. `usual_identity` counts it.
        needs_workers: False for a stage that `install` finishes.
        seconds: The estimated time of a case, which `plan` shows until a run has measured it.
    """

    settings_class: ClassVar[type]
    provides: ClassVar[frozenset[str]] = frozenset()
    version: ClassVar[int] = 1
    needs_workers: ClassVar[bool] = True

    seconds: float | None = None
    problem: StageProblem | None = None
    derived: Derive | None = None  # works out the outputs that are arithmetic on the others

    def __init__(
        self,
        entry: "Entry",
        count: int,
        *,
        resources: Resources = Resources(),  # noqa: B008 - it is frozen
        inputs: Mapping[str, Input] | None = None,
        files: Iterable[str] = (),
        name: str | None = None,
    ) -> None:
        self.entry = entry
        self.name = name or entry.name
        self.count = count
        self.inputs = dict(inputs or {})
        self.files = list(files)
        self.digests = {path: digest(path) for path in self.files}
        self.request = resources.request()
        self.pool = resources.pool
        self.limits = resources.limits(self.name)

    @classmethod
    def build(cls, entry: "Entry") -> list["Stage"]:
        """Read an entry of the campaign file, and give the stage, with any that it brings along.

        By default the stage is made from the entry alone. An `InputError` that is raised here is shown with the line
        of the key that its `path` leads to.
        """
        return [cls(entry)]  # type: ignore[call-arg]

    @abstractmethod
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        """Give the identity, the cases and the variables of the stage's group, or refuse all that cannot work.

        To check a stage ahead of time, `plan` also calls this with an `ExpectedGroup` for each unfinished input.
        """

    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        """Give what a worker does with each case. Only a stage that defines `work` itself can do without."""
        raise RunError(f"Stage '{self.name}' has pending cases, and {type(self).__name__} defines no task.")

    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> Work:
        """Give the queue of the cases that `install` has left pending."""
        task = self.task(store, layout, inputs).watching(self.watched_files(inputs))
        return StageWork(store, group, layout, self.derived, task, self.request, self.limits)

    def usual_identity(
        self, settings: object, inputs: Mapping[str, Group], leave_out: Iterable[str] = ()
    ) -> dict[str, object]:
        """Give an identity for a `Layout` that counts the version, the settings, and the content of files and inputs.

        It does not count defaults, resources, the paths of `files`, or the settings that have the key of an input.

        Args:
            settings: The stage's settings.
            inputs: The groups of its inputs.
            leave_out: The further settings that do not count, such as those that only make the cases.
        """
        counted = with_leaves(identity_of(settings, leave_out=[*self.inputs, *leave_out]), self._by_content)
        assert isinstance(counted, dict)
        return {
            "version": self.version,
            **counted,
            "files' content": [*self.digests.values()],
            **inputs_identity(inputs),
        }

    def _by_content(self, value: object) -> object:
        return self.digests.get(value, value) if isinstance(value, str) else value

    def watched_files(self, inputs: Mapping[str, Group]) -> dict[str, str]:
        """Give the digest of each file that must not change while the stage runs."""
        return self.digests | watched_inputs(inputs)

    def recorded_layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        """Give the `layout` with the stage's kind, which its group records."""
        with self.entry.at():
            return replace(self.layout(store, inputs), kind=kind_of(type(self)))

    def install(self, store: Store, layout: Layout, *, retry_failed: bool) -> Group:
        """Bring the stage's group up to date with all that needs no worker, and give it."""
        group = store.install(self.name, layout, self.derived, retry_failed=retry_failed)
        again = self.to_do_again(group, retry_failed)
        if len(again):
            _reopen(group, layout, again)
        if self.problem:
            keep_problem_files(group, self.entry.folder)
        return group

    def to_do_again(self, group: Group, retry_failed: bool) -> Array:
        """Give the numbers of the done cases that must be computed anew: those that have lost a file."""
        needed = self.files_needed(group)
        folder = group.file("")
        present = set(group.file_names()) if needed else set()  # one listing costs a network disk far less than stats

        def is_usable(name: str) -> bool:
            file = folder / name
            return (name in present or file.exists()) and self.is_whole(file)

        lost = [number for number, names in needed.items() if not all(map(is_usable, names))]
        return np.array(lost, int)

    def files_needed(self, group: Group) -> Mapping[int, list[str]]:
        """Give the names of the group's files that each done case must have, by the case's number."""
        outputs = [name for name, variable in group.variables.items() if variable.is_file]
        if not outputs:
            return {}
        done = done_cases(group)
        columns = [group.arrays[name].read(done).tolist() for name in outputs]
        return {number: list(filter(None, names)) for number, *names in zip(done.tolist(), *columns, strict=True)}

    def count_kept_files(self, layout: Layout, variables: Mapping[str, Variable]) -> int:
        """Count the files beside the arrays of its finished group, which has these outputs, for `plan`."""
        returned = len(layout.cases) * sum(variable.is_file for variable in variables.values())
        needed = {} if layout.open_ended else self.files_needed(ExpectedGroup(self.name, layout))
        copies = count_problem_files(layout, self.entry.folder) if self.problem else 0
        return returned + len({name for names in needed.values() for name in names}) + copies

    def is_whole(self, file: Path) -> bool:
        """Say whether one of the `files_needed`, which is known to be there, can still be used."""
        return True

    def downloads(self) -> list["Download"]:
        """List the public files that its cases need, without fetching any. A submission brings them along."""
        return []

    @property
    def requests(self) -> list[Request]:
        """What each kind of worker that it uses needs."""
        return [self.request]

    def fits(self, nodes: list[Capacity]) -> bool:
        """Say whether these nodes, if empty, hold each kind of its workers."""
        return all(request.fits(nodes) for request in self.requests)

    @property
    def limit_keys(self) -> set[str]:
        """The keys of all limits under which its workers run."""
        return set(self.limits)

    @property
    def own_store_inputs(self) -> list[str]:
        """The names of the stages of its own campaign that it reads."""
        return [source.stage for source in self.inputs.values() if source.store is None]

    @property
    def inputs_that_may_fail(self) -> list[str]:
        """The keys of the inputs that are read although some of their cases have failed."""
        return [key for key, source in self.inputs.items() if source.allow_failed]

    @property
    def groups(self) -> dict[str, dict[str, float]]:
        """The groups that it keeps, each with its number of cases, as far as that is known, and the cores for one."""
        return {self.name: {"cases": self.count, "cores": self.request.capacity.cpus * self.request.workers}}


def done_cases(group: Group) -> Array:
    """Give the numbers of the cases that a group shows as done, without reading their results."""
    return np.flatnonzero(group.status(verify=False) == DONE)


def _reopen(group: Group, layout: Layout, numbers: Array) -> None:
    """Make done cases pending. Their files go first, so that no later run takes those for new ones."""
    if layout.files_of:
        for number in numbers.tolist():
            for name in layout.files_of(group.cases.one(number)):
                group.file(name).unlink(missing_ok=True)
    group.arrays["status"].erase(numbers)
    group.tidy(layout, retry_failed=False)


def stage_kinds() -> list[str]:
    """Give the kinds of stage that are installed. None is imported."""
    return list(plugins.offered(plugins.STAGES))


@cache
def stage_class(kind: str) -> type[Stage]:
    """Import and give the class of one of the `stage_kinds`."""
    offered = plugins.load(plugins.STAGES, kind)
    if not (isinstance(offered, type) and issubclass(offered, Stage)):
        raise RunError(f"The stage '{kind}' must be a subclass of neon_hpc.stages.Stage; it is {offered!r}.")
    if kind_of(offered) != kind:
        raise RunError(f"The `settings_class` of {offered.__name__} must have the field kind: Literal['{kind}'].")
    return offered


@cache
def kind_of(stage: type[Stage]) -> str | None:
    """Give the kind that a class's settings name, if they name one."""
    settings = getattr(stage, "settings_class", None)
    if not dataclasses.is_dataclass(settings):
        return None
    return next(iter(typing.get_args(typing.get_type_hints(settings).get("kind"))), None)


def kind_provides(kind: str, what: str) -> bool:
    """Say whether a kind of stage is installed, and has this among what it `provides`."""
    return kind in stage_kinds() and what in stage_class(kind).provides
