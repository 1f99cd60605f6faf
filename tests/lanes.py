"""A pytest plug-in for running the tests side by side: in which order they start, and how they all stop.

`make test` gives whole files to a few lanes, which are pytest-xdist's workers, so a module's fixtures are built once.
"""

import os
import signal
import sys
import time
import uuid
from contextlib import suppress

import psutil
import pytest

# Every process that the tests start inherits this variable, even one that leaves its parent and its session.
MARK = "NEON_HPC_TEST_RUN"
TIDY_SECONDS = 5
KILL_SECONDS = 20

_mark_value = pytest.StashKey[str]()


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    os.environ[MARK] = config.stash[_mark_value] = uuid.uuid4().hex
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _urgency(item):
    if item.get_closest_marker("starts_first"):
        return 3
    if item.path.parent.name == "cluster":
        return 2
    return int("shared_ray" in item.fixturenames)


def pytest_collection_modifyitems(config, items):
    """Start the slow files first, so that their waiting overlaps with work, and no lane is left alone at the end."""
    if not hasattr(config, "workerinput"):
        return
    urgencies = {}
    for item in items:
        urgencies[item.path] = max(urgencies.get(item.path, 0), _urgency(item))
    items.sort(key=lambda item: -urgencies[item.path])


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session, exitstatus):
    """Kill the lanes of an interrupted session. They cannot be asked, since a run in one catches both signals."""
    config = session.config
    if exitstatus == pytest.ExitCode.INTERRUPTED and config.pluginmanager.has_plugin("dsession"):
        _kill(psutil.Process().children())


def pytest_unconfigure(config):
    """Leave no process behind. Ray and the sandboxes tidy up and go once their lane has, if they get a moment."""
    if _mark_value not in config.stash:
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    deadline = time.monotonic() + TIDY_SECONDS
    search = _Search(config.stash[_mark_value])
    while leftovers := search.living():
        if time.monotonic() > deadline + KILL_SECONDS:
            print(f"These processes do not end: {leftovers}", file=sys.stderr)
            break
        if time.monotonic() > deadline:
            _kill(leftovers)
        time.sleep(0.1)


class _Search:
    """Finds the processes that this session's tests started, and no others.

    A process that changes its title loses the mark. It is known by an ancestor or, like slurmstepd, by its sandbox.
    """

    def __init__(self, mark_value):
        self._mark_value = mark_value
        self._our_network = _network(os.getpid())
        self._sandboxes = set()

    def living(self):
        processes = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if _network(process.pid) in self._sandboxes:
                    processes.add(process)
                elif process.pid != os.getpid() and process.environ().get(MARK) == self._mark_value:
                    processes.update([process, *process.children(recursive=True)])
                    self._note_sandbox(process.pid)
        return processes

    def _note_sandbox(self, pid):
        if _network(pid) not in (self._our_network, None):
            # This stays open, or the number of a network that has gone could pass to a stranger's.
            descriptor = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
            self._sandboxes.add(os.fstat(descriptor).st_ino)


def _network(pid):
    """Give the number of a process's network namespace, or None if it has ended or the system has no such thing."""
    try:
        return os.stat(f"/proc/{pid}/ns/net").st_ino
    except OSError:
        return None


def _kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
