"""A training run as a stage's work. Its cases are stretches of steps, which one team takes in order."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from neon_hpc.arrays import Array
from neon_hpc.errors import RunError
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
    def __init__(self, store: Store, group: Group, layout: Layout, task: Task[Any], request: Request) -> None:
        group.make_room_for_files()
        super().__init__(store, group, layout, None, task, request, {f"stage {group.path.name}": 1})
        self.takes_all = True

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


def read_checkpoint(destination: Destination, name: str) -> dict[str, torch.Tensor]:
    """Empty if it is missing or damaged. No worker goes on, and writes the next one, before all have read it."""
    try:
        state = safetensors.torch.load(Path(destination.path, FILES, name).read_bytes())
    except (FileNotFoundError, SafetensorError):
        state = {}
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
    return state
