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
from typing import Any, Self

import psutil
from filelock import FileLock, Timeout

from neon_hpc.errors import DISK_FULL, InputError, RunError
from neon_hpc.store.disk import make_folder, read_json, write_json
from neon_hpc.store.root import Store

BEAT_SECONDS = 2.0
SILENCE_SECONDS = 60.0

Record = dict[str, Any]


def this_process(pid: int | None = None) -> Record:
    """Enough to tell a process from a later one with its number, here or in another container."""
    process = psutil.Process(pid)
    namespace = os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0
    return {"host": socket.gethostname(), "namespace": namespace, "pid": process.pid, "born": _birth(process)}


def _birth(process: psutil.Process) -> float:
    return float(process.create_time() - psutil.boot_time())  # unlike the time of day, this survives a clock change


def is_on_this_machine(record: Record) -> bool:
    here = this_process()
    return bool(record["host"] == here["host"] and record["namespace"] == here["namespace"])


def process_lives(record: Record) -> bool:
    """For a process on this machine."""
    try:
        process = psutil.Process(record["pid"])
        return bool(abs(_birth(process) - record["born"]) < 2 and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def last_run(store: Store) -> Record | None:
    """The latest run's record. Its state is 'died' if it should be running and is not."""
    record: Record | None = read_json(store.run_folder / "run.json")
    if record and record["state"] == "running":
        is_fresh = time.time() - record["beat"] < SILENCE_SECONDS
        lives = process_lives(record) if is_on_this_machine(record) else is_fresh
        record["state"] = "running" if lives else "died"
    return record


def busy(store: Store, record: Record | None) -> InputError:
    holder = f" (process {record['pid']} on {record['host']})" if record else ""
    return InputError(f"{store.path} is in use by another run{holder}. Wait, or stop it with 'neon-hpc cancel'.")


def ask_to_stop(store: Store, record: Record) -> None:
    write_json(store.run_folder / "stop.json", record["token"])


class RunLock:
    """`has_ended` may know better than a record's age that the job behind it is over."""

    def __init__(
        self,
        store: Store,
        job: str | None = None,
        has_ended: Callable[[Record], bool] = lambda _: False,
        *,
        leaves_record: bool = True,
    ) -> None:
        self._store, self._has_ended, self._leaves_record = store, has_ended, leaves_record
        self._path = store.run_folder / "run.json"
        self._file_lock = FileLock(store.run_folder / "lock", timeout=0)
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)
        self._failure: BaseException | None = None
        self.record: Record = {
            **this_process(),
            "token": uuid.uuid4().hex,
            "job": job,
            "state": "running",
            "started": time.time(),
        }
        self.record["after_job"] = max((path.name for path in store.run_folder.glob("jobs/*")), default=None)
        self.stop_requested = False

    def __enter__(self) -> Self:
        make_folder(self._store.run_folder)
        try:
            self._file_lock.acquire()
        except Timeout:
            self._break_lock_of_dead_node()
        try:
            earlier = self._earlier = last_run(self._store)
            if (
                earlier
                and earlier["state"] == "running"
                and not is_on_this_machine(earlier)
                and not self._has_ended(earlier)
            ):
                raise busy(self._store, earlier)
            self._write()
        except BaseException:
            self._file_lock.release()
            raise
        self._heart.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._released.set()
        self._heart.join()
        if self.record["state"] == "running":
            self.record |= {"state": "stopped" if error else "finished", "message": str(error or "")}
        try:
            if self._is_ours():
                write_json(self._path, self.record | {"beat": time.time()} if self._leaves_record else self._earlier)
        except OSError:  # on a full disk the record stays as it was, and reads as that of a dead run
            if error is None and self._leaves_record:
                raise
        finally:
            self._file_lock.release()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def _break_lock_of_dead_node(self) -> None:
        """Some file systems keep a lock until its node comes back."""
        holder = last_run(self._store)
        is_dead = holder and (holder["state"] == "died" or (holder["state"] == "running" and self._has_ended(holder)))
        time.sleep(BEAT_SECONDS if is_dead else 0)  # a run that has only just taken the lock writes its own record
        if not holder or not is_dead or is_on_this_machine(holder) or last_run(self._store) != holder:
            raise busy(self._store, holder) from None
        os.unlink(self._file_lock.lock_file)
        try:
            self._file_lock.acquire()
        except Timeout:
            raise busy(self._store, None) from None

    def _is_ours(self) -> bool:
        return bool((read_json(self._path) or self.record)["token"] == self.record["token"])

    def _write(self) -> None:
        try:
            write_json(self._path, self.record | {"beat": time.time()})
        except OSError as error:
            # Pruning must work on a full disk. No run can start there meanwhile, as it could not write its record.
            if self._leaves_record or error.errno not in DISK_FULL:
                raise

    def _keep_beating(self) -> None:
        try:
            while not self._released.wait(BEAT_SECONDS):
                if not self._is_ours():
                    raise RunError(f"Another run has taken over {self._store.path}, so this one stops.")
                self._write()
                self.stop_requested = read_json(self._store.run_folder / "stop.json") == self.record["token"]
        except (OSError, RunError) as error:
            self._failure = error
