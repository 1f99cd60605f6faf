"""What a designer or a design would download, told before it runs."""

from neon_hpc.holography.objectives import Paper
from neon_hpc.holography.perceptual import HUB_MODELS
from neon_hpc.stages.holograms.downloads import Download, HubWeights
from neon_hpc.stages.holograms.glyph_sources import WithGlyphs


def downloads_for(settings: object) -> list[Download]:
    """List the public files that a stage's targets and objective need."""
    needed: list[Download] = []
    for setting in vars(settings).values():
        if isinstance(setting, WithGlyphs):
            needed += setting.downloads()
        elif isinstance(setting, Paper) and setting.perceptual in HUB_MODELS:
            needed.append(HubWeights(HUB_MODELS[setting.perceptual]))
    return needed
