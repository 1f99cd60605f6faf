"""One entry under `stages` in a campaign file, from which its kind builds a stage."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from neon_hpc.config.context import Context, Written
from neon_hpc.config.validation import validated
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.base import Input, kind_provides, stage_kinds
from neon_hpc.stages.problem_entry import ProblemEntry
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.group import Group
from neon_hpc.text.field_types import FieldType
from neon_hpc.text.files import Folder
from neon_hpc.text.placeholders import filled

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Entry:
    """What the campaign file says about one stage, and what it may refer to.

    Attributes:
        name: The stage's name.
        context: The whole file.
        problems: The entries under `problems`.
        why_not_a_number: For each text that `read` has left as text, why it is no arithmetic.
    """

    name: str
    context: Context
    problems: Mapping[str, ProblemEntry]
    why_not_a_number: dict[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> Folder:
        """Where relative paths start. Its `locate` gives the full path of a file, frozen if the job was submitted."""
        return self.context.folder

    @property
    def written(self) -> Written:
        """The entry's keys and values as they were typed."""
        return self.context.stages[self.name]

    def read(self, schema: type[Settings], *, verbatim: Collection[str] = (), tables: Collection[str] = ()) -> Settings:
        """Give the entry as checked settings, with its variables, arithmetic and units worked out.

        A key called `file`, at any depth, becomes a full path.

        Args:
            schema: The dataclass of the settings.
            verbatim: The keys whose values are passed on as they were typed.
            tables: The keys at which the bare name of a file stands for `{file: name}`.
        """
        written = dict(self.written)
        for key in tables:
            value = written.get(key)
            if isinstance(value, str) and not isinstance(self.context.variables.get(value), list | dict):
                written[key] = {"file": value}
        untouched = {key: written.pop(key) for key in verbatim if key in written}
        problem = self._problem_named()
        if problem and not self._problem_by_variable():  # so a variable may share its name with a problem
            untouched["problem"] = written.pop("problem")
        resolver = self.context.resolver(keeps_quoted_text=bool(problem and problem.is_function))
        with self.at():
            expected = FieldType((schema,), problem.parameter_types if problem else {})
            resolved = filled(resolver.resolve(written, expected), {})
            for path, message in resolver.notes.items():
                self.note(message, *path)
            self.why_not_a_number.update(resolver.why_not_arithmetic)
            return validated(schema, resolved | untouched, self.why_not_a_number)

    def input(self, key: str, given: str | Input, providing: str | None = None) -> Input:
        """Give the stage that a setting names, once it is known to exist and to be of a fitting kind.

        Args:
            key: The setting's key, at which an error is shown.
            given: Its value: the name of a stage of this campaign, or an `Input`.
            providing: What that stage must have among what it `provides`.
        """
        source = Input(stage=given) if isinstance(given, str) else given
        stages = self.context.stages
        if source.store is None and source.stage not in stages:
            raise InputError(f"There is no stage '{source.stage}'.{suggestion(source.stage, stages)}", (key,))
        kind = self._kind_of(source)
        if providing and kind in stage_kinds() and not kind_provides(kind, providing):
            fitting = " or ".join(other for other in stage_kinds() if kind_provides(other, providing))
            raise InputError(f"'{source.stage}' is of the kind {kind}, and this needs {fitting}.", (key,))
        return source

    def problem(self, name: str) -> ProblemEntry:
        """Give the entry under `problems` that the setting `problem` names."""
        if name not in self.problems:
            raise InputError(f"There is no problem '{name}'.{suggestion(name, self.problems)}", ("problem",))
        return self.problems[name]

    def other(self, name: str) -> "Entry":
        """Give the entry of another stage of the campaign."""
        return Entry(name, self.context, self.problems)

    def at(self, *keys: str | int) -> AbstractContextManager[None]:
        """Give a context in which an `InputError` gets the file and the line of these keys of the entry."""
        return self.context.document.at("stages", self.name, *keys)

    def note(self, message: str, *keys: str | int) -> None:
        """Tell the user of something at these keys of the entry that is not used."""
        self.context.note(message, ("stages", self.name, *keys))

    def _problem_named(self) -> ProblemEntry | None:
        """The problem decides the types of the parameters, and so is looked up before the settings are read."""
        name = self.written.get("problem")
        return self._problem_by_variable() or (self.problems.get(name) if isinstance(name, str) else None)

    def _problem_by_variable(self) -> ProblemEntry | None:
        name = self.written.get("problem")
        return self.problems.get(str(self.context.variables.get(name))) if isinstance(name, str) else None

    def _kind_of(self, source: Input) -> str:
        """Give '' for a stage that another store lacks, which is refused once the stores are opened."""
        if source.store is None:
            return self.context.stages[source.stage]["kind"]
        with suppress(DamagedError):
            return Group(Path(self.folder.original(source.store), source.stage)).kind
        return ""
