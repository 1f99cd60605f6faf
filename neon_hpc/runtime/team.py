"""The Ray actor for a task that several workers run together, on Ray Train. It answers as a `Worker` does."""

import os
import pickle
import queue
import shutil
import threading
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.util.placement_group import PlacementGroup
from torch.distributed import FileStore  # type: ignore[attr-defined]

from neon_hpc.compute import Compute
from neon_hpc.errors import DISK_FULL, NeonError, RunError
from neon_hpc.runtime.member import END, FAILURE, FATAL, MAX_CAUSE_LENGTH, RESULT, describe
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, Task, WorkerReport
from neon_hpc.runtime.worker import in_columns


class _NoRendezvous(Backend):
    share_cuda_visible_devices = True


@dataclass
class _MeetInAFile(TorchConfig):
    """Torch's usual meeting point listens on every interface, with no password, and looks its callers up in DNS."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoRendezvous


class _Trainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Without Ray's cleaner, which needs the dashboard and would poll it for ever. `release` does its job."""
        usual = super()._create_default_callbacks()  # type: ignore[misc]
        return [own for own in usual if not isinstance(own, PlacementGroupCleanerCallback)]


def release(scratch: Path) -> None:
    """Hand back the resources of a team that has been killed. Ray would hold them until the driver ends."""
    for note in scratch.glob("*.placement"):
        ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(note.stem)))
    shutil.rmtree(scratch, ignore_errors=True)


def _join(meeting: str, request: Request) -> int:
    """Join torch's process group, over the interface that Ray uses. Gives the rank."""
    address, context = ray.util.get_node_ip_address(), ray.train.get_context()
    for name, addresses in psutil.net_if_addrs().items():
        if any(own.address == address for own in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", name)
    if placement := ray.util.get_current_placement_group():
        Path(meeting).with_name(f"{placement.id.hex()}.placement").touch()
    torch.set_num_threads(request.cpus)
    rank, size = context.get_world_rank(), context.get_world_size()
    backend = "nccl" if request.gpus >= 1 else "gloo"  # NCCL refuses workers that share a GPU
    torch.distributed.init_process_group(backend, store=FileStore(meeting, size), rank=rank, world_size=size)
    return rank


def _serve(pickled: bytes, batch: Assignment, request: Request, meeting: str, team: Any) -> None:
    """Each Ray Train worker's program. Any fault but the product's own ends them all, and counts as a crash."""
    rank, columns = _join(meeting, request), {name: values.tolist() for name, values in batch.parameters.items()}
    task: Task[Any] = pickle.loads(pickled)
    try:
        task.start(Compute())
        for row, number in enumerate(batch.numbers.tolist()):
            started = time.perf_counter()
            values = task.run(number, {name: column[row] for name, column in columns.items()}, batch.context)
            if rank == 0:
                ray.get(team.hear.remote((RESULT, values, time.perf_counter() - started)))
    except (NeonError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in DISK_FULL:
            raise
        ray.get(team.hear.remote((FATAL if isinstance(error, RunError | OSError) else FAILURE, describe(error))))
        raise


class Team:
    """It holds no resources itself. The task keeps its own checkpoints, so each batch is a new Ray Train run."""

    def __init__(self, task: bytes, request: Request, scratch: Path) -> None:
        self._task, self._request, self._scratch = task, request, scratch
        self._messages: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        self._open: list[int] = []
        self._has_failed = False

    def start(self) -> WorkerReport:
        shutil.rmtree(self._scratch, ignore_errors=True)
        return WorkerReport()

    def hear(self, message: tuple[Any, ...]) -> None:
        self._messages.put(message)

    def work(self, batch: Assignment | None) -> WorkerReport:
        if batch:
            self._open, self._has_failed = batch.numbers.tolist(), False
            threading.Thread(
                target=self._fit, args=(batch, ray.get_runtime_context().current_actor), daemon=True
            ).start()
        try:
            kind, *content = self._messages.get(timeout=self._request.timeout)
        except queue.Empty:
            return WorkerReport(fatal=f"It passed its timeout of {self._request.timeout:g} s.")
        if kind == END:
            return WorkerReport(crash=content[0] if self._open and not self._has_failed else None)
        if kind == FATAL:
            return WorkerReport(fatal=content[0])
        if self._has_failed:  # every worker reports the same fault
            return WorkerReport(busy=True)
        number = self._open.pop(0)
        if kind == FAILURE:
            self._has_failed = True
            return WorkerReport(1, failures={number: content[0]}, busy=True)
        return WorkerReport(1, [in_columns([(number, *content)])], busy=True, seconds=content[1])  # type: ignore[list-item]

    def close(self) -> None:
        pass

    def _fit(self, batch: Assignment, handle: Any) -> None:
        task, request, name, cause = self._task, self._request, uuid.uuid4().hex, "Ray Train ended early."
        try:
            self._scratch.mkdir(parents=True, exist_ok=True)
            meeting, need = str(self._scratch / f"{name}.meeting"), request.capacity
            resources = {"CPU": need.cpus, "GPU": need.gpus, "memory": int(need.memory)}
            _Trainer(
                lambda: _serve(task, batch, request, meeting, handle),
                torch_config=_MeetInAFile(),
                scaling_config=ScalingConfig(
                    num_workers=request.workers,
                    use_gpu=need.gpus > 0,
                    resources_per_worker={kind: amount for kind, amount in resources.items() if amount},
                ),
                run_config=RunConfig(name=name, storage_path=str(self._scratch), failure_config=FailureConfig(0)),
            ).fit()
        except TrainingFailedError as error:
            cause = f"A Ray Train worker stopped: {str(error).strip().splitlines()[-1][:MAX_CAUSE_LENGTH]}"
        except Exception as error:
            cause = f"Ray Train stopped: {describe(error)}"
        self._messages.put((END, cause))
