"""From the text of a surrogate stage to a checked one."""

from functools import partial

from neon_hpc.config.context import Context
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.surrogate.stage import SurrogateSettings, SurrogateStage, listed
from neon_hpc.stages.sweep.templates import stored_template

LEARNED_FROM = ("sweep", "table")


def build_surrogate(name: str, context: Context) -> list[Stage]:
    at = partial(context.document.at, "stages", name)
    with at():
        settings, inputs = context.settings(SurrogateSettings, context.stages[name], ("coarse", "outputs"))[0], {}
        for number, given in enumerate(listed(settings.data), 1):
            inputs[f"data {number}"] = context.input("data", given, LEARNED_FROM)["data"]
        for key in ("test", "calibration"):
            if isinstance(given := getattr(settings, key), str | Input):
                inputs |= context.input(key, given, LEARNED_FROM)
    return [SurrogateStage(name, settings, inputs, context.folder, stored_template, at)]
