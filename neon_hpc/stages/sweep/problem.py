"""What a sweep needs from a kind of problem, and the list of those kinds."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from neon_hpc.arrays import Array
from neon_hpc.stages.sweep.settings import SweepSettings
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Variable
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.text.files import Folder
from neon_hpc.text.template import Template

__all__ = ["PROBLEM_KINDS", "EarlierIdentity", "Evaluator", "OutputLayout", "SweptProblem", "Twins", "model_class"]

PROBLEM_KINDS = {
    "helmholtz": "neon_hpc.stages.sweep.helmholtz_model:HelmholtzModel",
    "meta_atom": "neon_hpc.stages.sweep.meta_atom_model:MetaAtomModel",
    "python": "neon_hpc.stages.sweep.python.problem:PythonModel",
}


class Evaluator(Protocol):
    """Pickled to the workers. Every rank of a gang calls it, and only rank 0's answer counts."""

    def start(self, comm: Any) -> None: ...

    def __call__(self, case: dict[str, Any]) -> dict[str, Any]: ...


@dataclass(frozen=True)
class OutputLayout:
    variables: dict[str, Variable] = field(default_factory=dict)
    coordinates: dict[str, Array] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Twins:
    """For each case, the one whose results are its own under other names, or -1."""

    numbers: Array
    names: Mapping[str, str]


class SweptProblem(ABC):
    """A problem over the cases of one sweep. `examples` are the numbers of cases that show its extremes."""

    schema: ClassVar[type]
    open_ended: ClassVar[bool] = False  # its outputs are known only from its results

    def __init__(
        self, template: Template[Any], settings: SweepSettings, cases: Cases, examples: list[int], folder: Folder
    ) -> None:
        self.template, self.settings, self.cases, self.examples, self.folder = (
            template,
            settings,
            cases,
            examples,
            folder,
        )
        self.parameters, self.ranks = template.parameters, settings.resources.ranks
        self.files: list[str] = []  # beyond those that the template names
        self.max_concurrent: int | None = None
        self.seconds: float | None = None  # for an average case
        self.memory = 0.0  # for the largest

    @classmethod
    def table_columns(cls, raw: Mapping[str, Any], names: set[str], folder: Folder) -> set[str] | None:
        """Which columns of a table of cases to read, given the names in the problem; None for all."""
        return names

    def twins(self, cases: Cases) -> Twins | None:
        return None

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """All that decides the numbers, beside the parameters, the template's files and the inputs."""

    def earlier_identities(self) -> list[EarlierIdentity]:
        """What `identity` gave for this problem in earlier releases, as far as those results are still right."""
        return []

    def is_unchanged(self, name: str, digest: str) -> bool:
        """Whether a file that the cases were found to read as they ran still has this digest."""
        return True

    @abstractmethod
    def outputs(self, earlier: Group | None) -> OutputLayout:
        """`earlier` is the latest group of this family, whose results should stay usable."""

    @abstractmethod
    def evaluator(self, outputs: OutputLayout, inputs: Mapping[str, Group]) -> Evaluator: ...


def model_class(kind: str) -> type[SweptProblem]:
    module, name = PROBLEM_KINDS[kind].split(":")
    return getattr(importlib.import_module(module), name)
