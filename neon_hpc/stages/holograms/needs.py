"""What a stage would download, told before it runs."""

from typing import Protocol, runtime_checkable

from neon_hpc.stages.base import Stage, kind_of
from neon_hpc.stages.holograms.downloads import Download, HubWeights

_KINDS_WITH_TARGETS = ("designer", "design")


@runtime_checkable
class Downloading(Protocol):
    """A stage or a source of targets that reads public files."""

    def downloads(self) -> list[Download]:
        """List those files, without fetching any."""


def downloads_of(stage: Stage) -> list[Download]:
    """List the public files that a stage needs to compute its cases."""
    if isinstance(stage, Downloading):
        return stage.downloads()
    if kind_of(type(stage)) not in _KINDS_WITH_TARGETS:
        return []
    # These bring torch, which such a stage has loaded already, and which others do without.
    from neon_hpc.holography.objectives import Paper
    from neon_hpc.holography.perceptual import HUB_MODELS

    needed: list[Download] = []
    for setting in vars(stage.entry.read(stage.settings_class)).values():
        if isinstance(setting, Downloading):
            needed += setting.downloads()
        elif isinstance(setting, Paper) and setting.perceptual in HUB_MODELS:
            needed.append(HubWeights(HUB_MODELS[setting.perceptual]))
    return needed
