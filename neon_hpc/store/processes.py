"""Naming a process in a store, so that another can tell later whether it still lives."""

import os
import socket
from typing import TypedDict

import psutil

_BIRTH_TOLERANCE_SECONDS = 2
_PID_NAMESPACE = "/proc/self/ns/pid"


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
