"""Checking stages before their inputs exist, so that a mistake in a late stage costs no hours of solving."""

from collections.abc import Mapping

from neon_hpc.campaign.inputs import shortfall
from neon_hpc.stages.base import Input, Stage
from neon_hpc.store.expected import ExpectedGroup, NotYetKnownError
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout
from neon_hpc.store.root import Store


class Foresight:
    """Lays out stages on stand-ins for their unfinished inputs. Each stage must be passed to it after its inputs."""

    def __init__(self, store: Store, finished: Mapping[str, Group], outside: Mapping[Input, Group]) -> None:
        self._store = store
        self._finished = finished
        self._outside = outside
        self._layouts: dict[str, Layout] = {}

    def expect(self, name: str, layout: Layout) -> None:
        """Note what a stage will hold once all its cases are done."""
        self._layouts[name] = layout

    def check(self, stage: Stage) -> Layout | None:
        """Raise what the stage would raise once its inputs are there, and give its layout, if that can be told."""
        try:
            inputs = {key: self._input(source) for key, source in stage.inputs.items()}
            layout = stage.recorded_layout(self._store, inputs)
        except NotYetKnownError:
            return None
        self.expect(stage.name, layout)
        return layout

    def _input(self, source: Input) -> Group:
        if source.store is not None:
            return self._outside[source]
        if not shortfall(source, self._finished.get(source.stage)):
            return self._finished[source.stage]
        if source.stage in self._layouts:
            return ExpectedGroup(source.stage, self._layouts[source.stage])
        raise NotYetKnownError
