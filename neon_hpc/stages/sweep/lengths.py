"""The units of a stage's parameters, and the catching of a wavelength whose unit was forgotten."""

import re
from collections.abc import Collection, Mapping
from numbers import Real

from neon_hpc.errors import KeyPath
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.problem_entry import ProblemEntry
from neon_hpc.text.expressions import Expression
from neon_hpc.text.placeholders import Placeholder
from neon_hpc.text.trees import leaves
from neon_hpc.text.units import has_unit

# In µm. A wavelength outside this range is believed only if it was typed with a unit.
SHORTEST_PLAUSIBLE = 1e-3
LONGEST_PLAUSIBLE = 100.0
# The keys of a stage that give values to parameters: one parameter to a key, or one level further down.
_BY_PARAMETER = ("grid", "ranges", "choices")
_NESTED = ("sample", "cases", "pool")
_NO_VALUES = {"count", "size", "spacing"}
_UNITS_OF_KEYS = {
    **dict.fromkeys(("wavelength", "period", "x", "y", "radius", "center", "position", "vertices"), "µm"),
    **dict.fromkeys(("thickness", "height", "length", "width", "arm", "lattice", "hexagonal"), "µm"),
    **dict.fromkeys(("diameter", "inner_diameter", "corner_radius", "reference_planes"), "µm"),
    **dict.fromkeys(("angle", "azimuth", "rotation", "sidewall_angle"), "degrees"),
}

Typed = list[tuple[KeyPath, object]]  # single values as they were typed, each with its place in the file


def check_wavelength(entry: Entry, problem: ProblemEntry, wavelength: object, with_units: Collection[str]) -> None:
    """Refuse a wavelength that is implausible in µm, unless all that it comes from was typed with a unit.

    `with_units` names the columns of the stage's table that have a unit of length.
    """
    if not isinstance(wavelength, Real) or not _is_implausible(float(wavelength)):
        return
    place = ("problems", problem.name, "wavelength")
    typed = _with_sources(entry, _values_in(problem.written["wavelength"], place))
    bare = [(path, value) for path, value in typed if isinstance(value, int | float) and _is_implausible(value)]
    texts = " ".join(value for _, value in typed if isinstance(value, str))
    if not bare and (has_unit(texts) or set(re.findall(r"\w+", texts)) & set(with_units)):
        return
    path, value = bare[0] if bare else (place, float(wavelength))
    meant = f"{value:g} nm" if value >= 1 else f"{value:g} m"
    raise entry.context.document.error(
        f"Lengths are in µm, which makes a wavelength of {wavelength:g} µm. Did you mean '{meant}'? "
        "Write the unit, with 'um' if µm is meant; in a table, as a heading such as 'wavelength (nm)'.",
        path,
    )


def parameter_units(
    entry: Entry, placeholders: Mapping[KeyPath, Placeholder], with_units: Collection[str]
) -> dict[str, str]:
    """Give the unit of each parameter that was typed with one, or that is a term where a length or an angle belongs."""
    units = dict.fromkeys(with_units, "µm")
    for path, value in _values_of_parameters(entry, ()):
        if isinstance(value, str) and has_unit(value):
            depth = 1 if path[0] in _BY_PARAMETER else min(2, len(path) - 1)
            units[str(path[depth])] = "µm"
    for path, placeholder in placeholders.items():
        key = next(key for key in reversed(path) if isinstance(key, str))
        if path[0] != "arguments" and key in _UNITS_OF_KEYS:
            units |= dict.fromkeys(_terms(placeholder), _UNITS_OF_KEYS[key])
        units |= dict.fromkeys(re.findall(r"\bradians\(([^\W\d]\w*)\)", placeholder.canonical()), "degrees")
    return units


def _is_implausible(wavelength: float) -> bool:
    """Zero and below are left to the problem, which refuses them in its own words."""
    return wavelength >= LONGEST_PLAUSIBLE or 0 < wavelength < SHORTEST_PLAUSIBLE


def _values_in(node: object, place: KeyPath) -> Typed:
    return [((*place, *path), value) for path, value in leaves(node) if _NO_VALUES.isdisjoint(path)]


def _values_of_parameters(entry: Entry, place: KeyPath) -> Typed:
    keys = [key for key in (*_BY_PARAMETER, *_NESTED) if key in entry.written]
    return _values_in({key: entry.written[key] for key in keys}, place)


def _with_sources(entry: Entry, typed: Typed) -> Typed:
    """Add what was typed for every parameter and variable that these values depend on."""
    variables = entry.context.typed_variables
    of_parameters = _values_of_parameters(entry, ("stages", entry.name))
    sources = list(typed)
    seen: set[str] = set()
    for _, value in sources:  # which grows meanwhile
        if not isinstance(value, str):
            continue
        for name in sorted(set(re.findall(r"[^\W\d]\w*", value)) - seen):
            seen.add(name)
            if name in variables:
                sources += _values_in(variables[name], ("variables", name))
            sources += [(place, leaf) for place, leaf in of_parameters if name in place[3:]]
    return sources


def _terms(placeholder: Placeholder) -> set[str]:
    """Give the parameters of a sum such as 'a + b / 2', which have its unit. In a product they might be ratios."""
    if not isinstance(placeholder, Expression):
        return set()
    without_halves = re.sub(r"/ 2\.0\b", "", placeholder.canonical())
    return set() if re.search(r"[*/%]|\w\(", without_halves) else set(placeholder.names)
