"""One entry under `problems` in a campaign file, before any stage has given it parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from neon_hpc.config.context import Context, Written
from neon_hpc.config.document import LocatedError
from neon_hpc.errors import InputError
from neon_hpc.solvers import base as solvers
from neon_hpc.stages.sweep.python.arguments import Declared, declared_types
from neon_hpc.stages.sweep.python.function import FUNCTION, PythonProblem, locate_function
from neon_hpc.text.field_types import FieldType
from neon_hpc.text.resolver import Resolver, parameter_types, strictest

FORMULAS = "outputs"  # the key of the outputs that are arithmetic on a solver's


def problem_kinds() -> list[str]:
    """Give the kinds of problem: those that have a solver, and a function of the user's."""
    return [*solvers.problem_kinds(), FUNCTION]


def problem_class(kind: str) -> type[object]:
    """Give the dataclass whose fields are the keys of one of the `problem_kinds`."""
    return PythonProblem if kind == FUNCTION else solvers.problem_class(kind)


class ProblemEntry:
    """What the campaign file says about one problem. Each answer is worked out once, for all stages that use it.

    Attributes:
        name: The problem's name.
        is_function: Whether it is of `kind: python`, and so has no solver.
        written: Its keys and values as they were typed, without the `formulas`.
        formulas: What was typed under `outputs` of a solver's problem.
    """

    def __init__(self, name: str, written: Written, context: Context) -> None:
        self.name = name
        self.is_function = written["kind"] == FUNCTION
        self.written = dict(written)
        self.formulas: object = {} if self.is_function else self.written.pop(FORMULAS, {})
        self._context = context

    @property
    def schema(self) -> type[object]:
        """The dataclass of its kind."""
        return problem_class(self.written["kind"])

    @property
    def derived_names(self) -> list[str]:
        """The names of the outputs that its formulas define."""
        return list(self.formulas) if isinstance(self.formulas, dict) else []

    @cached_property
    def function(self) -> str | None:
        """The function that it names, as module:name. It is None for a solver's problem."""
        typed = self.written.get("function")
        if not self.is_function or not isinstance(typed, str):
            return None
        with self.at():
            return str(self._context.resolver().resolve({"function": typed})["function"])

    @cached_property
    def declared(self) -> Declared:
        """What its function's source says of the arguments. A function that is missing is refused."""
        if self.function is None:
            return Declared({}, [])
        with self.at():
            locate_function(self.function, self._context.folder)
            return declared_types(self.function, self._context.folder)

    @property
    def field_type(self) -> FieldType:
        """The types that its values are read as."""
        return FieldType((self.schema,), self.declared.types)

    @cached_property
    def words(self) -> dict[str, object]:
        """Each word in it that could be a parameter, with the type that its fields need."""
        with self.at():
            return parameter_types(self.written, self.field_type, self._context.variables, self._context.folder)

    @cached_property
    def parameter_types(self) -> dict[str, object]:
        """The types that it needs of its parameters, in its own fields and as its function's arguments."""
        sources = (self.words, self.declared.types)
        names = [*self.words, *self.declared.types]
        return {name: strictest([types[name] for types in sources if name in types]) for name in names}

    @contextmanager
    def at(self, *keys: str, resolver: Resolver | None = None) -> Iterator[None]:
        """Give an `InputError` from within the line of these keys of the problem.

        The `resolver` that has written out the problem's repeats tells where each repeated item was typed.
        """
        try:
            yield
        except LocatedError:
            raise
        except InputError as error:
            path = resolver.written_at(error.path) if resolver else error.path
            raise self._context.document.error(str(error), ("problems", self.name, *keys, *path)) from None
