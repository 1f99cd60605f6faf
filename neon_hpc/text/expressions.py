"""Arithmetic typed by users. It is parsed and walked, never run as code."""

import ast
import copy
import operator
import re
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from simpleeval import SimpleEval

from neon_hpc.arrays import SIGNIFICANT_DIGITS, round_significant
from neon_hpc.errors import InputError, suggestion
from neon_hpc.text.extremes import least, most
from neon_hpc.text.units import NUMBER, has_unit, in_micrometres

MAX_LENGTH = 2000
MAX_DEPTH = 100

CONSTANTS = {"pi": np.pi}
_NUMPY_FUNCTIONS = "abs sqrt exp log log10 sin cos tan tanh radians degrees floor ceil round real imag conj"
FUNCTIONS: dict[str, Callable[..., Any]] = {name: getattr(np, name) for name in _NUMPY_FUNCTIONS.split()} | {
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "phase": np.angle,
    "min": least,
    "max": most,
}


def _for_tensors_too(function: Callable[..., Any], method: str) -> Callable[..., Any]:
    """NumPy would drop a tensor's gradient."""
    return lambda value: getattr(value, method)() if hasattr(value, "requires_grad") else function(value)


_METHODS = {"radians": "deg2rad", "degrees": "rad2deg", "phase": "angle"}
FUNCTIONS |= {
    name: _for_tensors_too(function, _METHODS.get(name, name))
    for name, function in FUNCTIONS.items()
    if name not in ("min", "max", "real", "imag")
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: (base * 1.0) ** power,  # floats overflow at once; integers would grow for ever
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_IMAGINARY_I = re.compile(rf"({NUMBER})i\b")


@lru_cache(16)
def _evaluator(thread: int) -> SimpleEval:
    """Making one costs more than using it."""
    return SimpleEval(_OPERATORS, FUNCTIONS)


class Expression:
    """Arithmetic on named numbers or arrays.

    The values of `known` are folded in at once. `w[3]` is the third entry of a known list, or else the name `w3`.
    """

    def __init__(self, text: str, known: Mapping[str, Any] | None = None) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"An expression may have {MAX_LENGTH} characters; this one has {len(text)}.")
        self.text = text
        self.has_unit = has_unit(text)
        self.names: set[str] = set()
        self.folded: set[str] = set()
        self._has_long_integer = False
        source = _IMAGINARY_I.sub(r"\1j", in_micrometres(" ".join(text.replace("−", "-").split())))
        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = ast.parse(source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(f"'{text}' is neither a number nor arithmetic. Units are nm, um, mm, cm and m.") from None
        self._tree = self._checked(parsed, known or {}, 0)
        # Arithmetic is in floats, unless it has a whole number so long that rounding would cut it, such as a seed.
        if self._has_long_integer:
            for node in ast.walk(self._tree):
                if isinstance(node, ast.Constant) and isinstance(node.value, float) and node.value.is_integer():
                    node.value = int(node.value)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self._evaluate(self._tree, values)

    def canonical(self) -> str:
        """The same text for expressions that differ only in spacing, units or variables."""
        if not self._has_long_integer:
            return ast.unparse(self._tree)
        tree = copy.deepcopy(self._tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, int):
                rounded = round_significant(float(node.value)).item()
                node.value = rounded if rounded == node.value else node.value
        return ast.unparse(tree)

    def _evaluate(self, tree: ast.expr, values: Mapping[str, Any]) -> Any:
        if isinstance(tree, ast.Name):
            return values[tree.id]
        evaluator = _evaluator(threading.get_ident())
        evaluator.names = values
        try:
            with np.errstate(all="ignore"):
                return evaluator.eval(self.text, previously_parsed=tree)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise InputError(f"'{self.text}' cannot be worked out: {error.args[-1]}.") from None

    def _checked(self, node: ast.expr, known: Mapping[str, Any], depth: int) -> ast.expr:
        if depth > MAX_DEPTH:
            raise InputError(f"An expression may nest {MAX_DEPTH} operations deep.")

        def inner(child: ast.expr) -> ast.expr:
            return self._checked(child, known, depth + 1)

        match node:
            case ast.Constant(value=int() | float() | complex() as value) if not isinstance(value, bool):
                return self._number(value)
            case ast.Name(id=name):
                return self._name(name, known)
            case ast.Subscript(value=ast.Name(id=name), slice=index):
                return self._entry(name, inner(index), known)
            case ast.BinOp(op=ast.BitXor()):
                raise InputError(f"In '{self.text}', write a power as ** instead of ^.")
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return ast.BinOp(inner(left), op, inner(right))
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return ast.UnaryOp(sign, inner(operand))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                if name not in FUNCTIONS:
                    raise InputError(f"Unknown function '{name}'.{suggestion(name, FUNCTIONS)}")
                if len(arguments) != 1 and name not in ("min", "max"):
                    raise InputError(f"In '{self.text}', {name} takes one argument.")
                return ast.Call(ast.Name(name), [inner(argument) for argument in arguments], [])
            case ast.Tuple():
                raise InputError(f"'{self.text}' holds a comma. Write decimals with a point, and lists in [ ].")
        raise InputError(f"'{self.text}' is not arithmetic. It may hold numbers, names, + - * / ** % and functions.")

    def _number(self, value: Any) -> ast.expr:
        if isinstance(value, bool) or not isinstance(value, int | float | complex):
            raise InputError(f"'{self.text}' needs a number where it has {value!r}.")
        if not abs(value) < 1e300:
            raise InputError(f"'{self.text}' holds a number that is not finite.")
        if isinstance(value, int) and 10**SIGNIFICANT_DIGITS <= abs(value) < 2**63:
            self._has_long_integer = True
            return ast.Constant(int(value))
        return ast.Constant(round_significant(value * 1.0).item())

    def _name(self, name: str, known: Mapping[str, Any]) -> ast.expr:
        if name in known:
            self.folded.add(name)
            return self._number(known[name])
        if name in CONSTANTS:
            return ast.Constant(CONSTANTS[name])
        self.names.add(name)
        return ast.Name(name)

    def _entry(self, name: str, index: ast.expr, known: Mapping[str, Any]) -> ast.expr:
        free = [node.id for node in ast.walk(index) if isinstance(node, ast.Name) and node.id not in FUNCTIONS]
        if free:
            raise InputError(f"In '{self.text}', the index '{free[0]}' is neither a repeat counter nor a variable.")
        position = self._evaluate(index, {})
        entries = known.get(name)
        last = len(entries) if isinstance(entries, list) else 10**6
        if isinstance(position, complex) or not 1 <= position <= last or position % 1:
            raise InputError(f"In '{self.text}', {name} has no entry {position:g}. Entries count from 1.")
        if isinstance(entries, list):
            self.folded.add(name)
            return self._number(entries[int(position) - 1])
        return self._name(f"{name}{int(position)}", known)
