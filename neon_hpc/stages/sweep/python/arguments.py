"""The types that a user's function declares for its arguments, and values as the function is given them."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import GenericAlias
from typing import Any, get_args, get_origin

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError, KeyPath
from neon_hpc.stages.sweep.python import user_code
from neon_hpc.text.files import Folder
from neon_hpc.text.spelling import WholeKey

_TYPES = {"str": str, "bool": bool, "int": int, "float": float, "complex": float}
_SEQUENCES = ("list", "List", "tuple", "Tuple", "Sequence", "Iterable", "Collection")
_MAPPINGS = ("dict", "Dict", "Mapping")
_DIGITS = re.compile(r"[+-]?[0-9]{1,100}")


def declared_types(function: str, folder: Folder) -> tuple[dict[str, Any], list[str]]:
    """Give the type of each argument, as the source declares it, and the names of those that have a default.

    The type is int, float for any other number, bool, str, a dict of these, or `Any`. That of a list is the type of its
    items. It comes from an annotation, or from a default of True or False.
    """
    module, name = function.split(":")
    files = user_code.module_files(module, user_code.local_roots(folder))
    statements = user_code.parse(files[-1]).body if files else []
    definitions = [node for node in statements if isinstance(node, ast.FunctionDef) and node.name == name]
    if not definitions:
        return {}, []
    given = definitions[-1].args
    defaults = dict(zip(reversed(given.args), reversed(given.defaults), strict=False))
    defaults |= {
        argument: default for argument, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default
    }
    types = {}
    for argument in (*given.args, *given.kwonlyargs):
        is_switch = not argument.annotation and isinstance(getattr(defaults.get(argument), "value", None), bool)
        types[argument.arg] = bool if is_switch else _type_of(argument.annotation)
    return types, [argument.arg for argument in defaults]


def _type_of(annotation: ast.expr | None) -> Any:
    match annotation:
        case ast.Name(id=name):
            return _TYPES.get(name, Any)
        case ast.Constant(value=str(source)):
            with suppress(SyntaxError, ValueError):
                return _type_of(ast.parse(source, mode="eval").body)
        case ast.BinOp(op=ast.BitOr()):
            return _common_type([annotation.left, annotation.right])
        case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name), slice=inside):
            parts = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            if name in ("Optional", "Union", *_SEQUENCES):
                return _common_type(parts)
            if name == "Annotated":
                return _common_type(parts[:1])
            if name in _MAPPINGS and len(parts) == 2:
                return GenericAlias(dict, tuple(map(_type_of, parts)))
    return Any


def _common_type(parts: list[ast.expr]) -> Any:
    """Give the type that all the parts share, apart from None and the dots of a tuple."""
    types = {_type_of(part) for part in parts if ast.unparse(part) not in ("None", "...")}
    return types.pop() if len(types) == 1 else float if types == {int, float} else Any


def _entry_type(declared: Any) -> Any:
    return get_args(declared)[1] if get_origin(declared) is dict else Any


def as_declared(name: str, value: Any, declared: Any) -> Any:
    """Give the value of an argument with an int wherever one is declared, and for each key that is a whole number."""
    if isinstance(value, dict):
        return {
            int(key) if isinstance(key, WholeKey) else key: as_declared(name, item, _entry_type(declared))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [as_declared(name, item, declared) for item in value]
    if declared is not int or value is None or isinstance(value, int):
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


def places_of_ints(value: Any, declared: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """Give each single value within an argument for which an int is declared, with its place."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from places_of_ints(item, _entry_type(declared), (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from places_of_ints(item, declared, (*path, index))
    elif declared is int:
        yield path, value


def whole_keys(value: Any, path: KeyPath = ()) -> Iterator[str]:
    """Give the place of each key within the arguments that the function gets as an int."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, WholeKey):
                yield ".".join(map(str, (*path, key)))
            yield from whole_keys(item, (*path, key))
