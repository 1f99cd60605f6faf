"""From the text of the stages `pictures`, `designer` and `design` to checked stages."""

from functools import partial

from neon_hpc.config.context import Context
from neon_hpc.errors import InputError
from neon_hpc.holography.designer import BUNDLED
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.design.stage import TRAINED_ON, DesignerFile, DesignSettings, DesignStage
from neon_hpc.stages.designer.stage import DesignerSettings, DesignerStage, default_validation
from neon_hpc.stages.holograms.setup import BoundObjective
from neon_hpc.stages.holograms.target_settings import FromStage, Source
from neon_hpc.stages.pictures.stage import PicturesSettings, PicturesStage
from neon_hpc.store.root import Store


def build_pictures(name: str, context: Context) -> list[Stage]:
    stage = _pictures(name, context)
    if stage.note:
        context.note(stage.note, "stages", name, "source")
    return [stage]


def _pictures(name: str, context: Context) -> PicturesStage:
    with context.document.at("stages", name):
        return PicturesStage(name, context.settings(PicturesSettings, context.stages[name])[0], context.folder)


def _designer_settings(name: str, context: Context) -> tuple[DesignerSettings, dict[str, Input]]:
    """Give a designer's settings, and its library as an input."""
    with context.document.at("stages", name):
        settings = context.settings(DesignerSettings, context.stages[name])[0]
        return settings, context.input("library", settings.library, ("sweep", "table"))


def build_designer(name: str, context: Context) -> list[Stage]:
    at = partial(context.document.at, "stages", name)
    settings, inputs = _designer_settings(name, context)
    with at():
        sources = {"targets": _source(context, "targets", settings.targets, inputs)}
        validation = settings.validation or default_validation(sources["targets"])
        sources["validation"] = _source(context, "validation", validation, inputs)
    with at("objective"):
        objective = BoundObjective(settings.objective, context.folder)
    return [DesignerStage(name, settings, sources, objective, inputs, context.folder, at)]


def build_design(name: str, context: Context) -> list[Stage]:
    at = partial(context.document.at, "stages", name)
    model = training = None
    with at():
        settings = context.settings(DesignSettings, context.stages[name])[0]
        inputs = context.input("library", settings.library, ("sweep", "table"))
        if isinstance(settings.designer, DesignerFile):
            model = settings.designer.file
        elif settings.designer == "bundled" and "bundled" not in context.stages:
            model = str(BUNDLED)
        else:
            inputs |= context.input("designer", settings.designer, ("designer",))
        if "designer" in inputs and inputs["designer"].store is None:
            training, trained_on = _designer_settings(inputs["designer"].stage, context)
            inputs[TRAINED_ON] = trained_on["library"]
        source = _source(context, "targets", settings.targets, inputs)
        if not isinstance(source, FromStage):
            designs = getattr(source, "count", 1)
            if settings.size is None:
                raise InputError("Say how many pillars a design has, width first, as in 'size: [600, 600]'.")
        elif source.store is None:
            designs = _pictures(source.stage, context).count
        else:
            group = Store(context.folder.original(source.store)).stage(source.stage)
            designs = group.count if group else 0
    with at("objective"):
        objective = BoundObjective(settings.objective, context.folder) if settings.objective else None
    with at("designer"):
        return [DesignStage(name, settings, source, designs, model, training, objective, inputs, context.folder, at)]


def _source(context: Context, key: str, given: str | Source, inputs: dict[str, Input]) -> Source:
    """Adds the stage that it names, if any, to `inputs`."""
    try:
        source = FromStage(stage=given) if isinstance(given, str) else given.located(context.folder)
        source.identity()
    except InputError as error:
        raise error.under(key) from None
    if isinstance(source, FromStage):
        named = Input(stage=source.stage, store=source.store, allow_failed=source.allow_failed)
        inputs |= context.input(key, named, ("pictures",))
    return source
