"""The one rule that says which results are the same, for every kind of stage.

An identity covers all that can change a result: the settings, the content of files and of inputs, and the version of
the code that computes it. It covers nothing more:

- A setting at its default is left out. So writing a default out, or adding a setting to the program, computes nothing
  again. Changing a default is a change of the code, and needs a new version.
- Resources, paths and by-products, such as masks, are left out. A file counts by its content.
- A number counts by its value, to 12 digits. A whole number keeps all of its digits.
"""

import dataclasses
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from neon_hpc.arrays import SIGNIFICANT_DIGITS, round_significant

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

NEVER_COUNTED = ("resources",)


def identity_of(settings: object, leave_out: Collection[str] = ()) -> Any:
    """Give settings as plain data that is equal wherever the results are.

    Args:
        settings: A dataclass, or any nest of dataclasses, dicts, lists and single values.
        leave_out: Those of its outermost fields that are paths or by-products, or that the caller counts in another
            way.

    Returns:
        A dict for a dataclass or a mapping, a list for a list or a tuple, and else a single value.
    """
    if dataclasses.is_dataclass(settings):
        changed = changed_settings(settings)
        return {name: identity_of(changed[name]) for name in changed if name not in (*leave_out, *NEVER_COUNTED)}
    if isinstance(settings, Mapping):
        return {name: identity_of(value) for name, value in settings.items() if name not in leave_out}
    if isinstance(settings, list | tuple):
        return [identity_of(item) for item in settings]
    return comparable(settings)


def changed_settings(
    settings: "DataclassInstance | type[DataclassInstance]", keep: Collection[object] = ()
) -> dict[str, object]:
    """Give the fields of a dataclass that are not at their defaults, with its `kind` and those to `keep`."""
    changed = {}
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if field.name == "kind" or field.name in keep or value != default:
            changed[field.name] = value
    return changed


def comparable(value: object) -> object:
    """Give one form for all the ways to write a number, such as 2, 2.0 and 0.2 * 10. Other values stay as they are."""
    if isinstance(value, int) and abs(value) >= 10**SIGNIFICANT_DIGITS:
        return value
    if isinstance(value, int | float | complex):
        return repr(complex(round_significant(value * 1.0)))
    return value
