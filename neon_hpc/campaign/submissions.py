"""The jobs that were submitted for a store, and what their schedulers say of them."""

import os
import shutil
import signal
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime import ray_jobs, slurm
from neon_hpc.store import lock
from neon_hpc.store.disk import read_json, write_json
from neon_hpc.store.root import Store

ACTIVE = ("queued", "running")


@dataclass
class Step:
    """One job: some stages on one pool. `handle` is the scheduler's name for it, or for a local job its process."""

    pool: dict[str, Any]
    stages: list[str]
    handle: Any = None


@dataclass(frozen=True)
class StepState:
    """'queued', 'running', 'finished', 'failed', 'stopped', 'cancelled', 'died' or 'unknown'."""

    state: str
    detail: str = ""
    wall_time_left: str | None = None


@dataclass
class Submission:
    folder: Path
    kind: str
    campaign: str
    address: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    retry_failed: bool = False
    pins: dict[str, str] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Submission":
        if (content := read_json(folder / "job.json")) is None:
            raise InputError(f"{folder} is not there. The store must lie on a file system that all nodes share.")
        return cls(**content | {"folder": folder, "steps": [Step(**step) for step in content["steps"]]})

    def save(self) -> None:
        write_json(self.folder / "job.json", {key: value for key, value in asdict(self).items() if key != "folder"})

    @property
    def mirror(self) -> Path:
        return self.folder / "frozen"

    def log(self, step: int) -> Path:
        return self.folder / f"{step}.log"

    def record_end(self, step: int, state: str, detail: str = "") -> None:
        write_json(self.folder / f"{step}.json", {"state": state, "detail": detail})

    def recorded_end(self, step: int) -> StepState | None:
        ended = read_json(self.folder / f"{step}.json")
        return StepState(**ended) if ended else None

    def step_state(self, step: int) -> StepState:
        ended = self.recorded_end(step)
        if ended and ended.state != "cancelled":  # a job that Slurm ends to make room may start again
            return ended
        try:
            told = self._ask_scheduler(step)
        except RunError as error:
            return ended or StepState("unknown", str(error))
        return told if told.state in ACTIVE else self.recorded_end(step) or told

    def state(self) -> StepState:
        """That of the first job that is still to end, or else of the first that went wrong."""
        states = [self.step_state(step) for step in range(len(self.steps))]
        return min(states, key=lambda told: (told.state not in ACTIVE, told.state == "finished"))

    def cancel(self) -> None:
        for number, step in reversed(list(enumerate(self.steps))):
            if self.step_state(number).state not in ACTIVE:
                continue
            self.record_end(number, "cancelled")
            if self.kind == "slurm":
                slurm.call("scancel", step.handle)
            elif self.kind == "ray":
                ray_jobs.stop(str(self.address), step.handle)
            else:
                os.kill(step.handle["pid"], signal.SIGTERM)

    def _ask_scheduler(self, step: int) -> StepState:
        handle = self.steps[step].handle
        if handle is None:
            return StepState("died", "It was never handed to the scheduler.")
        if self.kind == "slurm":
            if (told := slurm.job_state(handle, self.folder)) is None:
                return StepState("died", f"Slurm no longer knows job {handle}.")
            if told.state in slurm.WAITING + slurm.RUNNING:
                state = "queued" if told.state in slurm.WAITING else "running"
                return StepState(
                    state,
                    f"Slurm job {handle}: {told.state}" + f" ({told.reason})" * (told.reason != "None"),
                    told.time_left,
                )
            hint = "" if self.log(step).exists() else " It wrote no log: can the nodes see the store?"
            return StepState(
                "cancelled" if told.state == "CANCELLED" else "died", f"Slurm job {handle}: {told.state}.{hint}"
            )
        if self.kind == "ray":
            state, message = ray_jobs.job_state(str(self.address), handle) or ("GONE", "")
            known = {"PENDING": "queued", "RUNNING": "running", "STOPPED": "cancelled"}
            return StepState(
                known.get(state, "died"), f"Ray job {handle}: {state}" + f". {message[-600:]}" * (state not in known)
            )
        if not lock.is_on_this_machine(handle):
            return StepState("unknown", f"It was started on {handle['host']}.")
        return StepState("running" if lock.process_lives(handle) else "died", f"process {handle['pid']}")


def jobs_folder(store: Store) -> Path:
    return store.run_folder / "jobs"


def latest(store: Store) -> Submission | None:
    folders = sorted(file.parent for file in jobs_folder(store).glob("*/job.json"))
    return Submission.read(folders[-1]) if folders else None


def refuse_if_active(store: Store) -> None:
    if (submission := latest(store)) is None:
        return
    if (told := submission.state()).state in ACTIVE:
        raise InputError(
            f"{store.path} is in use by a job that is {told.state} ({told.detail}). Wait, "
            "or stop it with 'neon-hpc cancel'."
        )
    if told.state == "unknown" and submission.kind == "slurm" and shutil.which("squeue"):
        raise RunError(f"Slurm does not say whether this store's last job has ended. Try again. {told.detail}")


def has_ended(store: Store, record: lock.Record, own_job: str | None = None) -> bool:
    """Whether a run that looks alive belongs to a job that is over, or to an earlier start of `own_job`."""
    if record["job"] is None or record["job"] == own_job:
        return record["job"] is not None
    folder = jobs_folder(store) / record["job"]
    return (folder / "job.json").exists() and Submission.read(folder).state().state not in ("running", "unknown")
