"""Keeping the groups of a store in step with a campaign, as the inputs of its stages become ready."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.division import is_made_at_once
from neon_hpc.campaign.foresight import Foresight
from neon_hpc.campaign.inputs import ready_inputs
from neon_hpc.runtime.work import Work
from neon_hpc.stages.base import Input, Stage
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout
from neon_hpc.store.reuse import is_current
from neon_hpc.store.root import Store


class Installer:
    """A stage is blocked until its inputs are settled, is then installed, runs if cases are pending, and is settled.

    Args:
        campaign: The stages.
        store: Where their groups lie.
        selected: The names of those that are to run. Any other is settled as soon as it is installed.
        outside: The groups of other stores that they read.
        retries: Asked once with a selected stage's name, whether its failed cases are to be tried again.

    Attributes:
        settled: The groups that this run will change no more.
        blocked: For each selected stage that cannot start yet, the input that it waits for.
        readers: The names of the stages that read each stage.
    """

    def __init__(
        self,
        campaign: Campaign,
        store: Store,
        selected: Collection[str],
        outside: Mapping[Input, Group],
        retries: Callable[[str], bool],
    ) -> None:
        self.settled: dict[str, Group] = {}
        self.blocked: dict[str, str] = {}
        self.readers: dict[str, list[str]] = {name: [] for name in campaign.stages}
        for name, stage in campaign.stages.items():
            for source in stage.own_store_inputs:
                self.readers[source].append(name)
        self._campaign = campaign
        self._store = store
        self._selected = selected
        self._outside = outside
        self._retries = retries
        self._installed: dict[str, Layout] = {}
        self._withdrawn: set[str] = set()
        self._places = {name: place for place, name in enumerate(campaign.stages)}
        self._is_alone = True
        self._out_of_reach: set[str] = set()

    def make_way_for(self, stages_beside: Collection[str]) -> None:
        """From here on, let other drivers write these stages, and read any that is not selected."""
        self._is_alone = False
        for name, stage in self._campaign.stages.items():
            is_written_beside = name in stages_beside and not is_made_at_once(stage)
            if is_written_beside or not self._out_of_reach.isdisjoint(stage.own_store_inputs):
                self._out_of_reach.add(name)

    def prepare(self, candidates: Iterable[str]) -> Iterator[tuple[Group, Work]]:
        """Install those of these stages whose inputs are ready, and then their readers. Give those that have work."""
        in_file_order = [(self._places[name], name) for name in candidates]
        heapq.heapify(in_file_order)
        while in_file_order:
            _, name = heapq.heappop(in_file_order)
            if name in self._installed or name in self._out_of_reach:
                continue
            stage = self._campaign.stages[name]
            inputs = ready_inputs(stage, self.settled, self._outside)
            if isinstance(inputs, str):
                self._block(name, cause=inputs)
            elif started := self._install(stage, inputs):
                yield started
            else:
                for reader in self.readers[name]:
                    heapq.heappush(in_file_order, (self._places[reader], reader))

    def check_blocked_stages(self) -> None:
        """Refuse now, as far as can be foreseen, what a stage would refuse once its inputs have been computed."""
        foresight = Foresight(self._store, self.settled, self._outside)
        for name, layout in self._installed.items():
            foresight.expect(name, layout)
        for name, stage in self._campaign.stages.items():
            if name in self.blocked:
                foresight.check(stage)

    def _may_change(self, stage: Stage, *, can_stay: bool) -> bool:
        """Tell whether it is certain that no other driver reads a stage's group."""
        if self._is_alone or not (self._store.path / stage.name).exists():
            return True
        return stage.name in self._selected and not (can_stay and is_made_at_once(stage))

    def _block(self, name: str, cause: str) -> None:
        if self._is_alone or name in self._selected:
            self._withdraw([name])
        if name in self._selected:
            self.blocked[name] = cause

    def _install(self, stage: Stage, inputs: Mapping[str, Group]) -> tuple[Group, Work] | None:
        """Bring a stage's group up to date, and give it with its work unless that settles it."""
        name = stage.name
        is_selected = name in self._selected
        self.blocked.pop(name, None)
        layout = stage.recorded_layout(self._store, inputs)
        self._installed[name] = layout
        stored = self._store.stage(name)
        can_stay = is_current(stored, layout)
        if not self._may_change(stage, can_stay=can_stay):
            if stored and can_stay:
                self.settled[name] = stored
            return None
        if not can_stay:
            self._withdraw(self.readers[name])
        group = stage.install(self._store, layout, retry_failed=is_selected and self._retries(name))
        if not is_selected or group.status(verify=False).all():
            self.settled[name] = group
            return None
        self._withdraw(self.readers[name])
        return group, stage.work(self._store, group, layout, inputs)

    def _withdraw(self, names: Iterable[str]) -> None:
        """Set aside stages whose inputs are being replaced, and all that read them, before the inputs change.

        So however the run ends, none is shown as done. What is still right comes back when it is installed.
        """
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name not in self._withdrawn:
                self._withdrawn.add(name)
                self._store.set_aside(name, with_failures=True)
                waiting += self.readers[name]
