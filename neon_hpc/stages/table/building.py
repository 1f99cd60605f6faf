"""From the text of a table stage to its imported results."""

from neon_hpc.config.context import Context
from neon_hpc.errors import InputError
from neon_hpc.stages.base import Stage
from neon_hpc.stages.sweep.sampling import CASE
from neon_hpc.stages.sweep.templates import build_template
from neon_hpc.stages.table.reader import TableSettings, read_results
from neon_hpc.stages.table.stage import TableStage, from_ports_to_faces
from neon_hpc.store.layout import BOOKKEEPING


def build_table(name: str, context: Context) -> list[Stage]:
    with context.document.at("stages", name):
        settings = context.settings(TableSettings, context.stages[name], verbatim=("parameters", "outputs", "units"))[0]
        names = [*settings.parameters, *settings.outputs]
        for key in names:
            if not key.isidentifier() or key.startswith("_") or key in (*BOOKKEEPING, CASE) or names.count(key) > 1:
                place = ("outputs" if key in settings.outputs else "parameters", key)
                raise InputError(f"The name '{key}' is taken, or is not made of letters, digits and _.", place)
        types = context.parameter_types(settings.problem) if settings.problem else {}
        imported, files, template = read_results(settings, types), [settings.file], None
        for note in imported.notes:
            context.note(note, "stages", name, "file")
        if settings.problem:
            with_units = [key for key, unit in imported.units.items() if unit == "µm"]
            template = build_template(context, name, settings.problem, imported.cases, with_units).template
            files += [path({}) for path in template.files.values() if not path.names]
    if settings.ports:
        with context.document.at("stages", name, "ports"):
            if not (amplitudes := imported.values.keys() & {"jxx", "jyy"}):
                raise InputError("ports move the phases of the outputs jxx and jyy, and this table has neither.")
            assert template
            factors = from_ports_to_faces(template, imported.cases, settings.ports)
            imported.values.update({key: imported.values[key] * factors for key in amplitudes})
    return [TableStage(name, imported, files, template)]
