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

from neon_hpc.arrays import SIGNIFICANT_DIGITS, Array, round_significant
from neon_hpc.errors import InputError, suggestion
from neon_hpc.text.extremes import least, most
from neon_hpc.text.units import NUMBER, has_unit, in_micrometres

MAX_LENGTH = 2000
MAX_DEPTH = 100
_MAX_MAGNITUDE = 1e300
_MAX_INDEX = 10**6


def _for_tensors_too(function: Callable[..., object], method: str) -> Callable[[object], object]:
    """Give NumPy's `function`, which would drop a gradient, such that a tensor calls its `method` instead."""
    return lambda value: getattr(value, method)() if hasattr(value, "requires_grad") else function(value)


def _imaginary_part(value: Array) -> object:
    """Torch refuses that of a real tensor."""
    return 0 * value if hasattr(value, "is_complex") and not value.is_complex() else np.imag(value)


def _square_root(value: Array) -> object:
    """Torch's derivative at 0 is infinite. One order without power would make a whole batch's gradient NaN."""
    if not hasattr(value, "masked_fill"):
        return np.sqrt(value)
    return value.masked_fill(value == 0, 1).sqrt().masked_fill(value == 0, 0)


def _floored_quotient(dividend: Array, divisor: Array) -> object:
    """Torch has no derivative of its //, and so would refuse a gradient of all else in the expression."""
    quotient = dividend // divisor
    return quotient.detach() + 0 * (dividend + divisor) if hasattr(quotient, "detach") else quotient


def _remainder(dividend: Array, divisor: Array) -> object:
    """Torch has no derivative of the remainder of a plain number."""
    return (dividend + 0 * divisor) % divisor if hasattr(divisor, "detach") else dividend % divisor


CONSTANTS = {"pi": np.pi}
_NAMED_ALIKE = ("abs", "exp", "log", "log10", "sin", "cos", "tan", "tanh", "floor", "ceil", "round", "conj")
FUNCTIONS: dict[str, Callable[..., object]] = {
    **{name: _for_tensors_too(getattr(np, name), name) for name in _NAMED_ALIKE},
    "sqrt": _square_root,
    "radians": _for_tensors_too(np.radians, "deg2rad"),
    "degrees": _for_tensors_too(np.degrees, "rad2deg"),
    "asin": _for_tensors_too(np.arcsin, "asin"),
    "acos": _for_tensors_too(np.arccos, "acos"),
    "atan": _for_tensors_too(np.arctan, "atan"),
    "phase": _for_tensors_too(np.angle, "angle"),
    "real": np.real,
    "imag": _imaginary_part,
    "min": least,
    "max": most,
}
_OPERATORS: dict[type, Callable[..., object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: _floored_quotient,
    ast.Mod: _remainder,
    ast.Pow: lambda base, power: (base * 1.0) ** power,  # floats overflow at once; integers would grow for ever
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_IMAGINARY_I = re.compile(rf"({NUMBER})i\b")


@lru_cache(16)
def _evaluator(thread: int) -> SimpleEval:
    """Give a thread's evaluator. It is kept, since making one costs more than using it."""
    return SimpleEval(_OPERATORS, FUNCTIONS)


class Expression:
    """Arithmetic on named numbers, arrays or tensors. Lengths with a unit become numbers in µm.

    Args:
        text: The arithmetic as it was typed. `w[3]` is the third entry of a known list, or else the name `w3`.
        known: Values by name, which are folded in at once.

    Attributes:
        text: The arithmetic as it was typed.
        has_unit: Whether any of its numbers has a unit of length.
        names: The names that a call must give values for.
        folded: The names that were taken from `known`.

    Raises:
        InputError: The text is not arithmetic.
    """

    def __init__(self, text: str, known: Mapping[str, object] | None = None) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"An expression may have {MAX_LENGTH} characters; this one has {len(text)}.")
        self.text = text
        self.has_unit = has_unit(text)
        self.names: set[str] = set()
        self.folded: set[str] = set()
        self._has_long_integer = False
        self._tree = self._checked(_parsed(text), known or {}, 0)
        # Arithmetic is in floats, unless it has a whole number so long that rounding would cut it, such as a seed.
        if self._has_long_integer:
            for node in ast.walk(self._tree):
                if isinstance(node, ast.Constant) and isinstance(node.value, float) and node.value.is_integer():
                    node.value = int(node.value)

    def __call__(self, values: Mapping[str, object]) -> Any:
        """Work it out for the `values` of its names. The result is a number, an array or a tensor, as they are."""
        return self._evaluate(self._tree, values)

    def canonical(self) -> str:
        """Give a text that is the same for expressions that differ only in spacing, units or variables."""
        if not self._has_long_integer:
            return ast.unparse(self._tree)
        tree = copy.deepcopy(self._tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, int):
                rounded = round_significant(float(node.value)).item()
                if rounded == node.value:
                    node.value = rounded
        return ast.unparse(tree)

    def _evaluate(self, tree: ast.expr, values: Mapping[str, object]) -> object:
        if isinstance(tree, ast.Name):
            return values[tree.id]
        evaluator = _evaluator(threading.get_ident())
        evaluator.names = values
        try:
            with np.errstate(all="ignore"):
                return evaluator.eval(self.text, previously_parsed=tree)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise InputError(f"'{self.text}' cannot be worked out: {error.args[-1]}.") from None

    def _checked(self, node: ast.expr, known: Mapping[str, object], depth: int) -> ast.expr:
        """Build a tree again from the nodes that arithmetic may hold, with the known values in their places."""
        if depth > MAX_DEPTH:
            raise InputError(f"An expression may nest {MAX_DEPTH} operations deep.")
        deeper = depth + 1
        match node:
            case ast.Constant(value=int() | float() | complex() as value) if not isinstance(value, bool):
                return self._number(value)
            case ast.Name(id=name):
                return self._name(name, known)
            case ast.Subscript(value=ast.Name(id=name), slice=index):
                return self._subscript(name, index, known, deeper)
            case ast.BinOp(left=left, op=operation, right=right) if type(operation) in _OPERATORS:
                return ast.BinOp(self._checked(left, known, deeper), operation, self._checked(right, known, deeper))
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return ast.UnaryOp(sign, self._checked(operand, known, deeper))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                self._check_call(name, len(arguments))
                return ast.Call(ast.Name(name), [self._checked(argument, known, deeper) for argument in arguments], [])
        raise self._refusal(node)

    def _check_call(self, function: str, argument_count: int) -> None:
        if function not in FUNCTIONS:
            raise InputError(f"Unknown function '{function}'.{suggestion(function, FUNCTIONS)}")
        if argument_count != 1 and function not in ("min", "max"):
            raise InputError(f"In '{self.text}', {function} takes one argument.")

    def _refusal(self, node: ast.expr) -> InputError:
        """Give the error for a node that arithmetic may not hold."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor):
            return InputError(f"In '{self.text}', write a power as ** instead of ^.")
        if isinstance(node, ast.Tuple):
            return InputError(f"'{self.text}' holds a comma. Write decimals with a point, and lists in [ ].")
        return InputError(f"'{self.text}' is not arithmetic. It may hold numbers, names, + - * / ** % and functions.")

    def _number(self, value: object) -> ast.expr:
        if isinstance(value, bool) or not isinstance(value, int | float | complex):
            raise InputError(f"'{self.text}' needs a number where it has {value!r}.")
        if not abs(value) < _MAX_MAGNITUDE:
            raise InputError(f"'{self.text}' holds a number that is not finite.")
        if isinstance(value, int) and 10**SIGNIFICANT_DIGITS <= abs(value) < 2**63:
            self._has_long_integer = True
            return ast.Constant(int(value))
        return ast.Constant(round_significant(value * 1.0).item())

    def _name(self, name: str, known: Mapping[str, object]) -> ast.expr:
        if name in known:
            self.folded.add(name)
            return self._number(known[name])
        if name in CONSTANTS:
            return ast.Constant(CONSTANTS[name])
        self.names.add(name)
        return ast.Name(name)

    def _subscript(self, name: str, index: ast.expr, known: Mapping[str, object], depth: int) -> ast.expr:
        """Give the node for `name[index]`: an entry of a known list, or else the name with the index after it."""
        index = self._checked(index, known, depth)
        free = [node.id for node in ast.walk(index) if isinstance(node, ast.Name) and node.id not in FUNCTIONS]
        if free:
            raise InputError(f"In '{self.text}', the index '{free[0]}' is neither a repeat counter nor a variable.")
        position = self._evaluate(index, {})
        entries = known.get(name)
        last = len(entries) if isinstance(entries, list) else _MAX_INDEX
        if not isinstance(position, int | float | np.integer) or not 1 <= position <= last or position % 1:
            raise InputError(f"In '{self.text}', {name} has no entry {position:g}. Entries count from 1.")
        if isinstance(entries, list):
            self.folded.add(name)
            return self._number(entries[int(position) - 1])
        return self._name(f"{name}{int(position)}", known)


def _parsed(text: str) -> ast.expr:
    """Parse text as Python, once its minus signs, units and imaginary i are written as Python writes them."""
    one_line = " ".join(text.replace("−", "-").split())
    source = _IMAGINARY_I.sub(r"\1j", in_micrometres(one_line))
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        units = "Units are nm, um, mm, cm and m. An angle is a plain number of degrees."
        raise InputError(f"'{text}' is neither a number nor arithmetic. {units}") from None
