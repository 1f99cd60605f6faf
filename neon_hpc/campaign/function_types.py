"""The types that a user's function declares for its arguments, read from its source."""

import ast
from typing import Any

from neon_hpc.problems.files import Folder
from neon_hpc.stages import user_code
from neon_hpc.stages.python_model import locate_function

_TYPES = {"str": str, "bool": bool, "int": float, "float": float, "complex": float}


def argument_types(function: str, folder: Folder) -> tuple[dict[str, Any], list[str]]:
    """Give the type of each argument, and the names of those that have a default.

    The type is float for any number, bool, str, or `Any`. It comes from an annotation, or from a default of True or
    False.
    """
    locate_function(function, folder)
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
        annotation = ast.unparse(argument.annotation).removesuffix(" | None") if argument.annotation else ""
        is_switch = not annotation and isinstance(getattr(defaults.get(argument), "value", None), bool)
        types[argument.arg] = bool if is_switch else _TYPES.get(annotation, Any)
    return types, [argument.arg for argument in defaults]
