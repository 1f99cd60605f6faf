"""A training run as a stage's work. Its cases are stretches of steps, which one team takes in order."""

from pathlib import Path

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import RunError
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Task
from neon_hpc.stages.sweep_task import Destination
from neon_hpc.stages.sweep_work import SweepWork
from neon_hpc.store.disk import write_file
from neon_hpc.store.group import FILES, Group
from neon_hpc.store.layout import Layout
from neon_hpc.store.root import Store


class TrainingWork(SweepWork):
    def __init__(self, store: Store, group: Group, layout: Layout, task: Task, request: Request) -> None:
        group.make_room_for_files()
        super().__init__(store, group, layout, None, task, request, {f"stage {group.path.name}": 1})
        self.scratch = store.run_folder / "teams" / self.name

    def take(self, seconds: float, workers: int) -> Array:
        numbers, self.queued = np.sort(np.concatenate(self._queue)), 0
        self._queue.clear()
        return numbers

    def put_back(self, numbers: Array, crash: str | None = None, pieces: int = 1) -> None:
        super().put_back(numbers, crash)
        if self.failed and self.queued:
            later = self.take(0, 1).tolist()
            self.record_failures(dict.fromkeys(later, "The training failed at an earlier step."))
            self.unanswered -= len(later)


def keep_file(destination: Destination, name: str, content: bytes) -> None:
    if not destination.is_current():
        raise RunError(f"Another run has replaced {destination.path}.")
    write_file(Path(destination.path, FILES, name), content)
