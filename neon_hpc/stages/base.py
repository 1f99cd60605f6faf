"""What a campaign needs from a kind of stage."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import RunError
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.work import Work
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Derive
from neon_hpc.text.template import Template

# Gives an error inside it the place of these keys of the stage in the campaign file.
Place = Callable[..., AbstractContextManager[None]]


@dataclass(frozen=True, kw_only=True)
class Input:
    """A stage of this campaign or, with `store`, of another. `digest` refuses any other content."""

    stage: str
    store: str | None = None
    digest: str | None = None
    allow_failed: bool = False


class Stage(ABC):
    name: str
    count: int  # of cases
    inputs: Mapping[str, Input]
    files: list[str]  # that it reads, and that a submission freezes
    request: Request
    problem: tuple[Template[Any], Cases] | None = None  # that it solves or describes, and cases of it
    pool: str | None = None
    seconds: float | None = None  # estimated, for a case
    derived: Derive | None = None  # works out the outputs that are arithmetic on the others

    @property
    def needs_workers(self) -> bool:
        """Otherwise `install` finishes it."""
        return type(self).work is not Stage.work

    @property
    def own_store_inputs(self) -> list[str]:
        """The stages of its own campaign that it reads."""
        return [source.stage for source in self.inputs.values() if source.store is None]

    @property
    def inputs_that_may_fail(self) -> list[str]:
        return [key for key, source in self.inputs.items() if source.allow_failed]

    @property
    def groups(self) -> dict[str, dict[str, float]]:
        """Those that it keeps in the store: their number of cases, as far as that is known, and the cores for each."""
        return {self.name: {"cases": self.count, "cores": self.request.capacity.cpus * self.request.workers}}

    @abstractmethod
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        """What its group must hold, given its inputs. It refuses here all that cannot work.

        To check a stage ahead of time, it is also called with an `ExpectedGroup` for each unfinished input.
        """

    def install(self, store: Store, layout: Layout, *, retry_failed: bool) -> Group:
        """Bring its group up to date with all that needs no worker."""
        group = store.install(self.name, layout, self.derived, retry_failed=retry_failed)
        again = self.to_do_again(group, retry_failed)
        if layout.files_of:
            for name in [name for number in again.tolist() for name in layout.files_of(group.cases.one(number))]:
                group.file(name).unlink(missing_ok=True)
        if len(again):
            group.arrays["status"].erase(again)
            group.tidy(layout, retry_failed=False)
        return group

    def to_do_again(self, group: Group, retry_failed: bool) -> Array:
        """Gives the done cases that must be computed anew, such as those that lost a file. It changes nothing."""
        return np.zeros(0, int)

    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> Work:
        """The cases that `install` left pending. A stage that needs no worker leaves none."""
        raise RunError(f"Stage '{self.name}' has pending cases, and no worker can compute them.")
