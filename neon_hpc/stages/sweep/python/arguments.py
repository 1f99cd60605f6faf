"""The types that a user's function declares for its arguments, and values as the function is given them."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from types import GenericAlias
from typing import NamedTuple, get_args, get_origin

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError, KeyPath
from neon_hpc.stages.sweep.python import user_code
from neon_hpc.text.field_types import OPEN_HINT
from neon_hpc.text.files import Folder
from neon_hpc.text.spelling import WholeKey
from neon_hpc.text.trees import children

_TYPES = {"str": str, "bool": bool, "int": int, "float": float, "complex": float}
_SEQUENCES = ("list", "List", "tuple", "Tuple", "Sequence", "Iterable", "Collection")
_MAPPINGS = ("dict", "Dict", "Mapping")
_DIGITS = re.compile(r"[+-]?[0-9]{1,100}")


class Declared(NamedTuple):
    """What the source of a function says of its arguments.

    Attributes:
        types: For each one int, float for any other number, bool, str, a dict of these, or `OPEN_HINT`. That of a
            list is the type of its items. It comes from an annotation, or from a default of True or False.
        optional: The names of those that have a default.
    """

    types: dict[str, object]
    optional: list[str]


def declared_types(function: str, folder: Folder) -> Declared:
    """Read the arguments of a local function, which is named as module:name, from its source."""
    module, name = function.split(":")
    files = user_code.module_files(module, user_code.local_roots(folder))
    definition = user_code.definitions(files[-1]).get(name) if files else None
    if definition is None:
        return Declared({}, [])
    types: dict[str, object] = {}
    optional = []
    for argument, default in user_code.arguments_of(definition):
        is_switch = not argument.annotation and isinstance(getattr(default, "value", None), bool)
        types[argument.arg] = bool if is_switch else _type_of(argument.annotation)
        if default:
            optional.append(argument.arg)
    return Declared(types, optional)


def _type_of(annotation: ast.expr | None) -> object:
    match annotation:
        case ast.Name(id=name):
            return _TYPES.get(name, OPEN_HINT)
        case ast.Constant(value=str(source)):
            with suppress(SyntaxError, ValueError):
                return _type_of(ast.parse(source, mode="eval").body)
        case ast.BinOp(op=ast.BitOr()):
            return _common_type([annotation.left, annotation.right])
        case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name), slice=inside):
            return _type_of_generic(name, inside.elts if isinstance(inside, ast.Tuple) else [inside])
    return OPEN_HINT


def _type_of_generic(name: str, parts: list[ast.expr]) -> object:
    if name in ("Optional", "Union", *_SEQUENCES):
        return _common_type(parts)
    if name == "Annotated":
        return _common_type(parts[:1])
    if name in _MAPPINGS and len(parts) == 2:
        return GenericAlias(dict, tuple(map(_type_of, parts)))
    return OPEN_HINT


def _common_type(parts: list[ast.expr]) -> object:
    """Give the type that all the parts share, apart from None and the dots of a tuple."""
    types = {_type_of(part) for part in parts if ast.unparse(part) not in ("None", "...")}
    if types == {int, float}:
        return float
    return types.pop() if len(types) == 1 else OPEN_HINT


def _type_of_items(value: object, declared: object) -> object:
    """Give the type that is declared for the items of a list or the values of a dict."""
    if isinstance(value, list):
        return declared
    return get_args(declared)[1] if get_origin(declared) is dict else OPEN_HINT


def as_declared(name: str, value: object, declared: object) -> object:
    """Give the value of an argument with an int wherever one is declared, and for each key that is a whole number."""
    if isinstance(value, list):
        return [as_declared(name, item, declared) for item in value]
    if isinstance(value, dict):
        of_items = _type_of_items(value, declared)
        return {
            int(key) if isinstance(key, WholeKey) else key: as_declared(name, item, of_items)
            for key, item in value.items()
        }
    if declared is not int or not isinstance(value, str | float | complex):
        return value
    if not (isinstance(value, float) and value.is_integer()):
        check_whole_numbers(name, np.array([value]))
    return int(value) if isinstance(value, str) else round(value.real)


def check_whole_numbers(name: str, values: Array) -> None:
    """Refuse values that the argument `name` cannot take as an int. Traces of rounding do not count."""
    if values.dtype.kind == "U":
        others = [f"'{text}'" for text in np.unique(values).tolist() if not _DIGITS.fullmatch(text)]
    elif values.dtype.kind in "fc":
        rounded = round_significant(values)
        others = rounded[rounded != rounded.real.round()][:1].tolist()
    else:
        return
    if others:
        raise InputError(
            f"The function declares '{name}' as int, and {others[0]} is no whole number. "
            "Give whole numbers, use round() under the problem's 'arguments', or change the annotation."
        )


def places_of_ints(value: object, declared: object, path: KeyPath) -> Iterator[tuple[KeyPath, object]]:
    """Give each single value within an argument for which an int is declared, with its place."""
    if declared is int and not isinstance(value, dict | list):
        yield path, value
    for key, item in children(value):
        yield from places_of_ints(item, _type_of_items(value, declared), (*path, key))


def whole_keys(value: object, path: KeyPath = ()) -> Iterator[str]:
    """Give the place of each key within the arguments that the function gets as an int."""
    for key, item in children(value):
        if isinstance(key, WholeKey):
            yield ".".join(map(str, (*path, key)))
        yield from whole_keys(item, (*path, key))
