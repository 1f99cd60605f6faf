"""What the builder of any stage may draw on."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from neon_hpc.campaign.document import Document, LocatedError
from neon_hpc.campaign.validation import validated
from neon_hpc.errors import InputError, suggestion
from neon_hpc.problems.files import Folder
from neon_hpc.problems.template import Resolver, filled
from neon_hpc.stages.settings import Input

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

    def note(self, message: str, *path: str | int) -> None:
        """Tell the user, once, of something that they wrote or named and that is not used."""
        if (placed := str(self.document.error(message, path))) not in self.notes:
            self.notes.append(placed)
            log.warning("Note: %s", placed)

    def settings(
        self, schema: type[T], raw: Mapping[str, Any], verbatim: Collection[str] = ()
    ) -> tuple[T, Mapping[str, str]]:
        """Validated settings, and why each text in them is no number. Keys in `verbatim` hold no arithmetic."""
        resolver = Resolver(self.variables, (), self.folder)
        resolver.keeps_quoted_text = self.problems.get(str(raw.get("problem")), {}).get("kind") == "python"
        data = filled(resolver.resolve({key: value for key, value in raw.items() if key not in verbatim}), {})
        data |= {key: value for key, value in raw.items() if key in verbatim}
        return validated(schema, data, resolver.why_not_arithmetic), resolver.why_not_arithmetic

    def problem(self, name: str) -> dict[str, Any]:
        if name not in self.problems:
            raise InputError(f"There is no problem '{name}'.{suggestion(name, self.problems)}", ("problem",))
        return dict(self.problems[name])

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
