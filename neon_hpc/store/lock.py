"""Who may change a store: one run, or those jobs of one submission that do not wait for one another.

Each keeps a record fresh, which tells others that it lives and how far it is. The records decide, since file locks do
not reach across nodes on every cluster file system. Runs read them and write their own in turns (turns.py).
"""

import fcntl
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Literal, NamedTuple, NotRequired, Self

from neon_hpc.errors import DISK_FULL, InputError, RunError
from neon_hpc.store.disk import make_folder, read_json, write_json
from neon_hpc.store.layout import Attributes
from neon_hpc.store.processes import ProcessRecord, is_on_this_machine, process_lives, this_process
from neon_hpc.store.root import Store
from neon_hpc.store.turns import BEAT_SECONDS, SILENCE_SECONDS, Turn

RunState = Literal["running", "finished", "failed", "interrupted", "stopped", "died"]


class RunRecord(ProcessRecord):
    """What a run says of itself and of its driver's process.

    Attributes:
        token: A random name for this run.
        job: The folder name of the submission that it belongs to, if any.
        number: The place of its job in that submission. Release 0.1.0 did not record it.
        after_job: The folder name of the store's latest submission when the run started.
        state: Whether it is running, or how it ended. An error has 'stopped' it, and 'failed' means that cases did.
        started: When it started, in seconds since 1970.
        beat: When it last wrote this record, likewise.
        message: The error that stopped it.
        blocked: For each stage that cannot start, the input that it waits for.
        progress: How far each stage is.
        writing: The groups that it is writing.
    """

    token: str
    job: str | None
    number: NotRequired[int]
    after_job: str | None
    state: RunState
    started: float
    beat: NotRequired[float]
    message: NotRequired[str]
    blocked: NotRequired[dict[str, str]]
    progress: NotRequired[Attributes]
    writing: NotRequired[list[str]]


# Tells whether the job behind a record is running, or gives None if there is no job or its site does not say.
JobRuns = Callable[[RunRecord], bool | None]


class JobPlace(NamedTuple):
    """A job's submission by its folder's name, its number in that, and the numbers of those that may run beside it."""

    submission: str
    number: int
    beside: frozenset[int]


def run_file(store: Store, name: str, number: int = 0) -> Path:
    """Give the path of a file that each job has for itself, such as 'run.json'. The first has a plain run's."""
    path = store.run_folder / name
    return path.with_stem(f"{path.stem}-{number}") if number else path


def last_run(store: Store, number: int = 0) -> RunRecord | None:
    """Read the record of the latest run, or job with this number. Its state is 'died' if it should run and does not."""
    return _judged(run_file(store, "run.json", number))


def all_runs(store: Store) -> list[RunRecord]:
    """Read what `last_run` gives for each number. Some records may be those of earlier submissions."""
    records = map(_judged, sorted(store.run_folder.glob("run*.json")))
    return [record for record in records if record]


def _judged(path: Path) -> RunRecord | None:
    record: RunRecord | None = read_json(path)
    if record and record["state"] == "running":
        is_fresh = time.time() - record["beat"] < SILENCE_SECONDS
        lives = process_lives(record) if is_on_this_machine(record) else is_fresh
        record["state"] = "running" if lives else "died"
    return record


def ask_to_stop(store: Store, record: RunRecord) -> None:
    """Leave a request that this run, and no later one, finds at its next beat."""
    write_json(run_file(store, "stop.json", record.get("number", 0)), record["token"])


class RunLock:
    """A context in which this process may change a store. Entering it raises InputError if another run stands against.

    Args:
        store: The store to lock.
        job: The job that this run belongs to.
        job_runs: Asks a site. It may know that a run is over before the age of its record shows it.
        leaves_record: If False, the earlier run's record is put back at the end, and a full disk is no obstacle.

    Attributes:
        record: What is written at each beat. The holder adds its progress and its final state.
        path: The file of that record.
        turn: The context for whatever concerns the whole store: starting a run or a submission, and moving groups.
        stop_requested: Whether another process has asked this run to stop.
    """

    def __init__(
        self,
        store: Store,
        job: JobPlace | None = None,
        job_runs: JobRuns = lambda _: None,
        *,
        leaves_record: bool = True,
    ) -> None:
        number = job.number if job else 0
        process = this_process()
        self.record = RunRecord(
            host=process["host"],
            namespace=process["namespace"],
            pid=process["pid"],
            born=process["born"],
            token=uuid.uuid4().hex,
            job=job.submission if job else None,
            number=number,
            state="running",
            started=time.time(),
            after_job=None,
        )
        self.path = run_file(store, "run.json", number)
        self.stop_requested = False
        self._store = store
        self._job = job
        self._job_runs = job_runs
        self._leaves_record = leaves_record
        self._stop_path = run_file(store, "stop.json", number)
        self._open_files = ExitStack()
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)
        self._writing_record = threading.Lock()
        self._earlier_record: RunRecord | None = None
        self._failure: BaseException | None = None
        self.turn = self.turn_at("store")

    def __enter__(self) -> Self:
        make_folder(self._store.run_folder)
        with self.turn, ExitStack() as open_files:
            has_file_lock = self._job is None and self._take_file_lock(open_files)
            self.refuse_if_held(has_file_lock=has_file_lock)
            self._earlier_record = _judged(self.path)
            self.record["after_job"] = max((path.name for path in self._store.run_folder.glob("jobs/*")), default=None)
            if self._leaves_record:
                self._shut_out_dead_runs()
            self._beat()
            self._open_files = open_files.pop_all()
        self._heart.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._released.set()
        self._heart.join()
        if self.record["state"] == "running":
            self.record["state"] = "stopped" if error else "finished"
            self.record["message"] = str(error or "")
        try:
            if self._is_ours():
                write_json(self.path, self._stamped_record() if self._leaves_record else self._earlier_record)
        except OSError:  # on a full disk the record stays as it was, and reads as that of a dead run
            if error is None and self._leaves_record:
                raise
        finally:
            self._open_files.close()

    def turn_at(self, subject: str) -> Turn[RunRecord]:
        """Give a context that the processes on this store are in one after another. Its run folder must exist."""
        holder = self.record.copy()
        return Turn(self._store.run_folder, subject, holder, self._claim_is_void, needs_room=self._leaves_record)

    def refuse_if_held(self, *, has_file_lock: bool = False) -> None:
        """Raise InputError if a run is going on that this one may not run beside."""
        for record in all_runs(self._store):
            # A plain run on this machine would hold the file lock, so its record is a copy or was left on a full disk.
            is_left_over = has_file_lock and record["job"] is None and is_on_this_machine(record)
            if record["state"] == "running" and not is_left_over and self._stands_against(record):
                raise self._busy(record)

    def check(self) -> None:
        """Raise the error that stopped the beats, if the record could not be written or another run took over."""
        if self._failure:
            raise self._failure

    def publish(self) -> None:
        """Write the record at once.

        Raises:
            RunError: Another run has taken this one for dead.
        """
        with self._writing_record:
            if not self._is_ours():
                raise RunError(f"Another run has taken over {self._store.path}, so this one stops.")
            self._beat()

    def written_by_others(self) -> set[str]:
        """Name the groups that the jobs beside this one are writing, or were when they fell silent."""
        records = filter(self._is_beside, all_runs(self._store))
        return {name for record in records for name in record.get("writing", ())}

    def _is_of_own_submission(self, record: RunRecord) -> bool:
        return self._job is not None and record["job"] == self._job.submission

    def _is_earlier_start(self, record: RunRecord) -> bool:
        """Tell whether a record is of this very job. In release 0.1.0, all jobs of a submission counted as one."""
        number = self.record["number"]
        return self._is_of_own_submission(record) and record.get("number", number) == number

    def _is_beside(self, record: RunRecord) -> bool:
        return self._job is not None and self._is_of_own_submission(record) and record.get("number") in self._job.beside

    def _stands_against(self, record: RunRecord) -> bool:
        if self._is_earlier_start(record) or self._is_beside(record):
            return False
        runs = self._job_runs(record)
        if runs is None:  # the site that has started this job has kept the order within the submission
            return not self._is_of_own_submission(record)
        return runs

    def _claim_is_void(self, holder: RunRecord, silence: float) -> bool:
        """Judge another's turn. A job that is silent and still running may be suspended, and wake in mid-step."""
        if is_on_this_machine(holder):
            return not process_lives(holder)
        if self._is_earlier_start(holder):
            return True
        return silence > SILENCE_SECONDS and not self._job_runs(holder)

    def _shut_out_dead_runs(self) -> None:
        """Take the token from each run that counts as dead. One that was only cut off then stops at its next beat."""
        for record in all_runs(self._store):
            path = run_file(self._store, "run.json", record.get("number", 0))
            seems_unfinished = record["state"] in ("running", "died") and record["token"]
            if seems_unfinished and path != self.path and not self._is_beside(record):
                write_json(path, record | {"state": "died", "token": ""})

    def _take_file_lock(self, open_files: ExitStack) -> bool:
        """Take the lock that release 0.1.0 goes by on one machine, and tell whether this file system has such locks."""
        path = self._store.run_folder / "lock"
        try:
            file = open_files.enter_context(path.open("ab"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            open_files.callback(fcntl.flock, file, fcntl.LOCK_UN)  # closing it would leave it to a forked child
        except BlockingIOError:
            self.refuse_if_held()
            holder = last_run(self._store)
            if holder is None or is_on_this_machine(holder):
                raise self._busy(None) from None
            path.unlink()  # some file systems keep a dead node's lock until that node comes back
            return self._take_file_lock(open_files)
        except OSError:  # such as on Lustre with 'noflock'
            return False
        return True

    def _busy(self, record: RunRecord | None) -> InputError:
        holder = f" (process {record['pid']} on {record['host']})" if record else ""
        return InputError(
            f"{self._store.path} is in use by another run{holder}. Wait, or stop it with 'neon-hpc cancel'."
        )

    def _is_ours(self) -> bool:
        stored: RunRecord = read_json(self.path) or self.record
        return stored["token"] == self.record["token"]

    def _stamped_record(self) -> RunRecord:
        return self.record | {"beat": time.time()}

    def _beat(self) -> None:
        try:
            write_json(self.path, self._stamped_record())
        except OSError as error:
            # Pruning must work on a full disk. No run can start there meanwhile, as it could not write its record.
            if self._leaves_record or error.errno not in DISK_FULL:
                raise

    def _keep_beating(self) -> None:
        try:
            while not self._released.wait(BEAT_SECONDS):
                self.publish()
                self.stop_requested = read_json(self._stop_path) == self.record["token"]
        except (OSError, RunError) as error:
            self._failure = error
