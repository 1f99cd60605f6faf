"""The cases of a stage as a worker computes them. Zarr is slow to import, and few workers need it."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime.task import Task
from neon_hpc.text.files import digest
from neon_hpc.text.pictures import picture_digest
from neon_hpc.text.placeholders import Text

if TYPE_CHECKING:
    from neon_hpc.store.group import Group
    from neon_hpc.store.shards import Loan

# A case may send these with its results. No output can have such a name.
FILES_READ = "_files read"  # the digests of unlisted files that it read, as JSON
FILES_DROPPED = "_files dropped"  # some of the files that it wrote and did not return
NOT_STORED = "not stored"  # in place of the name of a file that could not be kept


@dataclass(frozen=True)
class Destination:
    """The group that a worker's results belong to.

    Attributes:
        path: The group's folder.
        id: That of the group which lay there when the cases were handed out.
        bulky: Where the batch's cases go, for each output that is so large that the worker stores it.
    """

    path: str
    id: str
    bulky: "dict[str, Loan]"

    def is_current(self) -> bool:
        """Say whether the group is still there. This run, or a later one, may have swapped it."""
        from neon_hpc.store.group import id_at

        return id_at(Path(self.path)) == self.id


class StageTask(Task[Destination]):
    """Computes the cases of a stage, each by itself. A subclass defines `evaluate`, and perhaps `prepare`.

    It is pickled to the workers, so it should hold settings and paths, and read data in `prepare`. Around each case it
    checks that the files which the results are filed under are unchanged, and it stores large outputs itself.
    """

    _fixed_files: Mapping[str, str] = {}
    _swept_files: Mapping[str, Text] = {}
    _is_first_rank = True

    def prepare(self, on: Compute) -> None:
        """Get ready in a worker, on these ranks and this device, before its first case."""

    @abstractmethod
    def evaluate(self, case: Values) -> Values:
        """Compute one case.

        Args:
            case: Its parameters by name.

        Returns:
            For each variable of the stage's layout a number, a NumPy array or, if it `is_file`, the `Path` of a file
            that the store copies.

        Raises:
            RunError: To stop the whole run. Any other error fails this case alone.
        """

    def evaluate_together(self, cases: list[Values]) -> list[Values]:
        """Give what `evaluate` gives for each of up to `cases_at_once` cases."""
        return [self.evaluate(case) for case in cases]

    def watching(self, fixed: Mapping[str, str], swept: Mapping[str, Text] | None = None) -> Self:
        """Make the task stop the run if one of these files changes, and give it.

        Args:
            fixed: The digest of each file, by its path.
            swept: The path of each file that depends on the case, by the parameter that holds its digest.
        """
        self._fixed_files = fixed
        self._swept_files = swept or {}
        return self

    @override
    def start(self, compute: Compute) -> None:
        self._is_first_rank = compute.is_first_rank
        check_files(self._fixed_files)
        self.prepare(compute)

    @override
    def run(self, number: int, case: Values, context: Destination) -> Values:
        try:
            values = self.evaluate(case)
        finally:
            self._check_files_of([case])
        return self._with_large_outputs_stored(number, values, context)

    @override
    def run_together(self, numbers: list[int], cases: list[Values], context: Destination) -> list[Values]:
        answers = self.evaluate_together(cases)
        self._check_files_of(cases)
        pairs = zip(numbers, answers, strict=True)
        return [self._with_large_outputs_stored(number, values, context) for number, values in pairs]

    def keep_file(self, file: Path, destination: Destination) -> str:
        """Copy a file that a case has returned into the group, and give its name there.

        If the group has been swapped meanwhile, the driver misses the file and has the case computed again.
        """
        from neon_hpc.store.disk import keep_by_content
        from neon_hpc.store.group import FILES

        file.stat()  # a file that is not there fails the case, which would otherwise be computed for ever
        try:
            return keep_by_content(file, Path(destination.path, FILES)) if destination.is_current() else NOT_STORED
        except FileNotFoundError:
            return NOT_STORED

    def _check_files_of(self, cases: Iterable[Values]) -> None:
        check_files(self._fixed_files)
        for parameter, path in self._swept_files.items():
            check_files({path(case): case[parameter] for case in cases})

    def _with_large_outputs_stored(self, number: int, values: Values, destination: Destination) -> Values:
        """Put None in the place of each array that is stored, and its name in the place of each file."""
        for name, loan in destination.bulky.items():
            if self._is_first_rank and loan.store(number, values.get(name)):
                values[name] = None
        for name, value in values.items():
            if isinstance(value, Path):
                values[name] = self.keep_file(value, destination)
        return values


def check_files(expected: Mapping[str, str]) -> None:
    """Stop the run unless each file, given by its path, has its digest."""
    for path, content in expected.items():
        try:
            if digest(path) != content and picture_digest(path) != content:
                raise changed_during_run(path)
        except InputError as error:
            raise RunError(f"A worker cannot read an input. {error}") from None


def changed_during_run(name: str) -> RunError:
    """Give the error for a file that was edited while results were being filed under its earlier content."""
    return RunError(f"{name} changed during the run. Run again to use it as it is now.")


def watched_inputs(inputs: "Mapping[str, Group]") -> dict[str, str]:
    """Give the digests of the inputs' metadata, for `check_files`. They change when another run swaps a group."""
    files = [str(group.path / "zarr.json") for group in inputs.values()]
    return {file: digest(file) for file in files}
