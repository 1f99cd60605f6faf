"""One case of a sweep, as a worker runs it."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from neon_hpc.compute import Compute
from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime.task import Task
from neon_hpc.text.files import digest
from neon_hpc.text.pictures import picture_digest
from neon_hpc.text.template import Text

if TYPE_CHECKING:  # Zarr takes a while to import, and most workers never write
    from neon_hpc.stages.sweep.problem import Evaluator
    from neon_hpc.store.arrays import CaseArray
    from neon_hpc.store.group import Group


# Among a case's results: the digests of unlisted files that it read, as JSON. No output can have this name.
FILES_READ = "_files read"
FILES_DROPPED = "_files dropped"  # and some of the files that it wrote and did not return
NOT_STORED = "not stored"


@dataclass(frozen=True)
class Destination:
    """The group that bulky outputs go to, and the type and shape that each must have."""

    path: str
    id: str
    bulky: dict[str, tuple[str, tuple[int, ...]]]

    def is_current(self) -> bool:
        """The group may have been swapped, by this run or by a later one that outlived this worker's driver."""
        from neon_hpc.store.group import id_at

        return id_at(Path(self.path)) == self.id


@dataclass
class SweepTask(Task[Destination]):
    """`files` holds the digests that results are filed under, and `swept_files` names those that vary by case."""

    evaluator: "Evaluator"
    files: dict[str, str]
    swept_files: dict[str, Text]

    def start(self, compute: Compute) -> None:
        self._arrays: dict[tuple[str, str], CaseArray] = {}
        check_files(self.files)
        self.evaluator.start(compute)

    def run(self, number: int, case: dict[str, Any], context: Destination) -> dict[str, Any]:
        try:
            values = self.evaluator(case)
        finally:
            check_files(self.files | {path(case): case[column] for column, path in self.swept_files.items()})
        for name, (dtype, shape) in context.bulky.items():
            if getattr(values.get(name), "shape", None) == shape and np.can_cast(values[name].dtype, dtype):
                values[name] = None if self._store(context, name, number, values[name]) else values[name]
        for name, value in values.items():
            if isinstance(value, Path):
                values[name] = _kept_file(context, value)
        return values

    def _store(self, destination: Destination, name: str, number: int, value: Any) -> bool:
        from neon_hpc.store.arrays import CaseArray

        if not destination.is_current():
            return False
        if (key := (destination.id, name)) not in self._arrays:
            self._arrays[key] = CaseArray(Path(destination.path, name))
        self._arrays[key].write_chunk(number, value)
        return True


def _kept_file(destination: Destination, file: Path) -> str:
    """Moves a file, which lies in a folder of its own, into the store. Gives its name there.

    If the group has been swapped meanwhile, the driver misses the file and has the case computed again.
    """
    from neon_hpc.store.disk import keep_by_content
    from neon_hpc.store.group import FILES

    try:
        return keep_by_content(file, Path(destination.path, FILES)) if destination.is_current() else NOT_STORED
    except FileNotFoundError:
        return NOT_STORED
    finally:
        shutil.rmtree(file.parent)


def check_files(expected: dict[str, str]) -> None:
    for path, content in expected.items():
        try:
            if digest(path) != content and picture_digest(path) != content:
                raise RunError(f"{path} changed during the run. Run again to use it as it is now.")
        except InputError as error:
            raise RunError(f"A worker cannot read an input. {error}") from None


def watched_inputs(inputs: "Mapping[str, Group]") -> dict[str, str]:
    """For `check_files`. A group's metadata holds an id, which changes when another run swaps the group."""
    return {str(file): digest(str(file)) for file in (group.path / "zarr.json" for group in inputs.values())}
