"""One run at a time. The holder keeps a record fresh, which tells others that it lives and how far it is.

File locks do not reach across nodes on every cluster file system, so a fresh record from another machine counts too.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from types import TracebackType
from typing import Literal, NotRequired, Self, TypedDict

import psutil
from filelock import FileLock, Timeout

from neon_hpc.errors import DISK_FULL, InputError, RunError
from neon_hpc.store.disk import make_folder, read_json, write_json
from neon_hpc.store.layout import Attributes
from neon_hpc.store.root import Store

BEAT_SECONDS = 2.0  # between two writes of the record
SILENCE_SECONDS = 60.0  # after which a run on another machine counts as dead

_BIRTH_TOLERANCE_SECONDS = 2
_PID_NAMESPACE = "/proc/self/ns/pid"
_RECORD_FILE = "run.json"
_STOP_FILE = "stop.json"

RunState = Literal["running", "finished", "failed", "interrupted", "stopped", "died"]


class ProcessRecord(TypedDict):
    """Enough to tell a process from a later one with its number, here or in another container.

    Attributes:
        host: The name of its machine.
        namespace: The inode of its namespace of process numbers, or 0 where there are none.
        pid: Its number.
        born: The seconds from the machine's boot to its start. Unlike the time of day, this survives a clock change.
    """

    host: str
    namespace: int
    pid: int
    born: float


class RunRecord(ProcessRecord):
    """What a run says of itself and of its driver's process.

    Attributes:
        token: A random name for this run.
        job: The folder name of the submission that it belongs to, if any.
        after_job: That of the store's latest submission when the run started.
        state: Whether it is running, or how it ended. An error has 'stopped' it, and 'failed' means that cases did.
        started: When it started, in seconds since 1970.
        beat: When it last wrote this record, likewise.
        message: The error that stopped it.
        blocked: For each stage that cannot start, the input that it waits for.
        progress: How far each stage is.
    """

    token: str
    job: str | None
    after_job: str | None
    state: RunState
    started: float
    beat: NotRequired[float]
    message: NotRequired[str]
    blocked: NotRequired[dict[str, str]]
    progress: NotRequired[Attributes]


def this_process(pid: int | None = None) -> ProcessRecord:
    """Describe this process, or the one with the number `pid` on this machine."""
    process = psutil.Process(pid)
    namespace = os.stat(_PID_NAMESPACE).st_ino if os.path.exists(_PID_NAMESPACE) else 0
    return ProcessRecord(host=socket.gethostname(), namespace=namespace, pid=process.pid, born=_birth(process))


def _birth(process: psutil.Process) -> float:
    return float(process.create_time() - psutil.boot_time())


def is_on_this_machine(record: ProcessRecord) -> bool:
    """Tell whether a process ran where this one can look it up by its number."""
    here = this_process()
    return record["host"] == here["host"] and record["namespace"] == here["namespace"]


def process_lives(record: ProcessRecord) -> bool:
    """Tell whether a process on this machine is still running."""
    try:
        process = psutil.Process(record["pid"])
        is_the_same = abs(_birth(process) - record["born"]) < _BIRTH_TOLERANCE_SECONDS
        return is_the_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def last_run(store: Store) -> RunRecord | None:
    """Read the latest run's record. Its state is 'died' if it should be running and is not."""
    record: RunRecord | None = read_json(store.run_folder / _RECORD_FILE)
    if record and record["state"] == "running":
        is_fresh = time.time() - record["beat"] < SILENCE_SECONDS
        lives = process_lives(record) if is_on_this_machine(record) else is_fresh
        record["state"] = "running" if lives else "died"
    return record


def busy(store: Store, record: RunRecord | None) -> InputError:
    """Make the error that says which run holds a store."""
    holder = f" (process {record['pid']} on {record['host']})" if record else ""
    return InputError(f"{store.path} is in use by another run{holder}. Wait, or stop it with 'neon-hpc cancel'.")


def ask_to_stop(store: Store, record: RunRecord) -> None:
    """Leave a request that this run, and no later one, finds at its next beat."""
    write_json(store.run_folder / _STOP_FILE, record["token"])


class RunLock:
    """A context in which this process alone may change a store. Entering it raises InputError if another does.

    Args:
        store: The store to lock.
        job: The folder name of the submission that this run belongs to.
        has_ended: Tells whether the job behind a record is over. It may know that before the record's age shows it.
        leaves_record: If False, the earlier run's record is put back at the end, and a full disk is no obstacle.

    Attributes:
        record: What is written at each beat. The holder adds its progress and its final state.
        stop_requested: Whether another process has asked this run to stop.
    """

    def __init__(
        self,
        store: Store,
        job: str | None = None,
        has_ended: Callable[[RunRecord], bool] = lambda _: False,
        *,
        leaves_record: bool = True,
    ) -> None:
        process = this_process()
        self.record = RunRecord(
            host=process["host"],
            namespace=process["namespace"],
            pid=process["pid"],
            born=process["born"],
            token=uuid.uuid4().hex,
            job=job,
            state="running",
            started=time.time(),
            after_job=max((path.name for path in store.run_folder.glob("jobs/*")), default=None),
        )
        self.stop_requested = False
        self._store = store
        self._has_ended = has_ended
        self._leaves_record = leaves_record
        self._path = store.run_folder / _RECORD_FILE
        self._file_lock = FileLock(store.run_folder / "lock", timeout=0)
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)
        self._earlier_record: RunRecord | None = None
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        make_folder(self._store.run_folder)
        try:
            self._file_lock.acquire()
        except Timeout:
            self._break_lock_of_dead_node()
        try:
            self._earlier_record = last_run(self._store)
            if self._earlier_record and self._runs_elsewhere(self._earlier_record):
                raise busy(self._store, self._earlier_record)
            self._beat()
        except BaseException:
            self._file_lock.release()
            raise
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
                write_json(self._path, self._stamped_record() if self._leaves_record else self._earlier_record)
        except OSError:  # on a full disk the record stays as it was, and reads as that of a dead run
            if error is None and self._leaves_record:
                raise
        finally:
            self._file_lock.release()

    def check(self) -> None:
        """Raise the error that stopped the beats, if the record could not be written or another run took over."""
        if self._failure:
            raise self._failure

    def _runs_elsewhere(self, record: RunRecord) -> bool:
        return record["state"] == "running" and not is_on_this_machine(record) and not self._has_ended(record)

    def _is_dead(self, record: RunRecord) -> bool:
        return record["state"] == "died" or (record["state"] == "running" and self._has_ended(record))

    def _break_lock_of_dead_node(self) -> None:
        """Take a lock whose holder died with another machine. Some file systems keep it until that node comes back."""
        holder = last_run(self._store)
        if holder is None or not self._is_dead(holder):
            raise busy(self._store, holder) from None
        time.sleep(BEAT_SECONDS)  # a run that has only just taken the lock writes its own record
        if is_on_this_machine(holder) or last_run(self._store) != holder:
            raise busy(self._store, holder) from None
        os.unlink(self._file_lock.lock_file)
        try:
            self._file_lock.acquire()
        except Timeout:
            raise busy(self._store, None) from None

    def _is_ours(self) -> bool:
        stored: RunRecord = read_json(self._path) or self.record
        return stored["token"] == self.record["token"]

    def _stamped_record(self) -> RunRecord:
        return self.record | {"beat": time.time()}

    def _beat(self) -> None:
        try:
            write_json(self._path, self._stamped_record())
        except OSError as error:
            # Pruning must work on a full disk. No run can start there meanwhile, as it could not write its record.
            if self._leaves_record or error.errno not in DISK_FULL:
                raise

    def _keep_beating(self) -> None:
        try:
            while not self._released.wait(BEAT_SECONDS):
                if not self._is_ours():
                    raise RunError(f"Another run has taken over {self._store.path}, so this one stops.")
                self._beat()
                self.stop_requested = read_json(self._store.run_folder / _STOP_FILE) == self.record["token"]
        except (OSError, RunError) as error:
            self._failure = error
