"""What the stages that train networks share: the checkpointed loop, and the order in which stretches of it run."""

import time
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import RunError
from neon_hpc.networks.training import rank_and_workers
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Task
from neon_hpc.stages.task import Destination
from neon_hpc.stages.work import StageWork
from neon_hpc.store.disk import write_file
from neon_hpc.store.group import FILES, Group
from neon_hpc.store.layout import Layout
from neon_hpc.store.root import Store

CHECKPOINT_SECONDS = 30


class TrainingWork(StageWork):
    """One training run, whose cases are stretches of steps. One worker takes them all, in order."""

    def __init__(self, store: Store, group: Group, layout: Layout, task: Task[Destination], request: Request) -> None:
        group.make_room_for_files()
        super().__init__(store, group, layout, None, task, request, {f"stage {group.path.name}": 1})
        self.takes_all = True

    @override
    def put_back(self, numbers: Array, crash: str | None = None, pieces: int = 1) -> None:
        super().put_back(numbers, crash)
        if self.failed and self.queued:
            later = self.take(0, 1).tolist()
            self.record_failures(dict.fromkeys(later, "The training failed at an earlier step."))
            self.unanswered -= len(later)


class Checkpoint:
    """The state of a training among its stage's files, from which a later run goes on.

    Args:
        destination: The stage's group.
        name: The file's name.
        state: Gives the present state. Of several Ray Train workers only the first is asked.
    """

    def __init__(self, destination: Destination, name: str, state: Callable[[], dict[str, torch.Tensor]]) -> None:
        self._destination = destination
        self._name = name
        self._path = Path(destination.path, FILES, name)
        self._state = state
        self._is_first_worker = rank_and_workers()[0] == 0
        self._saved_at = time.monotonic()

    def read(self) -> dict[str, torch.Tensor]:
        """Give the state that was saved, which is empty if the file is missing or damaged."""
        try:
            state = safetensors.torch.load(self._path.read_bytes())
        except (FileNotFoundError, SafetensorError):
            state = {}
        if torch.distributed.is_initialized():
            torch.distributed.barrier()  # so that no worker writes the next one before all have read this
        return state

    def train(self, step: Callable[[], object], is_done: Callable[[], bool]) -> None:
        """Take steps until the training `is_done`, and save the state between two steps now and then."""
        while not is_done():
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                self.save()
            step()

    def save(self) -> None:
        """Replace the file with the present state."""
        if self._is_first_worker:
            keep_file(self._destination, self._name, safetensors.torch.save(self._state()))
        self._saved_at = time.monotonic()

    def remove(self) -> None:
        """Delete the file, once the trained model is kept."""
        self._path.unlink(missing_ok=True)


def keep_file(destination: Destination, name: str, content: bytes) -> None:
    """Write one of a group's files whole, unless another run has taken the group's place."""
    if not destination.is_current():
        raise RunError(f"Another run has replaced {destination.path}.")
    write_file(Path(destination.path, FILES, name), content)
