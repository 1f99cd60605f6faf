"""The Ray actor. It feeds batches to its gang, watches time and memory, and hands results back in columns."""

import queue
import time
from collections.abc import Sequence

from neon_hpc.runtime.case_loop import BatchEnded, CaseFailed, RunMustStop, TaskStarted, TaskStopped
from neon_hpc.runtime.gang import MEETING_SECONDS, Gang
from neon_hpc.runtime.hosts import HostShare, OtherHosts
from neon_hpc.runtime.open_batch import OpenBatch
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, TaskOrder, WorkerReport

WATCH_SECONDS = 0.1
# A task gets the first time to stop and to hand back a licence, and up to the second while it is seen to compute.
STOP_SECONDS = 3.0
BUSY_STOP_SECONDS = 60.0
MAX_FAILED_STARTS = 5
MAX_REPORT_BYTES = 20_000_000
# A joint call that takes so many times its batch's seconds has met slow cases, which are better spread over workers.
MAX_JOINT_OVERTIME = 5
MIN_JOINT_SECONDS = 20.0
# Answers are read in bunches where cases take between these times, and so much of the batch is still to come.
# Quicker ones would fill the socket in a pause, and for slower ones a waking is no cost.
QUICK_CASE_SECONDS = (3e-4, 0.02)
MANY_ANSWERS_SECONDS = 0.1


class Worker:
    """Serves the queues of one work, and after `release` those of another.

    Each queue's task keeps a gang of its own, so that changing between them costs nothing. A queue is known by its
    place among the work's.

    Args:
        other_hosts: The further nodes of its room, if no one node holds all its ranks.
    """

    def __init__(self, other_hosts: Sequence[HostShare] = ()) -> None:
        self._others = OtherHosts(other_hosts) if other_hosts else None
        self._tasks: dict[int, _RunningTask] = {}
        self._spare_gangs: list[Gang] = []

    def start(self, place: int, task: bytes, request: Request) -> WorkerReport:
        """Start a queue's task, in a gang that an earlier task has left if there is one that will do."""
        gang = next((gang for gang in self._spare_gangs if gang.can_serve(request)), None)
        if gang:
            self._spare_gangs.remove(gang)
        self._close_spare_gangs()  # the memory that they take is reserved for this task
        self._tasks[place] = _RunningTask(task, request, self._others)
        return self._tasks[place].start(gang)

    def work(self, place: int, batch: Assignment | None) -> WorkerReport:
        """Begin a batch, or with None go on with the last. Results are not held back for a slow case behind them."""
        return self._tasks[place].work(batch)

    def release(self, keeps_gangs: bool) -> WorkerReport:
        """Stop all tasks, and either keep the gangs that are fit for another or let all end."""
        for task in self._tasks.values():
            if gang := task.stop():
                self._spare_gangs.append(gang)
        self._tasks.clear()
        if not keeps_gangs:
            self._close_spare_gangs()
        return WorkerReport()

    def _close_spare_gangs(self) -> None:
        while self._spare_gangs:
            self._spare_gangs.pop().close(patience=STOP_SECONDS)


class _RunningTask:
    """A task and its gang, which is started anew after a crash or a passed limit."""

    def __init__(self, task: bytes, request: Request, others: OtherHosts | None) -> None:
        # The resident memory of a process and of its copy would count their shared pages twice.
        self._order = TaskOrder(task, request.device, may_fork=request.memory is None)
        self._request = request
        self._others = others
        self._gang: Gang | None = None

    def start(self, spare: Gang | None = None) -> WorkerReport:
        deadline = time.monotonic() + MEETING_SECONDS
        for _ in range(MAX_FAILED_STARTS):
            gang = spare or Gang(self._request, self._others)
            spare = None
            gang.send(self._order)
            message = gang.messages.get()
            if isinstance(message, TaskStarted):
                self._gang = gang
                return WorkerReport(output=gang.take_output(), cases_at_once=message.cases_at_once)
            cause = gang.cause_of_death()
            if isinstance(message, RunMustStop):
                return WorkerReport(fatal=message.cause, output=gang.take_output())
            if self._others and time.monotonic() > deadline:
                break
        return WorkerReport(
            fatal=f"A worker could not start. {cause} 'neon-hpc logs' shows all that it printed.",
            output=gang.take_output(),
        )

    def work(self, assignment: Assignment | None) -> WorkerReport:
        if assignment:
            if self._gang and self._gang.has_exited():
                self._close_gang()
            if self._gang is None:
                report = self.start()
                if report.fatal:
                    return report
            self._begin(assignment)
        assert self._gang
        gang = self._gang
        due = time.monotonic() + self._batch_seconds
        while not self._is_report_ready(due):
            self._hear_next(gang)
        report = self._batch.take_report()
        report.output = gang.take_output()
        return report

    def stop(self) -> Gang | None:
        """Stop the task, and give its gang unless that has ended with it."""
        gang = self._gang
        if gang is None:
            return None
        deadline = time.monotonic() + BUSY_STOP_SECONDS
        gang.send(None)
        while time.monotonic() < deadline:
            try:
                message = gang.messages.get(timeout=STOP_SECONDS)
            except queue.Empty:
                if gang.is_computing():
                    continue
                break
            if isinstance(message, TaskStopped):
                return gang
            gang.close(patience=STOP_SECONDS)
            return None
        gang.close()
        return None

    def _begin(self, assignment: Assignment) -> None:
        assert self._gang
        self._gang.expects_many_answers = False
        self._gang.send(assignment)
        self._batch = OpenBatch(assignment.numbers)
        self._batch_seconds = assignment.seconds

    def _is_report_ready(self, due: float) -> bool:
        batch = self._batch
        if not batch.report.busy:
            return True
        if not batch.report.answered or not batch.numbers:  # there is nothing to tell, or the end is about to come
            return False
        return time.monotonic() > due or batch.result_bytes > MAX_REPORT_BYTES

    def _hear_next(self, gang: Gang) -> None:
        """Take in the gang's next message or, if it stays silent for a moment, see that all is well."""
        try:
            message = gang.messages.get(timeout=WATCH_SECONDS)
        except queue.Empty:
            if not gang.has_exited():
                self._enforce_limits(gang)
                return
            message = None
        if message is None:
            self._batch.hear(BatchEnded(crash=gang.cause_of_death()))
            self._gang = None
        else:
            self._batch.hear(message)
            gang.expects_many_answers = self._expects_many_answers()

    def _expects_many_answers(self) -> bool:
        shortest, longest = QUICK_CASE_SECONDS
        seconds = self._batch.case_seconds
        return shortest < seconds < longest and len(self._batch.numbers) * seconds > MANY_ANSWERS_SECONDS

    def _enforce_limits(self, gang: Gang) -> None:
        """End a call that has passed a limit. A joint call has the limits of one case, and blames none."""
        cause = self._passed_limit(gang) if self._batch.numbers else None
        if cause is None:
            return
        self._close_gang()
        if self._batch.joint_cases:
            self._batch.hear(BatchEnded(crash=cause))
        else:
            self._batch.hear(CaseFailed(cause))
            self._batch.hear(BatchEnded())

    def _passed_limit(self, gang: Gang) -> str | None:
        seconds = time.monotonic() - self._batch.call_started
        timeout = self._request.timeout
        if timeout and seconds > timeout:
            return f"It passed its timeout of {timeout:g} s."
        if self._batch.joint_cases and seconds > max(MAX_JOINT_OVERTIME * self._batch_seconds, MIN_JOINT_SECONDS):
            return "It took far longer than the cases before it."
        limit = self._request.memory
        if limit and (used := gang.memory()) > limit:
            return f"It ran out of memory: it took {used / 1e9:.2f} GB, and resources.memory is {limit / 1e9:.2f} GB."
        return None

    def _close_gang(self) -> None:
        assert self._gang
        self._gang.close()
        self._gang = None
