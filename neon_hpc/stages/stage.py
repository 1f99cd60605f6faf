"""What a campaign needs from a kind of stage."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from neon_hpc.errors import RunError
from neon_hpc.problems.template import Template
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.work import Work
from neon_hpc.stages.settings import Input
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout
from neon_hpc.store.root import Store

# Gives an error inside it the place of these keys of the stage in the campaign file.
Place = Callable[..., AbstractContextManager[None]]


class Stage(ABC):
    name: str
    count: int  # of cases
    inputs: Mapping[str, Input]
    files: list[str]  # that it reads, and that a submission freezes
    request: Request
    problem: tuple[Template[Any], Cases] | None = None  # that it solves or describes, and cases of it
    pool: str | None = None
    seconds: float | None = None  # estimated, for a case

    @property
    def groups(self) -> dict[str, dict[str, float]]:
        """Those that it keeps in the store: their number of cases, as far as that is known, and the cores for each."""
        return {self.name: {"cases": self.count, "cores": self.request.capacity.cpus * self.request.workers}}

    @abstractmethod
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        """What its group must hold, given its finished inputs."""

    def install(self, store: Store, layout: Layout, *, retry_failed: bool) -> Group:
        """Bring its group up to date with all that needs no worker."""
        return store.install(self.name, layout, retry_failed=retry_failed)

    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> Work:
        """The cases that `install` left pending. A stage that needs no worker leaves none."""
        raise RunError(f"Stage '{self.name}' has pending cases, and no worker can compute them.")
