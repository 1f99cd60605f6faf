"""What the builder of any stage may draw on."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from neon_hpc.config.document import Document, LocatedError
from neon_hpc.config.validation import validated
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.base import Input
from neon_hpc.stages.sweep.problem import model_class
from neon_hpc.stages.sweep.python.function_types import argument_types
from neon_hpc.text.field_types import FieldType
from neon_hpc.text.files import Folder
from neon_hpc.text.template import Resolver, filled, parameter_types, strictest

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    document: Document
    folder: Folder
    variables: Mapping[str, Any]
    typed_variables: Mapping[str, Any]  # as they were written, with their units
    problems: Mapping[str, Any]
    stages: Mapping[str, Any]
    notes: list[str] = field(default_factory=list)
    _parameter_types: dict[str, dict[str, Any]] = field(default_factory=dict)

    def note(self, message: str, *path: str | int) -> None:
        """Tell the user, once, of something that they wrote or named and that is not used."""
        if (placed := str(self.document.error(message, path))) not in self.notes:
            self.notes.append(placed)
            log.warning("Note: %s", placed)

    def settings(
        self, schema: type[T], raw: Mapping[str, Any], verbatim: Collection[str] = ()
    ) -> tuple[T, Mapping[str, str]]:
        """Validated settings, and why each text in them is no number. Keys in `verbatim` hold no arithmetic."""
        problem = self._problem_named_by(raw)
        resolver = Resolver(self.variables, (), self.folder)
        resolver.keeps_quoted_text = problem is not None and self.problems[problem]["kind"] == "python"
        expected = FieldType((schema,), self.parameter_types(problem) if problem else {})
        data = filled(resolver.resolve({key: value for key, value in raw.items() if key not in verbatim}, expected), {})
        data |= {key: value for key, value in raw.items() if key in verbatim}
        for path, message in resolver.notes.items():
            self.note(message, *self.document.place, *path)
        return validated(schema, data, resolver.why_not_arithmetic), resolver.why_not_arithmetic

    def _problem_named_by(self, raw: Mapping[str, Any]) -> str | None:
        name = raw.get("problem")
        names = [name, self.variables.get(name)] if isinstance(name, str) else []
        return next((name for name in names if isinstance(name, str) and name in self.problems), None)

    def problem(self, name: str) -> dict[str, Any]:
        if name not in self.problems:
            raise InputError(f"There is no problem '{name}'.{suggestion(name, self.problems)}", ("problem",))
        return dict(self.problems[name])

    def function_arguments(self, problem: str) -> tuple[dict[str, Any], list[str]]:
        """Give the types of a problem's function's arguments, and the names of the optional ones. Others have none."""
        function = self.problem(problem).get("function")
        if self.problems[problem]["kind"] != "python" or not isinstance(function, str):
            return {}, []
        resolver = Resolver(self.variables, (), self.folder)
        with self.document.at("problems", problem):
            return argument_types(str(resolver.resolve({"function": function})["function"]), self.folder)

    def problem_field(self, name: str) -> FieldType:
        return FieldType((model_class(self.problem(name)["kind"]).schema,), self.function_arguments(name)[0])

    def names_in_problem(self, name: str) -> dict[str, Any]:
        """Give each word of a problem that could be a parameter, with the type that its fields need."""
        problem = self.problem(name)
        if not model_class(problem["kind"]).open_ended:
            problem.pop("outputs", None)
        with self.document.at("problems", name):
            return parameter_types(problem, self.problem_field(name), self.variables, self.folder)

    def parameter_types(self, name: str) -> dict[str, Any]:
        """Give the types that a problem needs of its parameters, in its own fields and as its function's arguments."""
        if name not in self._parameter_types:
            sources = (self.names_in_problem(name), self.function_arguments(name)[0])
            self._parameter_types[name] = {
                key: strictest([types[key] for types in sources if key in types])
                for source in sources
                for key in source
            }
        return self._parameter_types[name]

    def inputs(self, given: Mapping[str, str | Input]) -> dict[str, Input]:
        try:
            return {key: self.input(key, source)[key] for key, source in given.items()}
        except InputError as error:
            raise error.under("inputs") from None

    def input(self, key: str, given: str | Input | None, kinds: Collection[str] = ()) -> dict[str, Input]:
        """The stage that a setting names, if it names one, under the setting's key."""
        if given is None:
            return {}
        source = Input(stage=given) if isinstance(given, str) else given
        if source.store is None:
            if source.stage not in self.stages:
                raise InputError(f"There is no stage '{source.stage}'.{suggestion(source.stage, self.stages)}", (key,))
            if kinds and (kind := self.stages[source.stage]["kind"]) not in kinds:
                raise InputError(
                    f"'{source.stage}' is of the kind {kind}, and this needs {' or '.join(kinds)}.", (key,)
                )
        return {key: source}

    @contextmanager
    def in_problem(self, name: str, resolver: Resolver) -> Iterator[None]:
        """Like `Document.at`, for a problem whose repeats have been written out."""
        try:
            yield
        except LocatedError:
            raise
        except InputError as error:
            raise self.document.error(str(error), ("problems", name, *resolver.written_at(error.path))) from None
