"""A pytest plug-in for running the tests side by side: in which order they start, and how they all stop.

`make test` gives whole files to a few lanes, which are pytest-xdist's workers, so a module's fixtures are built once.
"""

import os
import signal
import time
import uuid
from contextlib import suppress

import psutil
import pytest

# Every process that the tests start inherits this variable, even one that leaves its parent and its session.
MARK = "NEON_HPC_TEST_RUN"
TIDY_SECONDS = 5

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
    while leftovers := _started_by_tests(config.stash[_mark_value]):
        if time.monotonic() > deadline:
            _kill(leftovers)
        if time.monotonic() > deadline + TIDY_SECONDS:
            break
        time.sleep(0.1)


def _started_by_tests(mark_value):
    """Give the living processes that carry this session's mark, with their descendants, which may have lost it."""
    processes = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get(MARK) == mark_value:
                processes.update([process, *process.children(recursive=True)])
    return processes


def _kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
