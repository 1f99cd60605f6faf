"""Catching a wavelength whose unit was forgotten."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from neon_hpc.config.context import Context
from neon_hpc.errors import KeyPath
from neon_hpc.text.expressions import Expression
from neon_hpc.text.units import has_unit

# In µm. A wavelength outside this range is believed only if it was typed with a unit.
PLAUSIBLE = (1e-3, 100.0)
CASE_KEYS = ("grid", "sample", "cases", "ranges", "choices", "pool")


def leaves(node: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if key not in ("count", "size", "spacing"):
                yield from leaves(value, (*path, key))
    else:
        yield path, node


def sources(context: Context, stage: str, path: KeyPath, typed: Any) -> list[tuple[KeyPath, Any]]:
    """What was typed at `path`, and for every parameter and variable that it depends on."""
    found, seen = list(leaves(typed, path)), set[str]()
    settings = list(leaves({key: context.stages[stage].get(key) for key in CASE_KEYS}, ("stages", stage)))
    for _, value in found:
        for name in set(re.findall(r"[^\W\d]\w*", value)) - seen if isinstance(value, str) else ():
            seen.add(name)
            found += (
                leaves(context.typed_variables[name], ("variables", name)) if name in context.typed_variables else ()
            )
            found += [(place, leaf) for place, leaf in settings if name in place[3:]]
    return found


def check_wavelength(
    context: Context, stage: str, problem: str, wavelength: float, columns_with_units: Collection[str]
) -> None:
    if PLAUSIBLE[0] <= wavelength < PLAUSIBLE[1] or wavelength <= 0:
        return
    place = ("problems", problem, "wavelength")
    typed = sources(context, stage, place, context.problems[problem]["wavelength"])
    bare = [
        (path, value)
        for path, value in typed
        if isinstance(value, int | float) and (value >= PLAUSIBLE[1] or 0 < value < PLAUSIBLE[0])
    ]
    texts = " ".join(value for _, value in typed if isinstance(value, str))
    if not bare and (has_unit(texts) or set(re.findall(r"\w+", texts)) & set(columns_with_units)):
        return
    path, value = bare[0] if bare else (place, wavelength)
    meant = f"{value:g} nm" if value >= 1 else f"{value:g} m"
    raise context.document.error(
        f"Lengths are in µm, which makes a wavelength of {wavelength:g} µm. Did you mean '{meant}'? "
        "Write the unit, with 'um' if µm is meant; in a table, as a heading such as 'wavelength (nm)'.",
        path,
    )


def parameter_units(
    context: Context, stage: str, placeholders: Mapping[KeyPath, Any], columns_with_units: Collection[str]
) -> dict[str, str]:
    """The unit of each parameter that was typed with one, or that is a term where a length or an angle belongs."""
    lengths = {
        "wavelength",
        "period",
        "x",
        "y",
        "radius",
        "center",
        "position",
        "vertices",
        "thickness",
        "height",
        "length",
        "width",
    }
    units = dict.fromkeys(columns_with_units, "µm")
    for path, value in leaves({key: context.stages[stage].get(key) for key in CASE_KEYS}, ()):
        if isinstance(value, str) and has_unit(value):
            units[str(path[1 if path[0] in ("grid", "ranges", "choices") else 2 if len(path) > 2 else -1])] = "µm"
    for path, placeholder in placeholders.items():
        key = next(key for key in reversed(path) if isinstance(key, str))
        if path[0] != "arguments" and (key in lengths or key == "angle"):
            units |= dict.fromkeys(_terms(placeholder), "degrees" if key == "angle" else "µm")
    return units


def _terms(placeholder: Any) -> set[str]:
    """The parameters of a sum such as 'a + b / 2', which have its unit. In a product they might be ratios."""
    plain = re.sub(r"/ 2\.0\b", "", placeholder.canonical()) if isinstance(placeholder, Expression) else "*"
    return set() if re.search(r"[*/%]|\w\(", plain) else placeholder.names
