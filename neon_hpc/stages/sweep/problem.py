"""What a sweep needs from the problem that it sweeps, be that a solver's or a function of the user's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from neon_hpc.arrays import Array
from neon_hpc.solvers.base import accuracy_keys
from neon_hpc.stages.sweep.python.function import FUNCTION, HOW_IT_IS_RUN
from neon_hpc.stages.sweep.settings import SweepSettings
from neon_hpc.stages.task import StageTask
from neon_hpc.stages.twins import Twins
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout, Variable
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.root import Store
from neon_hpc.text.template import Template


@dataclass(frozen=True)
class OutputLayout:
    """The part of a group's layout that its problem decides: the variables, their axes, and further attributes."""

    variables: dict[str, Variable] = field(default_factory=dict)
    coordinates: dict[str, Array] = field(default_factory=dict)
    attributes: dict[str, object] = field(default_factory=dict)


class SweptProblem(ABC):
    """A problem over the cases of one sweep.

    Attributes:
        template: Makes the problem of a case.
        settings: The sweep's.
        cases: All its cases.
        parameters: Those that it uses.
        ranks: The number that it solves a case on.
        open_ended: Whether its outputs are known only from its results.
        additions: Those of its outputs that results of earlier releases lack.
        files: Those that it reads, beyond the ones that the template names.
        max_concurrent: The most cases of it that may run at once, over all stages.
        seconds: The estimated time of an average case.
        memory: The estimated bytes for the largest case.
    """

    open_ended = False
    additions: frozenset[str] = frozenset()
    max_concurrent: int | None = None
    seconds: float | None = None
    memory = 0.0

    def __init__(self, template: Template[object], settings: SweepSettings, cases: Cases) -> None:
        self.template = template
        self.settings = settings
        self.cases = cases
        self.parameters = template.parameters
        self.ranks = settings.resources.ranks
        self.files: list[str] = []

    @abstractmethod
    def identity(self) -> dict[str, object]:
        """Give all that decides the numbers, beside the parameters, the template's files and the inputs."""

    @abstractmethod
    def earlier_identities(self) -> list[EarlierIdentity]:
        """Give what `identity` gave for this problem in earlier releases, as far as those results are still right."""

    @abstractmethod
    def outputs(self, earlier: Group | None = None) -> OutputLayout:
        """Give what is stored of each case. `earlier` is a group of this family whose fields should stay usable."""

    @abstractmethod
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        """Give what a worker does with each case."""

    def twins(self, layout: Layout) -> Twins | None:
        """Give the pairs of a layout's cases that one solve answers, if the problem has a symmetry."""
        return None

    def is_unchanged(self, name: str, digest: str) -> bool:
        """Say whether a file that the cases were found to read as they ran still has this digest."""
        return True


def physics_of(problem: Mapping[str, object]) -> dict[str, object]:
    """Give a problem as a group records it, without the keys that only say how it is solved."""
    left_out = HOW_IT_IS_RUN if problem.get("kind") == FUNCTION else accuracy_keys(problem)
    return {key: value for key, value in problem.items() if key not in left_out and value not in ([], {})}
