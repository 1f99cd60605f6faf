"""The loop over a batch's cases, and the messages by which it answers.

A gang's ranks, Ray Train's workers and a run without Ray all use this loop, and differ only in where its messages go.
"""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.errors import DISK_FULL, NeonError, RunError, lack_of_room
from neon_hpc.runtime.gpus import GpuCheck
from neon_hpc.runtime.task import Assignment, Task

MAX_CAUSE_LENGTH = 600


class TaskStarted(NamedTuple):
    """The task is ready for cases. Only a process that has unpickled it can see its `cases_at_once`."""

    cases_at_once: int


class TaskStopped(NamedTuple):
    """The task has stopped, and its process is fit for another."""


class JointCall(NamedTuple):
    """The next so many cases are in one call of `run_together`. With 0, that call has failed."""

    cases: int


class CaseDone(NamedTuple):
    """The next open case has these results."""

    values: Values
    seconds: float


class CaseFailed(NamedTuple):
    """The next open case has failed."""

    cause: str


class RunMustStop(NamedTuple):
    """Something is wrong that is no fault of any one case."""

    cause: str


class BatchEnded(NamedTuple):
    """No further case of the batch will be started. With `crash`, a process died in the next one."""

    crash: str | None = None


Message = TaskStarted | TaskStopped | JointCall | CaseDone | CaseFailed | RunMustStop | BatchEnded


class CaseLoop:
    """One process's copy of a task, and the running of its cases.

    Args:
        task: The task, which has not been started.
        compute: What the task is told of its ranks and its device.
        send: Takes each message.
        agree: For processes that run each case together: gives all of them the first one's decision. An unforeseen
            error then leaves the loop, since the others may not have met it and would wait for this process for ever.

    Attributes:
        last_error: The cause of an error that has left the loop, as told while the task was in effect.
    """

    def __init__(
        self,
        task: Task[object],
        compute: Compute,
        send: Callable[[Message], None],
        agree: Callable[[bool], bool] | None = None,
    ) -> None:
        self._task = task
        self._compute = compute
        self._send = send
        self._agree = agree
        self._must_stop = False
        self._gpu = GpuCheck(compute)
        self.last_error: str | None = None

    def start(self) -> bool:
        """Start the task, and say whether it has. The message is `TaskStarted` or else `RunMustStop`."""
        with self._task.in_effect():
            try:
                self._task.start(self._compute)
            except (Exception, SystemExit) as error:
                if self._has_its_gpu():
                    self._handle_failed_start(error)
                return False
        if not self._has_its_gpu():
            return False
        self._send(TaskStarted(self._task.cases_at_once))
        return True

    def run(self, batch: Assignment) -> None:
        """Answer for the cases of a batch in their order, until its time is up. One call is always made."""
        deadline = time.monotonic() + batch.seconds
        at_once = min(self._task.cases_at_once, batch.most_at_once or sys.maxsize)
        with self._task.in_effect():
            for numbers, cases in _calls(batch, at_once):
                if len(numbers) == 1 or not self._run_together(numbers, cases, batch.context):
                    self._run_singly(numbers, cases, batch.context)
                goes_on = not self._must_stop and self._has_its_gpu() and time.monotonic() <= deadline
                if not (self._agree(goes_on) if self._agree else goes_on):
                    return

    def stop(self) -> None:
        """Have the task let go of what it took."""
        self._task.stop()

    def _run_together(self, numbers: list[int], cases: list[Values], context: object) -> bool:
        """Make one call for several cases, and say whether it has answered for them."""
        self._send(JointCall(len(numbers)))
        if self._agree:  # another rank's failure must not be heard before that message, or one case would be blamed
            self._agree(True)
        started = time.perf_counter()
        try:
            answers = self._task.run_together(numbers, [dict(case) for case in cases], context)
        except (Exception, SystemExit) as error:
            self._raise_if_beyond_the_loop(error)
            self._send(JointCall(0))
            return False
        seconds = (time.perf_counter() - started) / len(numbers)
        if self._compute.is_first_rank and len(answers) != len(numbers):
            self._stop_run(f"run_together gave {len(answers)} answers for {len(numbers)} cases.")
            return True
        for values in answers:
            self._send(CaseDone(values, seconds))
        return True

    def _run_singly(self, numbers: list[int], cases: list[Values], context: object) -> None:
        for number, case in zip(numbers, cases, strict=True):
            started = time.perf_counter()
            try:
                values = self._task.run(number, case, context)
            except (Exception, SystemExit) as error:
                self._handle_failed_case(error)
            else:
                self._send(CaseDone(values, time.perf_counter() - started))

    def _has_its_gpu(self) -> bool:
        """Stop the run, and give False, if the task was given a GPU that it turns out not to reach."""
        fault = self._gpu.fault()
        if fault:
            self._stop_run(fault)
        return not fault

    def _raise_if_beyond_the_loop(self, error: BaseException) -> None:
        is_foreseen = isinstance(error, NeonError) or _is_disk_full(error)
        if self._agree and not is_foreseen:
            self.last_error = describe(error)
            raise error

    def _handle_failed_start(self, error: BaseException) -> None:
        self._show_traceback()
        self._stop_run(describe(error))

    def _handle_failed_case(self, error: BaseException) -> None:
        if not self._has_its_gpu():  # which is no fault of this case
            return
        self._raise_if_beyond_the_loop(error)
        if isinstance(error, RunError):
            self._stop_run(str(error))
        elif _is_disk_full(error):
            self._stop_run(_lack_of_room(error))
        else:
            if not isinstance(error, NeonError):
                self._show_traceback()
            self._send(CaseFailed(describe(error)))

    def _stop_run(self, cause: str) -> None:
        self._must_stop = True
        self._send(RunMustStop(cause))

    def _show_traceback(self) -> None:
        traceback.print_exc()


def _calls(batch: Assignment, at_once: int) -> Iterator[tuple[list[int], list[Values]]]:
    """Give the numbers and the parameters, as plain Python values, of the cases of each call."""
    numbers = batch.numbers.tolist()
    columns = {name: column.tolist() for name, column in batch.parameters.items()}
    cases = [{name: column[row] for name, column in columns.items()} for row in range(len(numbers))]
    for first in range(0, len(numbers), at_once):
        yield numbers[first : first + at_once], cases[first : first + at_once]


def _is_disk_full(error: BaseException) -> bool:
    """Say whether an error means that a disk, or a quota on it, is full."""
    return isinstance(error, OSError) and error.errno in DISK_FULL


def _lack_of_room(error: BaseException) -> str:
    """Give the cause and cure of a full disk or quota. Making a file names it, and writing bytes does not."""
    assert isinstance(error, OSError)
    if error.filename:
        return lack_of_room(error.errno, Path(error.filename))
    return f"The disk is full, or your quota on it is ({error})."


def describe(error: BaseException) -> str:
    """Give an error's cause in a line. For an unforeseen one, that names the last place in the user's own code."""
    if isinstance(error, NeonError):
        return str(error)[:MAX_CAUSE_LENGTH]
    frames = traceback.extract_tb(error.__traceback__)
    in_working_folder = [frame for frame in frames if frame.filename.startswith(os.getcwd())]
    users_frames = [frame for frame in in_working_folder if "site-packages" not in frame.filename]
    frame = (users_frames or frames)[-1]
    text = "out of memory" if isinstance(error, MemoryError) else str(error)[:MAX_CAUSE_LENGTH]
    return f"{type(error).__name__}: {text} ({os.path.basename(frame.filename)}, line {frame.lineno})"
