"""The Ray actor for a task that several workers run together, on Ray Train. It answers as a `Worker` does."""

import math
import os
import pickle
import queue
import shutil
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import ray
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from typing_extensions import override

from neon_hpc.compute import Compute
from neon_hpc.errors import RunError
from neon_hpc.runtime import ray_private
from neon_hpc.runtime.case_loop import (
    MAX_CAUSE_LENGTH,
    BatchEnded,
    CaseFailed,
    CaseLoop,
    Message,
    RunMustStop,
    TaskStarted,
    describe,
)
from neon_hpc.runtime.gang_processes import interface_with
from neon_hpc.runtime.gpus import NO_GPUS, GpuCheck
from neon_hpc.runtime.meeting import MeetingStore, Noticeboard, Swap, join_process_group
from neon_hpc.runtime.open_batch import OpenBatch
from neon_hpc.runtime.reservations import note_placement_group
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, WorkerReport


class TrainWorker:
    """Runs a batch as one Ray Train run, which reserves its own resources. The task keeps its own checkpoints.

    Args:
        scratch: A folder that all Ray Train's workers see.
    """

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._has_failed = False
        self._has_started = False
        self._noticeboard = Noticeboard()

    def start(self, place: int, task: bytes, request: Request) -> WorkerReport:
        """Take the task, which starts with the batch."""
        self._task = task
        self._request = request
        shutil.rmtree(self._scratch, ignore_errors=True)
        return WorkerReport()

    def work(self, place: int, batch: Assignment | None) -> WorkerReport:
        """Begin the batch, or with None go on with it, and report on the next thing that happens."""
        if batch:
            self._batch = OpenBatch(batch.numbers)
            actor = ray.get_runtime_context().current_actor
            program = _TrainProgram(
                self._task,
                replace(batch, seconds=math.inf),
                self._request,
                self._scratch,
                swap=lambda *arguments: ray.get(actor.swap.remote(*arguments)),
                tell=lambda message: ray.get(actor.hear.remote(message)),
            )
            threading.Thread(target=self._fit, args=(program,), daemon=True).start()
        is_in_a_case = self._has_started and self._batch.numbers and not self._has_failed
        try:
            message = self._messages.get(timeout=self._request.timeout if is_in_a_case else None)
        except queue.Empty:
            self._batch.hear(CaseFailed(f"It passed its timeout of {self._request.timeout:g} s."))
            message = BatchEnded()
        self._has_started |= isinstance(message, TaskStarted)
        if not self._has_failed or isinstance(message, RunMustStop):
            self._batch.hear(message)
        elif isinstance(message, BatchEnded):  # every worker reports the same failure, and their end is no crash
            self._batch.hear(BatchEnded())
        self._has_failed |= isinstance(message, CaseFailed)
        return self._batch.take_report()

    def hear(self, message: Message) -> None:
        """Take a message from one of Ray Train's workers."""
        self._messages.put(message)

    def swap(self, key: str, expected: bytes | None, value: bytes | None) -> bytes | None:
        """Do `Noticeboard.swap` for one of Ray Train's workers."""
        return self._noticeboard.swap(key, expected, value)

    def _fit(self, program: "_TrainProgram") -> None:
        cause = "Ray Train ended early."
        try:
            self._scratch.mkdir(parents=True, exist_ok=True)
            need = self._request.capacity
            trainer = ray_private.trainer_without_cleaner() if ray_private.is_on_a_quiet_node() else TorchTrainer
            trainer(
                lambda: program.run(),  # noqa: PLW0108 - Ray Train takes only a function
                torch_config=_MeetAtTheActor(),
                scaling_config=ScalingConfig(
                    num_workers=self._request.workers, use_gpu=need.gpus > 0, resources_per_worker=need.for_ray()
                ),
                run_config=RunConfig(
                    name=uuid.uuid4().hex, storage_path=str(self._scratch), failure_config=FailureConfig(0)
                ),
            ).fit()
        except TrainingFailedError as error:
            cause = f"A Ray Train worker stopped: {str(error).strip().splitlines()[-1][:MAX_CAUSE_LENGTH]}"
        except Exception as error:
            cause = f"Ray Train stopped: {describe(error)}"
        self._messages.put(BatchEnded(crash=cause))


@dataclass
class _TrainProgram:
    """What each of Ray Train's workers runs. Any fault ends them all, and an unforeseen one counts as a crash."""

    task: bytes
    batch: Assignment
    request: Request
    scratch: Path
    swap: Swap
    tell: Callable[[Message], object]

    def run(self) -> None:
        note_placement_group(self.scratch)
        store = MeetingStore(self.swap)
        self._join_process_group(store)
        compute = Compute(device=self.request.device)
        loop = _TrainLoop(pickle.loads(self.task), compute, self._send, agree=lambda goes_on: goes_on)
        loop.start()
        loop.run(self.batch)
        loop.stop()
        torch.distributed.destroy_process_group()  # whose threads would go on calling the store

    def _send(self, message: Message) -> None:
        if isinstance(message, CaseFailed | RunMustStop):
            self.tell(message)
            raise RunError(message.cause)
        if torch.distributed.get_rank() == 0:
            self.tell(message)

    def _join_process_group(self, store: MeetingStore) -> None:
        """Join the other workers in torch's process group, over the interface that Ray uses."""
        if not self.request.gpus:
            os.environ.update(NO_GPUS)
        if fault := GpuCheck(Compute(device=self.request.device)).fault():
            self._send(RunMustStop(fault))
        if interface := interface_with(ray.util.get_node_ip_address()):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")  # a bare name is a prefix
        torch.set_num_threads(self.request.cpus)
        context = ray.train.get_context()
        own_gpu = get_device() if self.request.gpus >= 1 else None
        join_process_group(store, context.get_world_rank(), context.get_world_size(), own_gpu)


class _TrainLoop(CaseLoop):
    """The task starts with its batch, and may lose a peer as it does. So a fault there counts as the first case's."""

    @override
    def _handle_failed_start(self, error: BaseException) -> None:
        self._handle_failed_case(error)


class _NoRendezvous(Backend):
    share_cuda_visible_devices = True


@dataclass
class _MeetAtTheActor(TorchConfig):
    """Has Ray Train choose each worker's GPU, and leaves the process group to `join_process_group`."""

    @property
    @override
    def backend_cls(self) -> type[Backend]:
        return _NoRendezvous
